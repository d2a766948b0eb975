#include "client/policy/pace.h"

#include "base/bounds.h"
#include "base/wait.h"

/* Well beyond a preemption, after which the waiting operations come all at once. */
#define SHORTEST_SPAN_NS (64 * OG_NS_PER_MS)

enum {
    /* With this many random arrivals, about one steady span in a hundred looks like a surge. */
    SPAN_SAMPLES = 64,
    SURGE_PERCENT_OF_USUAL_INTERVAL = 75,
    SMOOTHING = 8,
};

void og_pace_begin_span(struct og_pace *pace, uint64_t now_ns)
{
    *pace = (struct og_pace){.opened_ns = now_ns, .usual_interval_ns = pace->usual_interval_ns};
}

uint64_t og_pace_add(struct og_pace *pace, unsigned weight, uint64_t now_ns)
{
    const uint64_t span_ns = og_excess(now_ns, pace->opened_ns);

    pace->operations += weight;
    if (++pace->samples < SPAN_SAMPLES || span_ns < SHORTEST_SPAN_NS)
        return 0;

    const uint64_t interval_ns = span_ns / pace->operations;
    const uint64_t usual_ns = pace->usual_interval_ns != 0 ? pace->usual_interval_ns : interval_ns;
    pace->usual_interval_ns = (usual_ns * (SMOOTHING - 1) + interval_ns) / SMOOTHING;
    og_pace_begin_span(pace, now_ns);
    return interval_ns * 100 < usual_ns * SURGE_PERCENT_OF_USUAL_INTERVAL ? interval_ns : 0;
}
