/*
 * The jobs paused on a waker, and the timer that must wake each in time. None of this
 * may be called for a waker that is inherited.
 */
#ifndef OG_CLIENT_ASYNC_PAUSED_JOBS_H
#define OG_CLIENT_ASYNC_PAUSED_JOBS_H

#include "client/async/waker.h"
#include "client/policy/operation.h"

/* On the heap, so that nothing ever refers to the stack of a job that is abandoned. */
struct og_paused_job {
    struct og_device_operation sent;
    struct og_paused_job *next, **link;
    const void *context;
    uint64_t wake_ns;
};

/* Before the request is published. */
void og_paused_job_join(struct og_waker *waker, struct og_paused_job *paused);

/* Before pausing again. */
void og_paused_job_stay(struct og_waker *waker, struct og_paused_job *paused);

/* Before blocking, which needs no timer: one that ran out would pass for the service's fire. */
void og_paused_job_postpone(struct og_waker *waker, struct og_paused_job *paused);

/*
 * The last to leave disarms the descriptor, so that a finished job's stays unreadable. The service
 * fires after it answers: a last one that `expects_fire` and is ahead of it is refused, and pauses.
 */
bool og_paused_job_leave(struct og_waker *waker, struct og_paused_job *paused, bool expects_fire);

bool og_paused_jobs_include(struct og_waker *waker, const void *context);

/* Removes the paused jobs of one wait context, and returns them chained through `next`. */
struct og_paused_job *og_paused_jobs_evict(struct og_waker *waker, const void *context);

#endif
