/* Where a process's work went. No call needs og_lock. OG_CPU_NONE counts the device's work. */
#ifndef OG_CLIENT_COUNTERS_H
#define OG_CLIENT_COUNTERS_H

#include "client/counts.h"

enum {
    /* Threads take shards in turn, so that they seldom write to one cache line. */
    OG_THREAD_SHARDS = 64,
    OG_OUTCOMES = OG_CPU_NONE + 1,
};

/* All zeros at first. */
struct og_counters {
    struct {
        alignas(OG_CACHE_LINE) _Atomic uint64_t rsa[OG_OPERATIONS][OG_OUTCOMES];
        _Atomic unsigned last_outcome; /* plus one */
    } shards[OG_THREAD_SHARDS];
    _Atomic uint64_t shards_used; /* one bit each */
    _Atomic uint64_t aes_bytes[OG_OUTCOMES];
    _Atomic uint64_t abandoned_jobs;
    _Atomic uint64_t rsa_logged_ns[OG_OUTCOMES], aes_logged_ns[OG_OUTCOMES];
};

/* For og_count_rsa alone. */
void og_counters_note_change(struct og_counters *counters, unsigned shard,
                             enum og_cpu_reason outcome);

static inline void og_count_rsa(struct og_counters *counters, unsigned shard,
                                enum og_operation operation, enum og_cpu_reason outcome,
                                uint64_t count)
{
    atomic_fetch_add_explicit(&counters->shards[shard].rsa[operation][outcome], count,
                              memory_order_relaxed);
    if (atomic_load_explicit(&counters->shards[shard].last_outcome, memory_order_relaxed) !=
        outcome + 1)
        og_counters_note_change(counters, shard, outcome);
}

void og_count_aes(struct og_counters *counters, enum og_cpu_reason outcome, uint64_t bytes);

struct og_client_counts og_counters_read(const struct og_counters *counters);

#endif
