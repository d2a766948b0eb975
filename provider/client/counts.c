#include "client/counts.h"

#include <stdbool.h>
#include <stdio.h>

#include "protocol/names.h"

struct og_named_count og_named_count(const struct og_client_counts *counts, size_t index)
{
    const struct og_named_count totals[] = {
        {"device_rsa_private_ops", counts->device[OG_RSA_PRIVATE]},
        {"device_rsa_public_ops", counts->device[OG_RSA_PUBLIC]},
        {"cpu_rsa_private_ops", counts->cpu[OG_RSA_PRIVATE]},
        {"cpu_rsa_public_ops", counts->cpu[OG_RSA_PUBLIC]},
        {"abandoned_jobs", counts->abandoned_jobs},
        {"device_aes_bytes", counts->aes_device},
        {"cpu_aes_bytes", counts->aes_cpu},
    };
    const size_t total_count = sizeof(totals) / sizeof(totals[0]);
    _Static_assert(sizeof(totals) / sizeof(totals[0]) + OG_CPU_REASONS + OG_CPU_REASONS ==
                       OG_NAMED_COUNTS,
                   "a name for each count");

    if (index < total_count)
        return totals[index];

    const enum og_cpu_reason reason = (index - total_count) % OG_CPU_REASONS;
    const bool is_aes = index - total_count >= OG_CPU_REASONS;
    struct og_named_count count = {.value = is_aes ? counts->aes_cpu_by_reason[reason]
                                                   : counts->cpu_by_reason[reason]};
    snprintf(count.name, sizeof(count.name), "cpu_%s%s", is_aes ? "aes_bytes_" : "",
             og_cpu_reason_name(reason));
    return count;
}
