#include "tools/bench/callers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/wait.h"

enum {
    EVENTS = 64,
};

struct job_loop {
    struct og_bench_team *team;
    int epoll;
    int timer; /* for the schedule, because epoll_wait counts in milliseconds */
    uint64_t timer_ns;
    struct og_bench_caller *idle, **idle_end; /* longest idle first */
    struct og_bench_caller **waiting;         /* by descriptor, which jobs may share */
    size_t descriptors;
    size_t paused;
};

static void operate(struct og_bench_caller *caller)
{
    size_t turn = caller->turn++;
    const struct og_bench_task *task = &caller->tasks[turn % caller->task_count];
    size_t sample = turn / caller->task_count % OG_BENCH_SAMPLES;

    og_bench_require(caller->worker,
                     og_bench_operate(task->context, caller->worker->load->keys->operation,
                                      &task->key->samples[sample]),
                     "an operation failed or gave a wrong result");
}

/* An answer that comes after the window adds nothing to the rate, but its latency counts. */
static void record(struct og_bench_caller *caller)
{
    const struct og_bench_worker *worker = caller->worker;
    uint64_t now_ns = og_now_ns();

    if (now_ns >= worker->board->opens_ns) {
        og_histogram_add(&worker->tally->latencies, now_ns - caller->due_ns);
        atomic_fetch_add_explicit(&worker->tally->completed, now_ns < worker->board->closes_ns,
                                  memory_order_relaxed);
    }
    caller->due_ns = now_ns;
}

/* With no offered rate, an operation is due as soon as the caller's last one has finished. */
static uint64_t next_due_ns(const struct og_bench_team *team, const struct og_bench_caller *caller)
{
    unsigned rate = team->worker->load->rate;

    if (rate == 0)
        return caller->due_ns;
    return team->worker->board->start_ns + team->next_arrival / rate * OG_NS_PER_S +
           team->next_arrival % rate * OG_NS_PER_S / rate;
}

static void take_arrival(struct og_bench_team *team, struct og_bench_caller *caller)
{
    caller->due_ns = next_due_ns(team, caller);
    team->next_arrival += team->teams;
}

static void run_blocking(struct og_bench_team *team)
{
    struct og_bench_caller *caller = team->callers;
    uint64_t closes_ns = team->worker->board->closes_ns;

    for (uint64_t now_ns = og_now_ns(); now_ns < closes_ns; now_ns = caller->due_ns) {
        take_arrival(team, caller);
        if (caller->due_ns >= closes_ns)
            return;
        if (caller->due_ns > now_ns)
            og_bench_sleep_until(caller->due_ns);
        operate(caller);
        record(caller);
    }
}

static void make_idle(struct job_loop *loop, struct og_bench_caller *caller)
{
    caller->next = NULL;
    *loop->idle_end = caller;
    loop->idle_end = &caller->next;
}

static struct og_bench_caller *take_idle(struct job_loop *loop)
{
    struct og_bench_caller *caller = loop->idle;

    loop->idle = caller->next;
    if (loop->idle == NULL)
        loop->idle_end = &loop->idle;
    return caller;
}

static bool make_room(struct job_loop *loop, size_t fd)
{
    if (fd < loop->descriptors)
        return true;

    size_t length = 2 * fd + 1, size = sizeof(struct og_bench_caller *);
    struct og_bench_caller **waiting = reallocarray(loop->waiting, length, size);
    if (waiting == NULL)
        return false;
    memset(waiting + loop->descriptors, 0, (length - loop->descriptors) * size);
    loop->waiting = waiting;
    loop->descriptors = length;
    return true;
}

static bool watch(struct job_loop *loop, struct og_bench_caller *caller)
{
    size_t added = 0, removed = 0, count = 0;

    if (!ASYNC_WAIT_CTX_get_changed_fds(caller->wait, NULL, &added, NULL, &removed))
        return false;
    if (added > 0) {
        if (!ASYNC_WAIT_CTX_get_all_fds(caller->wait, NULL, &count) || count != 1 ||
            !ASYNC_WAIT_CTX_get_all_fds(caller->wait, &caller->fd, &count))
            return false;
        struct epoll_event event = {EPOLLIN, {.fd = caller->fd}};
        if (epoll_ctl(loop->epoll, EPOLL_CTL_ADD, caller->fd, &event) != 0 && errno != EEXIST)
            return false;
    }
    if (caller->fd < 0 || !make_room(loop, caller->fd))
        return false;
    caller->next = loop->waiting[caller->fd];
    loop->waiting[caller->fd] = caller;
    loop->paused++;
    return true;
}

static int job_body(void *argument)
{
    operate(*(struct og_bench_caller **)argument);
    return 1;
}

/* Starts or resumes the caller's job, and returns whether it has finished. */
static bool run_job(struct job_loop *loop, struct og_bench_caller *caller)
{
    int result;
    int state = ASYNC_start_job(&caller->job, caller->wait, &result, job_body, &caller,
                                sizeof(struct og_bench_caller *));

    if (state == ASYNC_PAUSE) {
        og_bench_require(caller->worker, watch(loop, caller), "cannot wait for a paused job");
        return false;
    }
    og_bench_require(caller->worker, state == ASYNC_FINISH, "cannot run an async job");
    record(caller);
    make_idle(loop, caller);
    return true;
}

/* Returns when the next operation may start, or OG_NO_DEADLINE. */
static uint64_t start_due_jobs(struct job_loop *loop)
{
    uint64_t closes_ns = loop->team->worker->board->closes_ns;

    while (loop->idle != NULL) {
        uint64_t now_ns = og_now_ns(), due_ns = next_due_ns(loop->team, loop->idle);
        if (now_ns >= closes_ns || due_ns >= closes_ns)
            break;
        if (due_ns > now_ns)
            return due_ns;

        struct og_bench_caller *caller = take_idle(loop);
        take_arrival(loop->team, caller);
        /* The CPU has answered, which took long enough for paused jobs to need a look. */
        if (run_job(loop, caller) && loop->paused > 0)
            return now_ns;
    }
    return OG_NO_DEADLINE;
}

static int wait_for_events(struct job_loop *loop, struct epoll_event *events, uint64_t until_ns)
{
    if (until_ns <= og_now_ns())
        return epoll_wait(loop->epoll, events, EVENTS, 0);
    if (until_ns != OG_NO_DEADLINE && until_ns != loop->timer_ns) {
        const struct itimerspec setting = {.it_value = og_timespec(until_ns)};
        timerfd_settime(loop->timer, TFD_TIMER_ABSTIME, &setting, NULL);
        loop->timer_ns = until_ns;
    }
    return epoll_wait(loop->epoll, events, EVENTS, -1);
}

static void resume_jobs(struct job_loop *loop, size_t fd)
{
    struct og_bench_caller *next;

    if (loop->waiting == NULL || fd >= loop->descriptors)
        return;
    next = loop->waiting[fd];
    loop->waiting[fd] = NULL;
    while (next != NULL) {
        struct og_bench_caller *caller = next;
        next = caller->next;
        loop->paused--;
        run_job(loop, caller);
    }
}

static void run_jobs(struct og_bench_team *team)
{
    struct job_loop loop = {.team = team,
                            .epoll = epoll_create1(EPOLL_CLOEXEC),
                            .timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)};
    /* Reported once each time, so it need not be read. No job waits on its number. */
    struct epoll_event due = {EPOLLIN | EPOLLET, {.fd = loop.timer}};
    struct epoll_event events[EVENTS];

    og_bench_require(team->worker, epoll_ctl(loop.epoll, EPOLL_CTL_ADD, loop.timer, &due) == 0,
                     "cannot make an event loop");
    loop.idle_end = &loop.idle;
    for (size_t i = 0; i < team->caller_count; i++) {
        struct og_bench_caller *caller = &team->callers[i];
        caller->fd = -1;
        caller->wait = ASYNC_WAIT_CTX_new();
        og_bench_require(team->worker, caller->wait != NULL, "out of memory");
        make_idle(&loop, caller);
    }
    for (uint64_t next_ns; (next_ns = start_due_jobs(&loop)) != OG_NO_DEADLINE || loop.paused;) {
        int ready = wait_for_events(&loop, events, next_ns);
        for (int i = 0; i < ready; i++)
            resume_jobs(&loop, events[i].data.fd);
    }
    free(loop.waiting);
    close(loop.timer);
    close(loop.epoll);
}

void *og_bench_team_run(void *argument)
{
    struct og_bench_team *team = argument;

    /* By default a timer may be 50 microseconds late, which would count as latency. */
    if (team->worker->load->rate != 0)
        prctl(PR_SET_TIMERSLACK, 1UL);
    og_bench_wait_for_start(team->worker->board);
    for (size_t i = 0; i < team->caller_count; i++)
        team->callers[i].due_ns = team->worker->board->start_ns;
    if (team->worker->load->blocking)
        run_blocking(team);
    else
        run_jobs(team);
    return NULL;
}
