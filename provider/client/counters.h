/* Counts of CPU operations, spread over cache lines so that threads do not slow one another. */
#ifndef OG_CLIENT_COUNTERS_H
#define OG_CLIENT_COUNTERS_H

#include "client/client.h"

enum {
    /* Threads take lanes in turn. More threads than this share them. */
    OG_LANES = 64,
};

struct og_counters {
    struct {
        alignas(OG_CACHE_LINE) _Atomic uint64_t cpu[OG_OPERATIONS][OG_CPU_REASONS];
    } lanes[OG_LANES];
    _Atomic uint64_t lanes_used; /* one bit each */
};

static inline void og_counters_add(struct og_counters *counters, unsigned lane,
                                   enum og_operation operation, enum og_cpu_reason reason)
{
    _Atomic uint64_t *count = &counters->lanes[lane].cpu[operation][reason];

    if (atomic_fetch_add_explicit(count, 1, memory_order_relaxed) == 0)
        atomic_fetch_or(&counters->lanes_used, UINT64_C(1) << lane);
}

/* Adds to `cpu` and `cpu_by_reason`. */
void og_counters_sum(struct og_counters *counters, struct og_client_counts *counts);
/* Only while no other thread counts. */
void og_counters_clear(struct og_counters *counters);

#endif
