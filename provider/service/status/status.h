/* The answer to STATUS. */
#ifndef OG_SERVICE_STATUS_STATUS_H
#define OG_SERVICE_STATUS_STATUS_H

#include "service/state.h"

/* `rows` is the memfd that came with the question, or -1. */
void og_status_send(const struct og_service *service, const struct og_peer_connection *asker,
                    int rows);

/* Adds the client's own counts of operations on the CPU to `sums`. */
void og_status_add_fallbacks(const struct og_region *region, uint64_t sums[OG_CPU_REASONS]);

#endif
