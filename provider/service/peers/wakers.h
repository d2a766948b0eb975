/* The timerfds through which paused jobs are woken. Any thread may fire; the scheduler does the
 * rest. */
#ifndef OG_SERVICE_PEERS_WAKERS_H
#define OG_SERVICE_PEERS_WAKERS_H

#include <stdint.h>

#include "service/schedule/budget.h"

/* Outlives its name while a request refers to it, so that no fire meets a reused descriptor. */
struct og_peer_waker {
    int descriptor;
    uint32_t tag;
    uint32_t references;
};

struct og_waker_name {
    struct og_peer_waker *waker;
};

/* One connection's. */
struct og_wakers {
    struct og_waker_name *names;
    uint32_t length;
    uint32_t count;
};

bool og_is_timerfd(int descriptor);

/* Takes the timerfd, or -1 if it was lost on the way. Past the budget the id is left unnamed. */
void og_wakers_add(struct og_wakers *wakers, struct og_budget *budget, uint32_t id, uint32_t tag,
                   int timerfd);
void og_wakers_drop(struct og_wakers *wakers, struct og_budget *budget, uint32_t id, uint32_t tag);
void og_wakers_clear(struct og_wakers *wakers, struct og_budget *budget);

void og_peer_waker_free(struct og_peer_waker *waker, struct og_budget *budget);
void og_peer_waker_fire(int timerfd);

static inline struct og_peer_waker *og_wakers_find(const struct og_wakers *wakers, uint32_t id,
                                                   uint32_t tag)
{
    struct og_peer_waker *waker = id < wakers->length ? wakers->names[id].waker : NULL;

    return waker != NULL && waker->tag == tag ? waker : NULL;
}

static inline void og_peer_waker_release(struct og_peer_waker *waker, struct og_budget *budget)
{
    if (waker != NULL && --waker->references == 0)
        og_peer_waker_free(waker, budget);
}

#endif
