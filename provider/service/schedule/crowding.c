#include "service/schedule/crowding.h"

#include "base/wait.h"
#include "service/state.h"

/* A turn this long was not all ours: another thread had the core. */
#define PREEMPTION_NS OG_NS_PER_MS
#define WATCH_NS (30 * OG_NS_PER_MS)
#define RESTRAINT_NS (500 * OG_NS_PER_MS)
#define RECOUNT_NS (20 * OG_NS_PER_MS)
/* Longer than a client that prefers its CPU goes without trying the device. */
#define AT_WORK_NS (5 * OG_NS_PER_S)

enum {
    TOLERATED_LOSS = 6, /* one part in this many */
    CLIENTS_PER_CORE = 2,
};

bool og_crowding_allows_spinning(struct og_crowding *crowding, uint64_t now_ns)
{
    uint64_t turn_ns = crowding->turned_ns == 0 ? 0 : now_ns - crowding->turned_ns;

    crowding->turned_ns = now_ns;
    if (now_ns < crowding->restrained_until_ns)
        return false;
    crowding->watched_ns += turn_ns;
    if (turn_ns >= PREEMPTION_NS)
        crowding->lost_ns += turn_ns;
    if (crowding->watched_ns < WATCH_NS)
        return true;

    bool crowded = crowding->lost_ns * TOLERATED_LOSS > crowding->watched_ns;
    crowding->watched_ns = crowding->lost_ns = 0;
    if (crowded)
        crowding->restrained_until_ns = now_ns + RESTRAINT_NS;
    return !crowded;
}

void og_crowding_count_clients(struct og_service *service, size_t cores)
{
    const struct og_connection *connection =
        TAILQ_FIRST(&service->connections[OG_CONNECTION_SERVING]);
    size_t enough = CLIENTS_PER_CORE * cores;
    size_t at_work = 0;

    if (service->now_ns - service->crowding.counted_ns < RECOUNT_NS)
        return;
    for (; connection != NULL && at_work < enough; connection = TAILQ_NEXT(connection, in_stage))
        at_work += service->now_ns - connection->heard_ns < AT_WORK_NS;
    service->crowding.counted_ns = service->now_ns;
    service->crowding.many_clients = at_work >= enough;
}
