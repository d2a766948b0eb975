#include "service/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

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
    snprintf(listener->lock_path, sizeof(listener->lock_path), "%s.lock", listener->name);
    for (;;) {
        int lock = open(listener->lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        if (lock < 0)
            return false;
        if (flock(lock, LOCK_EX | LOCK_NB) != 0) {
            int error = errno == EWOULDBLOCK ? EADDRINUSE : errno;
            close(lock);
            errno = error;
            return false;
        }
        if (is_still_linked(lock, listener->lock_path)) {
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

bool og_listener_open(struct og_listener *listener, const char *name, bool for_others)
{
    struct og_address address;

    *listener = (struct og_listener){.socket = -1, .lock = -1, .name = name};
    if (og_address_parse(name, &address) &&
        (name[0] == '@' || (take_lock(listener) && clear_path(name))) &&
        bind_and_listen(listener, &address, for_others))
        return true;

    int error = errno;
    og_listener_close(listener);
    errno = error;
    return false;
}

void og_listener_close(struct og_listener *listener)
{
    if (listener->socket >= 0) {
        if (listener->lock >= 0)
            unlink(listener->name);
        close(listener->socket);
    }
    if (listener->lock >= 0) {
        unlink(listener->lock_path);
        close(listener->lock);
    }
    listener->socket = -1;
    listener->lock = -1;
}
