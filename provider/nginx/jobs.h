/* Runs tasks as OpenSSL async jobs, from a worker's event loop. */
#ifndef OG_NGINX_JOBS_H
#define OG_NGINX_JOBS_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <stdbool.h>

struct og_task {
    /* On a job's stack, and may pause. Not called if OpenSSL cannot make a job. */
    void (*run)(struct og_task *task);
    /* On nginx's stack, afterwards. May free the task. */
    void (*finish)(struct og_task *task);

    ngx_queue_t link;
    bool waiting;
};

/* The task starts later, from the event loop, in order of arrival. */
void og_jobs_submit(struct og_task *task);
/* Forgets the task if it has not started. One that has must be left to finish. */
void og_jobs_cancel(struct og_task *task);

#endif
