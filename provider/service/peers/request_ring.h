/*
 * Takes requests from clients' rings into the queue. Only rings in recent use are watched; the
 * others ring the doorbell, and cost nothing until then.
 */
#ifndef OG_SERVICE_PEERS_REQUEST_RING_H
#define OG_SERVICE_PEERS_REQUEST_RING_H

#include "service/state.h"

void og_rings_watch(struct og_service *service, struct og_connection *connection);
void og_rings_unwatch(struct og_service *service, struct og_connection *connection);

/* Takes a bounded share from each watched ring. False if all were empty. */
bool og_rings_scan(struct og_service *service);

/* Around a sleep with rings still watched. False if one of them holds a request already. */
bool og_rings_ask_for_doorbells(struct og_service *service);
void og_rings_decline_doorbells(struct og_service *service);

/* Stops watching the rings that have been empty for `quiet_ns`; renews the others' predictions. */
void og_rings_review(struct og_service *service, uint64_t quiet_ns);

#endif
