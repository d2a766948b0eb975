/* A thread that carries the traffic of some of the relays. */
#ifndef OG_SERVICE_GATEWAY_WORKER_H
#define OG_SERVICE_GATEWAY_WORKER_H

#include <pthread.h>

#include "service/gateway/session.h"

TAILQ_HEAD(og_session_list, og_session);

/* What all the workers share. */
struct og_gateway_shared {
    FILE *log;
    uint64_t silence_ns;
    const _Atomic bool *may_spin; /* the scheduler's judgement of the machine */
    int stop;                     /* readable when it is time to */

    pthread_mutex_t lock; /* of what follows, and of each worker's `arrived` and `count` */
    struct og_session_list sessions;
    size_t count;
};

struct og_gateway_worker {
    struct og_gateway_shared *shared;
    pthread_t thread;
    int epoll;
    int waker; /* a timerfd, fired for answers and for arrivals */
    struct og_session_list arrived;
    size_t count;

    /* The thread's own. */
    struct og_session_list sessions, active;
    uint64_t now_ns, review_ns;
    uint64_t batch_ns; /* when one last came or was answered. A ping is no reason to spin. */
    bool stopping;
};

OG_MUST_USE bool og_gateway_worker_start(struct og_gateway_worker *worker,
                                         struct og_gateway_shared *shared);
/* Once `stop` is readable and nobody adds sessions. Closes those that it has. */
void og_gateway_worker_join(struct og_gateway_worker *worker);

/* From another thread. The worker frees the session when it ends. */
void og_gateway_worker_add(struct og_gateway_worker *worker, struct og_session *session);

#endif
