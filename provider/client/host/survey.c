#include "client/host/survey.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* Ours, and the few that a parent or the C library leaves open. */
    MOST_LOCAL_SOCKETS = 8,
};

static bool is_event_queue(const char *target)
{
    return strcmp(target, "anon_inode:[eventpoll]") == 0 ||
           strcmp(target, "anon_inode:[io_uring]") == 0;
}

static bool is_local_socket(int fd)
{
    int domain = AF_UNSPEC;
    socklen_t length = sizeof(domain);

    return getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &length) == 0 && domain == AF_UNIX;
}

bool og_host_may_be_server(void)
{
    DIR *descriptors = opendir("/proc/self/fd");
    const struct dirent *entry;
    unsigned sockets = 0;
    bool server = false;

    if (descriptors == NULL)
        return true;
    while (!server && (entry = readdir(descriptors)) != NULL) {
        char target[32] = "";
        int fd = (int)strtol(entry->d_name, NULL, 10);

        if (fd <= STDERR_FILENO ||
            readlinkat(dirfd(descriptors), entry->d_name, target, sizeof(target) - 1) < 0)
            continue;
        if (strncmp(target, "socket:", strlen("socket:")) == 0)
            server = !is_local_socket(fd) || ++sockets > MOST_LOCAL_SOCKETS;
        else
            server = is_event_queue(target);
    }
    closedir(descriptors);
    return server;
}
