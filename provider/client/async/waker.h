/*
 * The descriptor on which paused jobs wait: a timerfd, armed by us for the next look at the service
 * and fired early by the service when it answers. It belongs to one wait context, or is shared by
 * those of one thread.
 */
#ifndef OG_CLIENT_ASYNC_WAKER_H
#define OG_CLIENT_ASYNC_WAKER_H

#include <pthread.h>

#include "client/async/pauser.h"
#include "client/client.h"
#include "client/host/process.h"
#include "client/transport/connection.h"

struct og_paused_job;

struct og_waker {
    struct og_client *client;
    unsigned generation;
    int fd;
    _Atomic bool lost; /* the host has closed it, or entered a sandbox */

    /* Under og_lock. */
    unsigned contexts;
    struct og_item item;
    bool shared;
    pthread_t thread;
    struct og_waker *next_shared;

    /* Under `mutex`, whose holder does not take og_lock. */
    pthread_mutex_t mutex;
    struct og_paused_job *paused_jobs;
    unsigned turns_left; /* resumptions until each job has had one since the timer was set */
    uint64_t armed_ns;
};

/*
 * Made before a fork. Its timer is the parent's own, which the child must not set, and its mutex
 * and paused jobs may be in any state. All that a child may do is detach it.
 */
static inline bool og_waker_is_inherited(const struct og_waker *waker)
{
    return waker->generation != og_generation();
}

/* A new or shared waker for one more wait context, until og_waker_leave; or NULL. */
struct og_waker *og_waker_acquire(struct og_client *client, uint64_t now_ns);
void og_waker_leave(struct og_waker *waker);

/* Whether the descriptor is still ours. Asks the kernel, and sets `lost` if it is not. */
bool og_waker_is_intact(struct og_waker *waker);

/* Gives the service a copy of the descriptor. Needs og_lock and a link that is ready. */
enum og_sent og_waker_introduce(struct og_waker *waker);
/* Takes that copy back, so that a late answer cannot make the descriptor readable. */
void og_waker_recall(struct og_waker *waker);

#endif
