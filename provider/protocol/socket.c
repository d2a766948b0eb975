#include "protocol/socket.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

bool og_address_parse(const char *name, struct og_address *address)
{
    size_t length = strlen(name);
    bool abstract = name[0] == '@';

    if (length <= (abstract ? 1 : 0) || length >= OG_SOCKET_PATH_BYTES) {
        errno = length < OG_SOCKET_PATH_BYTES ? EINVAL : ENAMETOOLONG;
        return false;
    }
    *address = (struct og_address){.un.sun_family = AF_UNIX};
    memcpy(address->un.sun_path, name, length);
    if (abstract)
        address->un.sun_path[0] = '\0';
    address->length = offsetof(struct sockaddr_un, sun_path) + length + (abstract ? 0 : 1);
    return true;
}

static bool is_private_directory(const char *path)
{
    struct stat status;

    if (lstat(path, &status) != 0)
        return false;
    errno = EPERM;
    return S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

bool og_user_socket_name(bool create, char name[OG_SOCKET_PATH_BYTES])
{
    const size_t longest_parent = OG_SOCKET_PATH_BYTES - sizeof("/ossl-gpu-4294967295/socket");
    const char *parent = secure_getenv("XDG_RUNTIME_DIR");
    char login_directory[sizeof("/run/user/4294967295")];
    unsigned user = geteuid();

    if (parent == NULL || parent[0] != '/' || strlen(parent) > longest_parent ||
        !is_private_directory(parent)) {
        snprintf(login_directory, sizeof(login_directory), "/run/user/%u", user);
        parent = is_private_directory(login_directory) ? login_directory : "/tmp";
    }
    int used = snprintf(name, OG_SOCKET_PATH_BYTES, "%s/ossl-gpu-%u", parent, user);
    bool usable =
        (!create || mkdir(name, S_IRWXU) == 0 || errno == EEXIST) && is_private_directory(name);
    memcpy(name + used, "/socket", sizeof("/socket"));
    return usable;
}

int og_socket_connect(const char *name)
{
    struct og_address address;

    if (!og_address_parse(name, &address))
        return -1;
    int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connection < 0 || connect(connection, (struct sockaddr *)&address.un, address.length) == 0)
        return connection;

    int error = errno;
    close(connection);
    errno = error;
    return -1;
}

bool og_socket_peer(int connection, struct ucred *peer)
{
    socklen_t length = sizeof(*peer);

    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, peer, &length) == 0;
}

bool og_socket_send(int connection, const void *message, size_t length, int descriptor)
{
    union descriptor_space control = {.bytes = {0}};
    struct iovec body = {(void *)message, length};
    struct msghdr envelope = {.msg_iov = &body, .msg_iovlen = 1};

    if (descriptor >= 0) {
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(sizeof(descriptor));
        memcpy(control.bytes + CMSG_LEN(0), &descriptor, sizeof(descriptor));
        envelope.msg_control = &control;
        envelope.msg_controllen = sizeof(control);
    }
    return sendmsg(connection, &envelope, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)length;
}

ssize_t og_socket_receive(int connection, void *message, size_t capacity, int *descriptor)
{
    union descriptor_space control = {.bytes = {0}};
    struct iovec body = {message, capacity};
    struct msghdr envelope = {.msg_iov = &body, .msg_iovlen = 1};
    int received = -1;

    if (descriptor != NULL) {
        /* Room for exactly one: CMSG_SPACE's padding would let the kernel install a second. */
        envelope.msg_control = &control;
        envelope.msg_controllen = CMSG_LEN(sizeof(received));
    }
    ssize_t length = recvmsg(connection, &envelope,
                             MSG_DONTWAIT | MSG_CMSG_CLOEXEC | (descriptor != NULL ? MSG_PEEK : 0));
    if (length >= 0 && control.header.cmsg_level == SOL_SOCKET &&
        control.header.cmsg_type == SCM_RIGHTS &&
        control.header.cmsg_len == CMSG_LEN(sizeof(received)))
        memcpy(&received, control.bytes + CMSG_LEN(0), sizeof(received));

    if (descriptor != NULL)
        *descriptor = received;
    if (length <= 0)
        return length;
    if ((envelope.msg_flags & (descriptor != NULL ? MSG_TRUNC | MSG_CTRUNC : MSG_TRUNC)) != 0) {
        errno = EMSGSIZE;
        return -1;
    }
    /* Taking a message closes the descriptors left in it, which may block. We hold its only one. */
    return descriptor == NULL || recv(connection, &(char){0}, 1, MSG_DONTWAIT) > 0 ? length : -1;
}
