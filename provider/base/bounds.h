/* Minimum, maximum and clamp, for times and counts. */
#ifndef OG_BASE_BOUNDS_H
#define OG_BASE_BOUNDS_H

#include <stdint.h>

static inline uint64_t og_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t og_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t og_clamp(uint64_t value, uint64_t lowest, uint64_t highest)
{
    return og_min(og_max(value, lowest), highest);
}

/* a - b, or 0. Threads read the clock before they take the lock, so times arrive out of order. */
static inline uint64_t og_excess(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

#endif
