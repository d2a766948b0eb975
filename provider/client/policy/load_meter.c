#include "client/policy/load_meter.h"

#include "base/bounds.h"
#include "base/wait.h"

/* The bucket drains at 3% of a core. Load is sustained from the mark until the bucket is empty. */
#define DRAIN_DIVISOR 32
/* About 100 RSA-2048 signatures, which no one-shot command makes. */
#define MARK_NS (36 * OG_NS_PER_MS)
#define CAPACITY_NS (64 * OG_NS_PER_MS)
/* A few operations are never a load, however long the key or however long they were preempted. */
#define LARGEST_STEP_NS (6 * OG_NS_PER_MS)

static void drain(struct og_load_meter *meter, uint64_t now_ns)
{
    uint64_t drained_ns = og_excess(now_ns, meter->updated_ns) / DRAIN_DIVISOR;

    meter->updated_ns += drained_ns * DRAIN_DIVISOR;
    meter->level_ns = og_excess(meter->level_ns, drained_ns);
    if (meter->level_ns == 0)
        meter->sustained = false;
}

void og_load_meter_add(struct og_load_meter *meter, uint64_t work_ns, uint64_t now_ns)
{
    drain(meter, now_ns);
    meter->level_ns = og_min(meter->level_ns + og_min(work_ns, LARGEST_STEP_NS), CAPACITY_NS);
    if (meter->level_ns >= MARK_NS)
        meter->sustained = true;
}

bool og_load_meter_is_sustained(struct og_load_meter *meter, uint64_t now_ns)
{
    drain(meter, now_ns);
    return meter->sustained;
}

bool og_load_meter_is_quiet(const struct og_load_meter *meter)
{
    return !meter->sustained && meter->level_ns < MARK_NS / 2;
}
