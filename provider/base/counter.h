/* The counter of CTR mode: 128 bits, big-endian, wrapping. It is public. */
#ifndef OG_BASE_COUNTER_H
#define OG_BASE_COUNTER_H

#include <endian.h>
#include <string.h>

#include "protocol/protocol.h"

/* `sum` may be `counter`. `bytes` is a whole number of blocks. */
static inline void og_counter_after(uint8_t sum[OG_BLOCK_BYTES],
                                    const uint8_t counter[OG_BLOCK_BYTES], int64_t bytes)
{
    uint64_t halves[2];

    memcpy(halves, counter, sizeof(halves));
    uint64_t low = be64toh(halves[1]);
    uint64_t moved = low + (uint64_t)(bytes / OG_BLOCK_BYTES);
    halves[0] = htobe64(be64toh(halves[0]) + (moved < low) - (bytes < 0));
    halves[1] = htobe64(moved);
    memcpy(sum, halves, sizeof(halves));
}

/* Where to make the next spot check of a result. Faults do not adapt, so this need not be secret.
 */
static inline uint32_t og_next_spot(uint64_t *state)
{
    *state = *state * UINT64_C(0xd1342543de82ef95) + 1;
    return (uint32_t)(*state >> 32);
}

#endif
