#include "service/peers/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FIRST_INHERITED = 3, /* SD_LISTEN_FDS_START */
    LOCK_PATH_BYTES = OG_SOCKET_PATH_BYTES + sizeof(".lock"),
};

static const char *name_lock(const struct og_listener *listener, char path[LOCK_PATH_BYTES])
{
    snprintf(path, LOCK_PATH_BYTES, "%s.lock", listener->name);
    return path;
}

static bool is_still_linked(int descriptor, const char *path)
{
    struct stat opened;
    struct stat linked;

    return fstat(descriptor, &opened) == 0 && lstat(path, &linked) == 0 &&
           opened.st_dev == linked.st_dev && opened.st_ino == linked.st_ino;
}

/* A departing service unlinks the file that it has locked, so a lock on that one is worthless. */
static bool take_lock(struct og_listener *listener)
{
    char path[LOCK_PATH_BYTES];

    name_lock(listener, path);
    for (;;) {
        int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        if (lock < 0)
            return false;
        if (flock(lock, LOCK_EX | LOCK_NB) != 0) {
            int error = errno == EWOULDBLOCK ? EADDRINUSE : errno;
            close(lock);
            errno = error;
            return false;
        }
        if (is_still_linked(lock, path)) {
            listener->lock = lock;
            return true;
        }
        close(lock);
    }
}

/* Removes nothing but a socket that nobody listens on. */
static bool clear_path(const char *path)
{
    struct stat status;

    if (lstat(path, &status) != 0)
        return errno == ENOENT;
    if (!S_ISSOCK(status.st_mode)) {
        errno = ENOTSOCK;
        return false;
    }
    int probe = og_socket_connect(path);
    if (probe < 0 && errno == ECONNREFUSED)
        return unlink(path) == 0;
    if (probe >= 0)
        close(probe);
    if (probe >= 0 || errno == EAGAIN || errno == EPROTOTYPE)
        errno = EADDRINUSE;
    return false;
}

static bool bind_and_listen(struct og_listener *listener, const struct og_address *address,
                            bool for_others)
{
    int bound = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (bound < 0)
        return false;

    mode_t mask = umask(for_others ? 0111 : 0177);
    int result = bind(bound, (const struct sockaddr *)&address->un, address->length);
    int error = errno;
    umask(mask);
    if (result != 0) {
        close(bound);
        errno = error;
        return false;
    }
    listener->socket = bound;
    return listen(bound, SOMAXCONN) == 0;
}

static void close_one(const struct og_listener *listener)
{
    char path[LOCK_PATH_BYTES];

    if (listener->socket >= 0) {
        if (listener->lock >= 0)
            unlink(listener->name);
        close(listener->socket);
    }
    if (listener->lock >= 0) {
        unlink(name_lock(listener, path));
        close(listener->lock);
    }
}

bool og_listeners_add(struct og_listeners *listeners, const char *name, bool for_others)
{
    struct og_listener listener = {.socket = -1, .lock = -1};
    struct og_address address;

    for (size_t i = 0; i < listeners->count; i++)
        if (strcmp(listeners->each[i].name, name) == 0)
            return true;
    errno = E2BIG;
    if (listeners->count == OG_MOST_LISTENERS || !og_address_parse(name, &address))
        return false;
    memcpy(listener.name, name, strlen(name));
    if ((name[0] == '@' || (take_lock(&listener) && clear_path(name))) &&
        bind_and_listen(&listener, &address, for_others)) {
        listeners->each[listeners->count++] = listener;
        return true;
    }
    int error = errno;
    close_one(&listener);
    errno = error;
    return false;
}

static int socket_option(int socket, int name)
{
    int value = -1;

    getsockopt(socket, SOL_SOCKET, name, &value, &(socklen_t){sizeof(value)});
    return value;
}

static bool adopt(struct og_listener *listener, int socket)
{
    struct sockaddr_un address = {0};

    *listener = (struct og_listener){.socket = socket, .lock = -1};
    errno = EPROTOTYPE;
    if (socket_option(socket, SO_DOMAIN) != AF_UNIX ||
        socket_option(socket, SO_TYPE) != SOCK_SEQPACKET ||
        socket_option(socket, SO_ACCEPTCONN) != 1 ||
        getsockname(socket, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) != 0)
        return false;
    memcpy(listener->name, address.sun_path, sizeof(listener->name) - 1);
    if (listener->name[0] == '\0')
        listener->name[0] = '@';
    return fcntl(socket, F_SETFL, O_NONBLOCK) == 0 && fcntl(socket, F_SETFD, FD_CLOEXEC) == 0;
}

bool og_listeners_inherit(struct og_listeners *listeners)
{
    const char *addressee = getenv("LISTEN_PID"), *passed = getenv("LISTEN_FDS");

    if (addressee == NULL || passed == NULL || strtol(addressee, NULL, 10) != getpid())
        return true;
    unsigned long count = strtoul(passed, NULL, 10);
    errno = E2BIG;
    if (count > OG_MOST_LISTENERS)
        return false;
    for (; listeners->count < count; listeners->count++)
        if (!adopt(&listeners->each[listeners->count], FIRST_INHERITED + (int)listeners->count))
            return false;
    listeners->activated = count > 0;
    return true;
}

int og_listeners_pass_on_exec(const struct og_listeners *listeners, bool pass)
{
    int highest = STDERR_FILENO;

    for (size_t i = 0; i < listeners->count; i++) {
        const int descriptors[] = {listeners->each[i].socket, listeners->each[i].lock};
        for (size_t j = 0; j < 2 && descriptors[j] >= 0; j++) {
            fcntl(descriptors[j], F_SETFD, pass ? 0 : FD_CLOEXEC);
            highest = descriptors[j] > highest ? descriptors[j] : highest;
        }
    }
    return highest;
}

void og_listeners_close(struct og_listeners *listeners)
{
    while (listeners->count > 0)
        close_one(&listeners->each[--listeners->count]);
}
