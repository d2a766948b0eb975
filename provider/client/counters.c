#include "client/counters.h"

#include <string.h>

void og_counters_sum(struct og_counters *counters, struct og_client_counts *counts)
{
    for (uint64_t used = counters->lanes_used; used != 0; used &= used - 1) {
        int lane = __builtin_ctzll(used);
        for (int operation = 0; operation < OG_OPERATIONS; operation++) {
            for (int reason = 0; reason < OG_CPU_REASONS; reason++) {
                uint64_t count = counters->lanes[lane].cpu[operation][reason];
                counts->cpu[operation] += count;
                counts->cpu_by_reason[reason] += count;
            }
        }
    }
}

void og_counters_clear(struct og_counters *counters)
{
    memset(counters, 0, sizeof(*counters));
}
