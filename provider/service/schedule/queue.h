/*
 * Accepted requests that wait for room on the device. There is one lane for each kind of batch and
 * size class, and within a lane connections take turns. For the scheduler's thread only.
 */
#ifndef OG_SERVICE_SCHEDULE_QUEUE_H
#define OG_SERVICE_SCHEDULE_QUEUE_H

#include <sys/queue.h>

#include "kernels/backend.h"
#include "protocol/protocol.h"
#include "service/schedule/budget.h"

enum {
    OG_LANES = OG_BATCH_KINDS * OG_BACKEND_SIZE_CLASSES,
};

/* The service's own, checked copy of a request. It holds its connection, key and waker. */
struct og_task {
    struct og_slot *slot;
    struct og_connection *connection;
    struct og_key *key;
    struct og_waker *waker;
    int timerfd; /* the waker's, or -1; here so that delivery threads read nothing else */
    uint16_t length;
    uint16_t key_id;
};

struct og_queued_task {
    struct og_task task;
    struct og_queued_task *next;
};

/* One connection's tasks in one lane. */
struct og_strand {
    struct og_queued_task *first, *last;
    TAILQ_ENTRY(og_strand) turn;
    struct og_backlog *backlog;
};

/* One connection's tasks. */
struct og_backlog {
    size_t count;
    struct og_strand strands[OG_LANES];
};

struct og_lane {
    TAILQ_HEAD(, og_strand) turns;
    size_t count;
};

struct og_queue {
    struct og_budget budget;
    struct og_queued_task *pool;
    size_t pool_used; /* entries past this are untouched */
    struct og_queued_task *spare;
    struct og_lane lanes[OG_LANES];
};

bool og_queue_init(struct og_queue *queue, size_t limit);
void og_queue_free(struct og_queue *queue);

/* Returns the task for the caller to fill, or NULL if this connection may queue no more. */
struct og_task *og_queue_append(struct og_queue *queue, struct og_backlog *backlog, unsigned lane);

/* Both move up to `most` tasks out and return how many: from a lane, or from one connection. */
size_t og_queue_take(struct og_queue *queue, unsigned lane, struct og_task *tasks, size_t most);
size_t og_queue_withdraw(struct og_queue *queue, struct og_backlog *backlog, struct og_task *tasks,
                         size_t most);

static inline unsigned og_lane_number(enum og_operation operation, unsigned size_class)
{
    return operation * OG_BACKEND_SIZE_CLASSES + size_class;
}

static inline enum og_operation og_lane_operation(unsigned lane)
{
    return (enum og_operation)(lane / OG_BACKEND_SIZE_CLASSES);
}

#endif
