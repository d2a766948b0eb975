/* What the service has seen from a family of processes. */
#ifndef OG_TOOLS_CHECK_OBSERVATION_H
#define OG_TOOLS_CHECK_OBSERVATION_H

#include "tools/check/process.h"
#include "tools/status/ask.h"

struct og_observation {
    struct og_status_answer answer;
    unsigned connections;
    uint64_t private_ops, cpu_ops;
    bool has_other_work;                /* on the device */
    enum og_cpu_reason last_cpu_reason; /* or OG_CPU_NONE */
};

/* `family` may be NULL. */
void og_observe(const struct og_settings *settings, const struct og_running_process *family,
                struct og_observation *seen);

#endif
