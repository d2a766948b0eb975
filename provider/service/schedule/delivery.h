/*
 * Hands answers to clients: copies each into its slot and wakes the caller. A wake costs several
 * times what the rest of a request does, so large batches go to threads of their own.
 */
#ifndef OG_SERVICE_SCHEDULE_DELIVERY_H
#define OG_SERVICE_SCHEDULE_DELIVERY_H

#include <pthread.h>

#include "service/schedule/queue.h"

enum {
    OG_MAX_DELIVERY_THREADS = 8,
};

/* A batch and the tasks in it, from launch until the last answer is out. */
struct og_flight {
    alignas(OG_CACHE_LINE) struct og_backend *backend;
    struct og_batch *batch;
    struct og_rsa_task *tasks;
    size_t task_capacity;
    size_t count;
    unsigned queue_class;
    bool alone;    /* launched on an idle device */
    bool computed; /* anything; a relay without an upstream ends its batches at once */
    uint64_t launched_ns;
    uint64_t hung_at_ns;

    size_t claimed; /* under the delivery lock */
    _Atomic size_t delivered;
    struct og_flight *next;
};

struct og_delivery {
    pthread_t threads[OG_MAX_DELIVERY_THREADS];
    size_t thread_count;
    _Atomic bool may_spin;

    alignas(OG_CACHE_LINE) pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct og_flight *_Atomic first; /* read without the lock only as a hint */
    struct og_flight *last;
    size_t sleepers;
    bool stopping;

    alignas(OG_CACHE_LINE) struct og_flight *_Atomic finished;
};

/* Starts as many of the threads as it can; none is needed. */
void og_delivery_start(struct og_delivery *delivery, size_t threads);
void og_delivery_stop(struct og_delivery *delivery);

/* Each answers every task of a batch that is done, and then releases it. The second needs a thread.
 */
void og_deliver_now(struct og_flight *flight);
void og_deliver_later(struct og_delivery *delivery, struct og_flight *flight);

/* The flights that og_deliver_later has finished with, linked through `next`. */
struct og_flight *og_delivery_collect(struct og_delivery *delivery);

/* An answer without a result. `timerfd` may be -1. */
void og_complete_slot(struct og_slot *slot, int timerfd, enum og_answer answer);

#endif
