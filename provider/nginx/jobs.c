/*
 * A runner keeps its wait context from one task to the next. The provider's descriptor is
 * therefore made, sent to the service and added to epoll once, and a worker's descriptors do not
 * grow with its connections. Runners take none of its worker_connections.
 */
#include "nginx/jobs.h"

#include <ngx_event.h>
#include <openssl/async.h>

enum {
    /* At 8 ms a signature, that is still more than one core's worth of handshakes. */
    RUNNERS = 64,
    POLL_INTERVAL_MS = 1,
};

struct runner {
    ngx_connection_t watch; /* of our own copy of the wait descriptor, or of -1 */
    ngx_event_t readable, writable;
    ASYNC_WAIT_CTX *context;
    ASYNC_JOB *job;
    struct og_task *task; /* NULL while idle */
    struct runner *next_idle;
};

static struct {
    struct runner runners[RUNNERS];
    size_t made;
    struct runner *idle;
    ngx_queue_t waiting;
    ngx_event_t dispatch;
} jobs = {.waiting = {&jobs.waiting, &jobs.waiting}};

/* Closing is not enough: epoll goes on reporting a descriptor of which the service has a copy. */
static void stop_watching(struct runner *runner)
{
    if (runner->readable.active)
        ngx_del_event(&runner->readable, NGX_READ_EVENT, 0);
    if (runner->watch.fd >= 0)
        close(runner->watch.fd);
    runner->watch.fd = -1;
}

/* A copy, because runners may be given the same descriptor, and a provider may close its own. */
static void start_watching(struct runner *runner)
{
    OSSL_ASYNC_FD fd;
    size_t count = 0;

    if (!(ngx_event_flags & NGX_USE_EPOLL_EVENT) ||
        ASYNC_WAIT_CTX_get_all_fds(runner->context, NULL, &count) != 1 || count != 1 ||
        ASYNC_WAIT_CTX_get_all_fds(runner->context, &fd, &count) != 1)
        return;
    runner->watch.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (runner->watch.fd >= 0)
        ngx_add_event(&runner->readable, NGX_READ_EVENT, NGX_CLEAR_EVENT);
}

/* Where the descriptor cannot be watched, a timer resumes the job until it is done. */
static void await_wake_up(struct runner *runner)
{
    size_t added = 0, deleted = 0;

    ASYNC_WAIT_CTX_get_changed_fds(runner->context, NULL, &added, NULL, &deleted);
    if (added != 0 || deleted != 0 || !runner->readable.active) {
        stop_watching(runner);
        start_watching(runner);
    }
    if (!runner->readable.active)
        ngx_add_timer(&runner->readable, POLL_INTERVAL_MS);
}

static int run_task(void *argument)
{
    struct og_task *task = *(struct og_task **)argument;

    task->run(task);
    return 1;
}

static void start_or_resume(struct runner *runner)
{
    struct og_task *task = runner->task;
    int result;

    if (runner->context == NULL)
        runner->context = ASYNC_WAIT_CTX_new();
    if (runner->context != NULL &&
        ASYNC_start_job(&runner->job, runner->context, &result, run_task, &task,
                        sizeof(struct og_task *)) == ASYNC_PAUSE) {
        await_wake_up(runner);
        return;
    }
    runner->task = NULL;
    runner->next_idle = jobs.idle;
    jobs.idle = runner;
    task->finish(task);
}

static void on_wake_up(ngx_event_t *event)
{
    struct runner *runner = ((ngx_connection_t *)event->data)->data;

    if (runner->task != NULL)
        start_or_resume(runner);
    if (!ngx_queue_empty(&jobs.waiting)) {
        ngx_post_event(&jobs.dispatch, &ngx_posted_events);
    }
}

/* NULL if all are busy. */
static struct runner *take_runner(void)
{
    struct runner *runner = jobs.idle;

    if (runner != NULL) {
        jobs.idle = runner->next_idle;
    } else if (jobs.made < RUNNERS) {
        runner = &jobs.runners[jobs.made++];
        runner->watch = (ngx_connection_t){
            .data = runner,
            .read = &runner->readable,
            .write = &runner->writable,
            .fd = -1,
            .log = ngx_cycle->log,
        };
        runner->readable =
            (ngx_event_t){.data = &runner->watch, .handler = on_wake_up, .log = ngx_cycle->log};
    }
    return runner;
}

static void dispatch(ngx_event_t *event)
{
    struct runner *runner;

    (void)event;
    while (!ngx_queue_empty(&jobs.waiting) && (runner = take_runner()) != NULL) {
        runner->task = ngx_queue_data(ngx_queue_head(&jobs.waiting), struct og_task, link);
        og_jobs_cancel(runner->task);
        start_or_resume(runner);
    }
}

void og_jobs_submit(struct og_task *task)
{
    task->waiting = true;
    ngx_queue_insert_tail(&jobs.waiting, &task->link);
    jobs.dispatch.handler = dispatch;
    jobs.dispatch.log = ngx_cycle->log;
    ngx_post_event(&jobs.dispatch, &ngx_posted_events);
}

void og_jobs_cancel(struct og_task *task)
{
    if (task->waiting) {
        ngx_queue_remove(&task->link);
    }
    task->waiting = false;
}
