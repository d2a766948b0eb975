/* Times in nanoseconds, counted to within 1%. */
#ifndef OG_TOOLS_BENCH_HISTOGRAM_H
#define OG_TOOLS_BENCH_HISTOGRAM_H

#include <stdatomic.h>
#include <stdint.h>

enum {
    /* Each doubling of the time is cut into this many buckets. */
    OG_HISTOGRAM_STEP_BITS = 7,
    OG_HISTOGRAM_STEPS = 1 << OG_HISTOGRAM_STEP_BITS,
    OG_HISTOGRAM_BUCKETS = (65 - OG_HISTOGRAM_STEP_BITS) * OG_HISTOGRAM_STEPS,
};

struct og_histogram {
    _Atomic uint64_t counts[OG_HISTOGRAM_BUCKETS];
};

static inline void og_histogram_add(struct og_histogram *histogram, uint64_t ns)
{
    int shift = 63 - OG_HISTOGRAM_STEP_BITS - __builtin_clzll(ns | OG_HISTOGRAM_STEPS);

    atomic_fetch_add_explicit(&histogram->counts[shift * OG_HISTOGRAM_STEPS + (ns >> shift)], 1,
                              memory_order_relaxed);
}

static inline void og_histogram_merge(struct og_histogram *sum, const struct og_histogram *part)
{
    for (int bucket = 0; bucket < OG_HISTOGRAM_BUCKETS; bucket++)
        if (part->counts[bucket] != 0)
            sum->counts[bucket] += part->counts[bucket];
}

/* The top of the first bucket by which `percent` of the times are counted, so never too low. */
static inline uint64_t og_histogram_percentile(const struct og_histogram *histogram,
                                               unsigned percent)
{
    uint64_t total = 0, seen = histogram->counts[0], bucket = 0;

    for (int i = 0; i < OG_HISTOGRAM_BUCKETS; i++)
        total += histogram->counts[i];
    while (seen * 100 < total * percent)
        seen += histogram->counts[++bucket];

    uint64_t shift = bucket < OG_HISTOGRAM_STEPS ? 0 : bucket / OG_HISTOGRAM_STEPS - 1;
    return ((bucket - shift * OG_HISTOGRAM_STEPS + 1) << shift) - 1;
}

#endif
