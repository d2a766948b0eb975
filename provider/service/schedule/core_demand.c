#include "service/schedule/core_demand.h"

#include "base/bounds.h"
#include "base/wait.h"
#include "service/peers/peer_connection.h"

/* A turn this long was not all ours: another thread had the core. */
#define PREEMPTION_NS OG_NS_PER_MS
#define WATCH_NS (30 * OG_NS_PER_MS)
#define NO_SPINNING_NS (500 * OG_NS_PER_MS)
#define RECOUNT_NS (20 * OG_NS_PER_MS)
/* Longer than a client that prefers its CPU goes without trying the device. */
#define AT_WORK_NS (5 * OG_NS_PER_S)

enum {
    TOLERATED_LOSS = 6, /* one part in this many */
    CALLERS_PER_CORE = 2,
};

bool og_core_demand_allows_spinning(struct og_core_demand *core_demand, uint64_t now_ns)
{
    uint64_t turn_ns = core_demand->last_turn_ns == 0 ? 0 : now_ns - core_demand->last_turn_ns;

    core_demand->last_turn_ns = now_ns;
    if (now_ns < core_demand->no_spinning_until_ns)
        return false;
    /*
     * The kernel may leave the spinner a core to itself and make two callers share one. No turn is
     * long then, yet nginx with a worker per core loses a third of its rate.
     */
    if (core_demand->is_relay && core_demand->caller_for_each_core)
        return false;
    core_demand->watched_ns += turn_ns;
    if (turn_ns >= PREEMPTION_NS)
        core_demand->lost_ns += turn_ns;
    if (core_demand->watched_ns < WATCH_NS)
        return true;

    bool in_demand = core_demand->lost_ns * TOLERATED_LOSS > core_demand->watched_ns;
    core_demand->watched_ns = core_demand->lost_ns = 0;
    if (in_demand)
        core_demand->no_spinning_until_ns = now_ns + NO_SPINNING_NS;
    return !in_demand;
}

void og_core_demand_count_callers(struct og_core_demand *core_demand,
                                  const struct og_peer_connection_list *serving, size_t cores,
                                  uint64_t now_ns)
{
    const struct og_peer_connection *connection = TAILQ_FIRST(serving);
    size_t enough = CALLERS_PER_CORE * cores;
    size_t at_work = 0;

    if (now_ns - core_demand->counted_ns < RECOUNT_NS)
        return;
    for (; connection != NULL && at_work < enough; connection = TAILQ_NEXT(connection, in_stage))
        if (!connection->is_relay && now_ns - connection->heard_ns < AT_WORK_NS)
            at_work += og_clamp(connection->region->threads_at_work, 1, enough);
    core_demand->counted_ns = now_ns;
    core_demand->caller_for_each_core = at_work >= cores;
    core_demand->many_callers = at_work >= enough;
}
