#include "client/host/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "client/host/lock.h"

enum {
    /*
     * All timerfds share one inode, so ours are marked through the signal for O_ASYNC, which a
     * timerfd never sends. The C library reserves this signal, so no program picks it.
     */
    TIMER_MARK = 33,
};

/* A host that has closed its standard streams may still write to them. */
static int avoid_standard_streams(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

bool og_descriptor_adopt(struct og_descriptor *descriptor, int fd)
{
    struct stat status;

    fd = avoid_standard_streams(fd);
    if (fd < 0)
        return false;
    if (fstat(fd, &status) != 0) {
        close(fd);
        return false;
    }
    *descriptor = (struct og_descriptor){fd, status.st_dev, status.st_ino};
    return true;
}

bool og_descriptor_is_ours(struct og_descriptor *descriptor)
{
    struct stat status;

    if (descriptor->fd >= 0 &&
        (fstat(descriptor->fd, &status) != 0 || status.st_dev != descriptor->device ||
         status.st_ino != descriptor->inode))
        descriptor->fd = -1;
    return descriptor->fd >= 0;
}

void og_descriptor_close(struct og_descriptor *descriptor)
{
    if (og_descriptor_is_ours(descriptor))
        close(descriptor->fd);
    descriptor->fd = -1;
}

int og_timer_open(void)
{
    int fd = avoid_standard_streams(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC));

    if (fd < 0 || fcntl(fd, F_SETSIG, TIMER_MARK) == 0)
        return fd;
    close(fd);
    return -1;
}

bool og_timer_has_fired(int fd, int within_ms)
{
    struct pollfd watch = {fd, POLLIN, 0};
    int cancel_state = og_hold_cancellation();
    int ready = poll(&watch, 1, within_ms);

    og_restore_cancellation(cancel_state);
    return ready > 0;
}

bool og_timer_is_ours(int fd)
{
    return fcntl(fd, F_GETSIG) == TIMER_MARK;
}
