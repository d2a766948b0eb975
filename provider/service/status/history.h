/* What outlasts a restart of the service. It holds no pointer and no secret. */
#ifndef OG_SERVICE_STATUS_HISTORY_H
#define OG_SERVICE_STATUS_HISTORY_H

#include "protocol/status.h"

/* Spaces out the attempts to open a device that keeps failing. */
struct og_retries {
    uint64_t delay_ns; /* before the next; 0 for the shortest */
    uint64_t trusted_again_ns;
};

/* All zeros in a service's first process. */
struct og_history {
    uint64_t started_ns;
    struct og_status_totals counters;
    struct og_retries retries;
};

#endif
