/*
 * The jobs paused on a waker, and the timer that must wake each in time. None of this
 * may be called for a waker that is inherited.
 */
#ifndef OG_CLIENT_ASYNC_SLEEPERS_H
#define OG_CLIENT_ASYNC_SLEEPERS_H

#include "client/async/waker.h"
#include "client/request/pending.h"

/* On the heap, so that nothing ever refers to the stack of a job that is abandoned. */
struct og_sleeper {
    struct og_pending pending;
    struct og_sleeper *next, **link;
    const void *context;
    uint64_t wake_ns;
};

/* Before the request is published. */
void og_sleeper_join(struct og_waker *waker, struct og_sleeper *sleeper);

/* Before pausing again. */
void og_sleeper_stay(struct og_waker *waker, struct og_sleeper *sleeper);

/* Before blocking, which needs no timer: one that ran out would pass for the service's fire. */
void og_sleeper_postpone(struct og_waker *waker, struct og_sleeper *sleeper);

/*
 * The last to leave disarms the descriptor, so that a finished job's stays unreadable. The service
 * fires after it answers: a last one that `expects_fire` and is ahead of it is refused, and pauses.
 */
bool og_sleeper_leave(struct og_waker *waker, struct og_sleeper *sleeper, bool expects_fire);

/*
 * For a job that loops, whose next join clears the descriptor anyway: leaves with no system call.
 * Should the job finish instead, the next job to resume on its thread calls og_sleepers_tidy.
 * False, with nothing done, if there is no such job.
 */
bool og_sleeper_leave_untidy(struct og_waker *waker, struct og_sleeper *sleeper);
/* Takes og_lock if there is anything to do. */
void og_sleepers_tidy(struct og_client *client, unsigned lane);

bool og_sleepers_include(struct og_waker *waker, const void *context);

/* Removes the sleepers of one wait context, and returns them chained through `next`. */
struct og_sleeper *og_sleepers_evict(struct og_waker *waker, const void *context);

#endif
