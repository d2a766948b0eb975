/* The part of the status that is about relays and upstreams. */
#ifndef OG_SERVICE_STATUS_NETWORK_H
#define OG_SERVICE_STATUS_NETWORK_H

#include "service/state.h"

void og_status_add_network(const struct og_service *service, struct og_status *status);

#endif
