/* Distributions for the status, updated once per batch. */
#ifndef OG_SERVICE_STATUS_HISTOGRAM_H
#define OG_SERVICE_STATUS_HISTOGRAM_H

#include <stdint.h>

enum {
    OG_HISTOGRAM_BOUNDS = 14,
};

static const uint32_t og_batch_size_bounds[OG_HISTOGRAM_BOUNDS] = {
    1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192};
static const uint32_t og_latency_us_bounds[OG_HISTOGRAM_BOUNDS] = {
    100, 200, 300, 500, 750, 1000, 1500, 2000, 3000, 5000, 10000, 20000, 50000, 200000};

/* A bucket counts the values above the previous bound, up to its own. The last has no bound. */
struct og_histogram {
    uint64_t buckets[OG_HISTOGRAM_BOUNDS + 1];
    uint64_t sum;
};

static inline void og_histogram_add(struct og_histogram *histogram,
                                    const uint32_t bounds[OG_HISTOGRAM_BOUNDS], uint64_t value,
                                    uint64_t times)
{
    unsigned bucket = 0;

    while (bucket < OG_HISTOGRAM_BOUNDS && value > bounds[bucket])
        bucket++;
    histogram->buckets[bucket] += times;
    histogram->sum += value * times;
}

#endif
