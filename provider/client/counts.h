/* A reading of a client's counters, and the documented name of each. */
#ifndef OG_CLIENT_COUNTS_H
#define OG_CLIENT_COUNTS_H

#include <stddef.h>

#include "protocol/protocol.h"

struct og_client_counts {
    uint64_t device[OG_OPERATIONS];
    uint64_t cpu[OG_OPERATIONS];
    uint64_t cpu_by_reason[OG_CPU_REASONS];
    uint64_t abandoned_jobs; /* paused for the device and never resumed */
    /* Bytes of streams past their threshold, and of shared buffers. */
    uint64_t aes_device, aes_cpu, aes_cpu_by_reason[OG_CPU_REASONS];
};

enum {
    OG_NAMED_COUNTS = sizeof(struct og_client_counts) / sizeof(uint64_t),
    OG_COUNT_NAME_BYTES = 40,
};

struct og_named_count {
    char name[OG_COUNT_NAME_BYTES];
    uint64_t value;
};

struct og_named_count og_named_count(const struct og_client_counts *counts, size_t index);

#endif
