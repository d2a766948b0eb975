/*
 * Accepted requests that wait for room on the device. There is one class for each kind of batch and
 * size class, and within a class connections take turns. For the scheduler's thread only.
 */
#ifndef OG_SERVICE_SCHEDULE_QUEUE_H
#define OG_SERVICE_SCHEDULE_QUEUE_H

#include <sys/queue.h>

#include "base/must_use.h"
#include "kernels/backend.h"
#include "protocol/protocol.h"
#include "service/schedule/budget.h"

enum {
    OG_QUEUE_CLASSES = OG_BATCH_KINDS * OG_BACKEND_SIZE_CLASSES,
};

/* The service's own, checked copy of a request. It holds its connection, key and waker. */
struct og_rsa_task {
    struct og_slot *slot;
    struct og_peer_connection *connection;
    struct og_held_key *key;
    struct og_peer_waker *waker;
    int timerfd; /* the waker's, or -1; here so that delivery threads read nothing else */
    uint16_t length;
    uint16_t key_id;
};

struct og_queued_task {
    struct og_rsa_task task;
    struct og_queued_task *next;
};

/* One connection's tasks in one class. */
struct og_class_backlog {
    struct og_queued_task *first, *last;
    TAILQ_ENTRY(og_class_backlog) turn;
    struct og_backlog *backlog;
};

/* One connection's tasks. */
struct og_backlog {
    size_t count;
    struct og_class_backlog by_class[OG_QUEUE_CLASSES];
};

struct og_queue_class {
    TAILQ_HEAD(, og_class_backlog) turns;
    size_t count;
};

struct og_queue {
    struct og_budget budget;
    struct og_queued_task *pool;
    size_t pool_used; /* entries past this are untouched */
    struct og_queued_task *spare;
    struct og_queue_class classes[OG_QUEUE_CLASSES];
};

OG_MUST_USE bool og_queue_init(struct og_queue *queue, size_t limit);
void og_queue_free(struct og_queue *queue);

/* Returns the task for the caller to fill, or NULL if this connection may queue no more. */
OG_MUST_USE struct og_rsa_task *og_queue_append(struct og_queue *queue, struct og_backlog *backlog,
                                                unsigned queue_class);

/* Both move up to `most` tasks out and return how many: from a class, or from one connection. */
size_t og_queue_take(struct og_queue *queue, unsigned queue_class, struct og_rsa_task *tasks,
                     size_t most);
size_t og_queue_withdraw(struct og_queue *queue, struct og_backlog *backlog,
                         struct og_rsa_task *tasks, size_t most);

static inline unsigned og_queue_class_number(enum og_operation operation, unsigned size_class)
{
    return operation * OG_BACKEND_SIZE_CLASSES + size_class;
}

static inline enum og_operation og_queue_class_operation(unsigned queue_class)
{
    return (enum og_operation)(queue_class / OG_BACKEND_SIZE_CLASSES);
}

#endif
