#include "service/peers/closer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <time.h>
#include <unistd.h>

enum {
    /* Ignored by default, so a stray one harms nothing. */
    INTERRUPTION = SIGURG,
    PATIENCE_NS = 200000,
};

static void do_nothing(int number)
{
    (void)number;
}

/* A signal ends a socket's lingering, even if that socket lies unread in another. */
static bool prepare_interruptions(timer_t *timer)
{
    const struct sigaction action = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = INTERRUPTION};
    sigset_t signals;

    event._sigev_un._tid = gettid();
    sigemptyset(&signals);
    sigaddset(&signals, INTERRUPTION);
    return sigaction(INTERRUPTION, &action, NULL) == 0 &&
           pthread_sigmask(SIG_UNBLOCK, &signals, NULL) == 0 &&
           timer_create(CLOCK_MONOTONIC, &event, timer) == 0;
}

static void interrupt_every(const timer_t *timer, long period_ns)
{
    const struct itimerspec setting = {{0, period_ns}, {0, period_ns}};

    if (timer != NULL)
        timer_settime(*timer, 0, &setting, NULL);
}

static void close_impatiently(int descriptor, const timer_t *timer)
{
    interrupt_every(timer, PATIENCE_NS);
    close(descriptor);
    interrupt_every(timer, 0);
}

static void *run(void *argument)
{
    int source = (int)(intptr_t)argument;
    int descriptor;
    ssize_t length;
    timer_t timer;
    bool has_timer = prepare_interruptions(&timer);

    while ((length = read(source, &descriptor, sizeof(descriptor))) != 0) {
        if (length == sizeof(descriptor))
            close_impatiently(descriptor, has_timer ? &timer : NULL);
        else if (errno != EINTR)
            break;
    }
    if (has_timer)
        timer_delete(timer);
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
