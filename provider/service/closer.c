#include "service/closer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

static void *run(void *argument)
{
    int source = (int)(intptr_t)argument;
    int descriptor;
    ssize_t length;

    while ((length = read(source, &descriptor, sizeof(descriptor))) != 0) {
        if (length == sizeof(descriptor))
            close(descriptor);
        else if (errno != EINTR)
            break;
    }
    close(source);
    return NULL;
}

bool og_closer_start(struct og_closer *closer)
{
    pthread_t thread;
    int ends[2];

    closer->pipe = -1;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    if (fcntl(ends[1], F_SETFL, O_NONBLOCK) != 0 ||
        pthread_create(&thread, NULL, run, (void *)(intptr_t)ends[0]) != 0) {
        close(ends[0]);
        close(ends[1]);
        return false;
    }
    pthread_detach(thread);
    closer->pipe = ends[1];
    return true;
}

void og_closer_stop(struct og_closer *closer)
{
    if (closer->pipe >= 0)
        close(closer->pipe);
    closer->pipe = -1;
}

void og_close_later(const struct og_closer *closer, int descriptor)
{
    if (descriptor >= 0 && write(closer->pipe, &descriptor, sizeof(descriptor)) < 0)
        close(descriptor);
}
