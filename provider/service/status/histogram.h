/* Distributions for the status, updated once per batch. */
#ifndef OG_SERVICE_STATUS_HISTOGRAM_H
#define OG_SERVICE_STATUS_HISTOGRAM_H

#include "protocol/status.h"

static inline void og_histogram_add(struct og_status_histogram *histogram,
                                    const uint32_t bounds[OG_STATUS_BOUNDS], uint64_t value,
                                    uint64_t times)
{
    unsigned bucket = 0;

    while (bucket < OG_STATUS_BOUNDS && value > bounds[bucket])
        bucket++;
    histogram->buckets[bucket] += times;
    histogram->sum += value * times;
}

#endif
