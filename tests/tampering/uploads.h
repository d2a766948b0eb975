/* Damages one copy that OpenCL makes to the device, as memory without ECC may. */
#ifndef OG_TESTS_TAMPERING_UPLOADS_H
#define OG_TESTS_TAMPERING_UPLOADS_H

#include <stdbool.h>
#include <stddef.h>

extern struct og_upload_damage {
    unsigned which;       /* 1 for the next copy; counts down to 0 */
    size_t bits_from_end; /* of the bit that flips */
    bool swaps_keys;      /* instead, a job's first two operands get each other's key offsets */
} og_upload_damage;

#endif
