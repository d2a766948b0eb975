/* A relay's upstreams, a service's relays, and the certificate that either shows. */
#ifndef OG_TOOLS_CHECK_NETWORK_H
#define OG_TOOLS_CHECK_NETWORK_H

#include "protocol/status.h"

/* Says nothing about a service that has neither --upstream nor --listen. */
void og_check_network(const struct og_status *status);

#endif
