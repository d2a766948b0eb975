/* What outlasts a restart of the service. It holds no pointer and no secret. */
#ifndef OG_SERVICE_STATUS_HISTORY_H
#define OG_SERVICE_STATUS_HISTORY_H

#include "protocol/protocol.h"
#include "service/status/histogram.h"

struct og_service_counters {
    uint64_t batches;
    uint64_t operations[OG_OPERATIONS];
    uint64_t aes_bytes;
    uint64_t check_failures;
    uint64_t device_failures;
    uint64_t refused_connections;
    uint64_t departed_cpu_operations[OG_CPU_REASONS];
    struct og_histogram batch_size;
    struct og_histogram latency_us; /* of each operation, from its launch to its answer */
    uint64_t queue_wait_us;         /* summed over operations */
};

/* Spaces out the attempts to open a device that keeps failing. */
struct og_retries {
    uint64_t delay_ns; /* before the next; 0 for the shortest */
    uint64_t trusted_again_ns;
};

/* All zeros in a service's first process. */
struct og_history {
    uint64_t started_ns;
    uint64_t key_evictions;
    struct og_service_counters counters;
    struct og_retries retries;
};

#endif
