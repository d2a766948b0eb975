/*
 * AES requests, from a client's slot to the device and back. They take turns in slices, so that a
 * long one delays a ring's refill by one slice at most. They have batches of their own beside
 * RSA's.
 */
#ifndef OG_SERVICE_SCHEDULE_AES_SCHEDULER_H
#define OG_SERVICE_SCHEDULE_AES_SCHEDULER_H

#include "service/device/device.h"
#include "service/schedule/budget.h"

enum {
    OG_SLICES_PER_BATCH = 64,
};

struct og_aes_task;
struct og_peer_connection;
struct og_service;

struct og_aes_flight {
    struct og_aes_batch *batch;
    uint64_t hung_at_ns;
    size_t bytes;
    size_t count;
    struct og_aes_task *tasks[OG_SLICES_PER_BATCH];
};

struct og_aes_scheduler {
    struct og_budget tasks;
    TAILQ_HEAD(, og_aes_task) waiting;
    size_t failed_checks;
    size_t running_count;
    struct og_aes_flight running[OG_AES_MAX_BATCHES];
};

void og_aes_init(struct og_aes_scheduler *scheduler);

/* Queues the slot's request, or answers it at once. */
void og_aes_take(struct og_service *service, struct og_peer_connection *connection,
                 struct og_slot *slot);

/* These do for AES what their namesakes in scheduler.h do for RSA. */
bool og_aes_launch(struct og_service *service);
bool og_aes_poll(struct og_service *service, const char **failure);
void og_aes_abandon(struct og_service *service, struct og_unfinished *unfinished);
void og_aes_withdraw(struct og_service *service, struct og_peer_connection *connection);

#endif
