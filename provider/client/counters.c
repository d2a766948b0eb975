#include "client/counters.h"

#include "base/wait.h"
#include "client/log.h"
#include "protocol/names.h"

#define LOG_INTERVAL_NS (10 * OG_NS_PER_S)

static void log_outcome(_Atomic uint64_t *logged_ns, const char *work, enum og_cpu_reason outcome)
{
    if (!og_client_log_is_on())
        return;

    uint64_t now_ns = og_now_ns(), last_ns = *logged_ns;
    if ((last_ns != 0 && now_ns < last_ns + LOG_INTERVAL_NS) ||
        !atomic_compare_exchange_strong(logged_ns, &last_ns, now_ns))
        return;
    if (outcome == OG_CPU_NONE)
        og_client_log("device", (const char *[]){"work", work, NULL}, NULL);
    else
        og_client_log("cpu",
                      (const char *[]){"work", work, "reason", og_cpu_reason_name(outcome), NULL},
                      NULL);
}

void og_counters_note_change(struct og_counters *counters, unsigned shard,
                             enum og_cpu_reason outcome)
{
    const uint64_t bit = UINT64_C(1) << shard;

    if ((counters->shards_used & bit) == 0)
        counters->shards_used |= bit;
    /* After the bit, so that a thread that skips this call leaves no count unread. */
    counters->shards[shard].last_outcome = outcome + 1;
    log_outcome(&counters->rsa_logged_ns[outcome], "rsa", outcome);
}

void og_count_aes(struct og_counters *counters, enum og_cpu_reason outcome, uint64_t bytes)
{
    if (bytes == 0)
        return;
    counters->aes_bytes[outcome] += bytes;
    log_outcome(&counters->aes_logged_ns[outcome], "aes", outcome);
}

struct og_client_counts og_counters_read(const struct og_counters *counters)
{
    struct og_client_counts counts = {.abandoned_jobs = counters->abandoned_jobs,
                                      .aes_device = counters->aes_bytes[OG_CPU_NONE]};

    for (int reason = 0; reason < OG_CPU_REASONS; reason++) {
        counts.aes_cpu_by_reason[reason] = counters->aes_bytes[reason];
        counts.aes_cpu += counts.aes_cpu_by_reason[reason];
    }
    for (uint64_t used = counters->shards_used; used != 0; used &= used - 1) {
        for (int operation = 0; operation < OG_OPERATIONS; operation++) {
            const _Atomic uint64_t *row = counters->shards[__builtin_ctzll(used)].rsa[operation];
            counts.device[operation] += row[OG_CPU_NONE];
            for (int reason = 0; reason < OG_CPU_REASONS; reason++) {
                uint64_t count = row[reason];
                counts.cpu[operation] += count;
                counts.cpu_by_reason[reason] += count;
            }
        }
    }
    return counts;
}
