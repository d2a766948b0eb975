#include "service/gateway/worker.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/bounds.h"
#include "base/wait.h"
#include "kernels/common/secret_memory.h"
#include "service/peers/wakers.h"
#include "service/status/log.h"

/* A wake costs about 40 us, so spinning goes on for this long after the last work. */
#define IDLE_SPIN_NS OG_NS_PER_MS
#define BUSY_SPIN_NS (50 * OG_NS_PER_MS)
#define REVIEW_NS OG_NS_PER_S

enum {
    EVENTS_PER_TURN = 64,
    /* Nothing announces a loaded key, or the answer to a request that was made while spinning. */
    BUSY_SLEEP_MS = 1,
};

static void activate(struct og_gateway_worker *worker, struct og_session *session)
{
    if (!session->is_active)
        TAILQ_INSERT_TAIL(&worker->active, session, in_active);
    session->is_active = true;
}

static void end_session(struct og_gateway_worker *worker, struct og_session *session)
{
    struct og_gateway_shared *shared = worker->shared;

    TAILQ_REMOVE(&worker->sessions, session, in_worker);
    pthread_mutex_lock(&shared->lock);
    TAILQ_REMOVE(&shared->sessions, session, in_gateway);
    shared->count--;
    worker->count--;
    pthread_mutex_unlock(&shared->lock);

    og_channel_unwatch(&session->channel, worker->epoll);
    og_session_close(session);
    if (!worker->stopping)
        og_log(shared->log, "relay %s at %s left: %s", session->facts.name, session->facts.address,
               session->channel.failure);
    free(session);
}

static void take_arrivals(struct og_gateway_worker *worker)
{
    struct og_session *session;

    pthread_mutex_lock(&worker->shared->lock);
    while ((session = TAILQ_FIRST(&worker->arrived)) != NULL) {
        TAILQ_REMOVE(&worker->arrived, session, in_worker);
        TAILQ_INSERT_TAIL(&worker->sessions, session, in_worker);
        activate(worker, session);
    }
    pthread_mutex_unlock(&worker->shared->lock);
}

static void handle_events(struct og_gateway_worker *worker, int timeout_ms)
{
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(worker->epoll, events, EVENTS_PER_TURN, timeout_ms);
    uint64_t fires;

    worker->now_ns = og_now_ns();
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr == worker->shared) {
            worker->stopping = true;
        } else if (events[i].data.ptr != worker) {
            struct og_session *session = events[i].data.ptr;
            session->channel.readable |= events[i].events != EPOLLOUT;
            if ((events[i].events & (EPOLLERR | EPOLLHUP)) != 0)
                og_channel_fail(&session->channel, "the connection was closed");
            activate(worker, session);
        } else if (read(worker->waker, &fires, sizeof(fires)) > 0) {
            take_arrivals(worker);
        }
    }
}

static bool serve_sessions(struct og_gateway_worker *worker, bool wake)
{
    bool worked = false;

    for (struct og_session *session = TAILQ_FIRST(&worker->active), *next; session != NULL;
         session = next) {
        next = TAILQ_NEXT(session, in_active);
        const uint64_t open_before = session->open_batches;
        worked |= og_session_work(session, worker->now_ns, wake);
        if (session->open_batches != open_before)
            worker->batch_ns = worker->now_ns;
        og_channel_watch(&session->channel, worker->epoll, session, !session->is_held_up);
        if (session->channel.failure == NULL && og_session_is_busy(session))
            continue;
        TAILQ_REMOVE(&worker->active, session, in_active);
        session->is_active = false;
        if (session->channel.failure != NULL)
            end_session(worker, session);
    }
    return worked;
}

static void review_sessions(struct og_gateway_worker *worker)
{
    struct og_session *session;

    TAILQ_FOREACH(session, &worker->sessions, in_worker)
    {
        og_session_review(session, worker->now_ns, worker->shared->silence_ns);
        if (session->channel.failure != NULL)
            activate(worker, session);
    }
    worker->review_ns = worker->now_ns + REVIEW_NS;
}

static int choose_timeout_ms(const struct og_gateway_worker *worker, bool may_spin, bool worked)
{
    bool busy = !TAILQ_EMPTY(&worker->active);

    if (may_spin && worker->now_ns - worker->batch_ns < (busy ? BUSY_SPIN_NS : IDLE_SPIN_NS))
        return 0;
    if (busy)
        return worked ? 0 : BUSY_SLEEP_MS;
    return TAILQ_EMPTY(&worker->sessions)
               ? -1
               : (int)(og_excess(worker->review_ns, worker->now_ns) / OG_NS_PER_MS) + 1;
}

static void *run(void *argument)
{
    struct og_gateway_worker *worker = argument;

    og_secret_lock_stack();
    for (bool worked = false; !worker->stopping;) {
        bool may_spin = atomic_load_explicit(worker->shared->may_spin, memory_order_relaxed);
        handle_events(worker, choose_timeout_ms(worker, may_spin, worked));
        worked = serve_sessions(worker, !may_spin);
        if (worker->now_ns >= worker->review_ns)
            review_sessions(worker);
    }
    return NULL;
}

bool og_gateway_worker_start(struct og_gateway_worker *worker, struct og_gateway_shared *shared)
{
    struct epoll_event fired = {.events = EPOLLIN, .data.ptr = worker};
    struct epoll_event stopped = {.events = EPOLLIN, .data.ptr = shared};

    *worker = (struct og_gateway_worker){
        .shared = shared,
        .epoll = epoll_create1(EPOLL_CLOEXEC),
        .waker = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
    };
    TAILQ_INIT(&worker->arrived);
    TAILQ_INIT(&worker->sessions);
    TAILQ_INIT(&worker->active);
    if (epoll_ctl(worker->epoll, EPOLL_CTL_ADD, worker->waker, &fired) == 0 &&
        epoll_ctl(worker->epoll, EPOLL_CTL_ADD, shared->stop, &stopped) == 0 &&
        pthread_create(&worker->thread, NULL, run, worker) == 0)
        return true;
    close(worker->epoll);
    close(worker->waker);
    return false;
}

void og_gateway_worker_join(struct og_gateway_worker *worker)
{
    pthread_join(worker->thread, NULL);
    take_arrivals(worker);
    for (struct og_session *session = TAILQ_FIRST(&worker->sessions), *next; session != NULL;
         session = next) {
        next = TAILQ_NEXT(session, in_worker);
        end_session(worker, session);
    }
    close(worker->epoll);
    close(worker->waker);
}

void og_gateway_worker_add(struct og_gateway_worker *worker, struct og_session *session)
{
    struct og_gateway_shared *shared = worker->shared;

    pthread_mutex_lock(&shared->lock);
    TAILQ_INSERT_TAIL(&shared->sessions, session, in_gateway);
    TAILQ_INSERT_TAIL(&worker->arrived, session, in_worker);
    shared->count++;
    worker->count++;
    pthread_mutex_unlock(&shared->lock);
    og_peer_waker_fire(worker->waker);
}
