/* Turns queued tasks into batches as soon as the device has room, and finished ones into answers.
 */
#ifndef OG_SERVICE_SCHEDULE_SCHEDULER_H
#define OG_SERVICE_SCHEDULE_SCHEDULER_H

#include "service/state.h"

void og_scheduler_init(struct og_scheduler *scheduler);
void og_scheduler_free(struct og_scheduler *scheduler);

/* Offers each class one batch. True if any task left the queue. */
bool og_scheduler_launch(struct og_service *service);

/*
 * Passes finished batches on to delivery, and returns whether there were any. If one has failed or
 * hung, it sets `*failure`, and the caller must call og_scheduler_abandon.
 */
bool og_scheduler_poll(struct og_service *service, const char **failure);

/*
 * Answers every task that is queued or running with a device error, and hands the batches over.
 * og_keys_forget_all must follow.
 */
void og_scheduler_abandon(struct og_service *service, struct og_unfinished *unfinished);

/* Forgets a departing connection's queued tasks. Those on the device run to their end. */
void og_scheduler_withdraw(struct og_service *service, struct og_peer_connection *connection);

#endif
