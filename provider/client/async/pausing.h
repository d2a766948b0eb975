/* Waiting for the device by pausing an async job. No call is made under og_lock. */
#ifndef OG_CLIENT_ASYNC_PAUSING_H
#define OG_CLIENT_ASYNC_PAUSING_H

#include "client/async/paused_jobs.h"

struct og_job {
    const struct og_pauser *pauser;
    void *context;
    struct og_waker *waker;
    bool unannounced; /* the waker is new, and no pause has shown it to the host */
};

/* Fills in the rest from `pauser`. `waker` is NULL if the wait context has none that works. */
void og_job_find_waker(struct og_job *job, struct og_client *client);
bool og_job_attach_waker(struct og_job *job, struct og_client *client, uint64_t now_ns);
/* Ends every operation. HAProxy aborts on finding a descriptor that no pause has shown it. */
void og_job_drop_unannounced_waker(struct og_job *job);

/* Publishes the open request, pauses until it is settled, and ends it as og_operation_finish does.
 */
OG_MUST_USE enum og_cpu_reason og_job_run(struct og_job *job, struct og_device_operation *sent,
                                          const uint8_t *input, uint8_t *output);

#endif
