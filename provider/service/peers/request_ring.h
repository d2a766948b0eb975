/* Takes requests from the watched rings into the queue. */
#ifndef OG_SERVICE_PEERS_REQUEST_RING_H
#define OG_SERVICE_PEERS_REQUEST_RING_H

#include "service/state.h"

/* Takes a bounded share from each watched ring. False if all were empty. */
bool og_rings_scan(struct og_service *service);

/* Stops watching the rings that have been empty for `quiet_ns`; renews the others' predictions. */
void og_rings_review(struct og_service *service, uint64_t quiet_ns);

#endif
