#include "tools/check/observation.h"

#include "tools/check/scratch.h"

void og_observe(const struct og_settings *settings, const struct og_running_process *family,
                struct og_observation *seen)
{
    struct og_status_client *rows =
        family != NULL ? og_scratch(OG_STATUS_MOST_CLIENTS * sizeof(*rows)) : NULL;

    *seen = (struct og_observation){.last_cpu_reason = OG_CPU_NONE};
    if (!og_ask_service(settings, &seen->answer, rows) ||
        !og_shares_pids_with(&seen->answer.status))
        return;
    for (const struct og_running_process *each = family; each != NULL; each = each->next) {
        for (const struct og_status_client *row = rows;
             row < rows + seen->answer.status.client_rows; row++) {
            if (row->pid != (uint64_t)each->pid)
                continue;
            seen->connections++;
            seen->private_ops += row->rsa_private_ops;
            seen->has_other_work |= row->rsa_public_ops > 0 || row->aes_bytes > 0;
            seen->cpu_ops += row->cpu_ops;
            if (row->last_cpu_reason < OG_CPU_REASONS)
                seen->last_cpu_reason = (enum og_cpu_reason)row->last_cpu_reason;
        }
    }
}
