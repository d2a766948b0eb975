#include "client/policy/thread_census.h"

#include "base/bounds.h"
#include "base/wait.h"

/* About as long as the service takes a silent client to be at work. */
#define PERIOD_NS (4 * OG_NS_PER_S)

void og_thread_census_add(struct og_thread_census *census, uint64_t *mark, uint64_t now_ns)
{
    const uint64_t period = now_ns / PERIOD_NS + 1;

    if (period > census->period)
        *census = (struct og_thread_census){
            .period = period,
            .in_last_period = period == census->period + 1 ? census->in_this_period : 0,
        };
    if (*mark != census->period) {
        *mark = census->period;
        census->in_this_period++;
    }
}

unsigned og_thread_census_count(const struct og_thread_census *census)
{
    return og_max(census->in_this_period, census->in_last_period);
}
