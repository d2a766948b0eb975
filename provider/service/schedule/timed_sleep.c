#include "service/schedule/timed_sleep.h"

#include "base/wait.h"
#include "service/state.h"

#define SHORTEST_SLEEP_NS (30 * OG_NS_PER_US)
#define MARGIN_NS (15 * OG_NS_PER_US)
/* Beyond this the thread was waiting for a core, which no margin mends. */
#define LONGEST_OVERSLEEP_NS (200 * OG_NS_PER_US)

enum {
    /* Batches in a row that had the device to themselves, before the next is expected to. */
    LONE_STREAK = 8,
    MOST_WATCHED = 16,
    /* The forecast may be too long by one part in this many. */
    FORECAST_ERROR = 16,
    /* The estimate settles where about one sleep in nine runs over it. */
    RISE_DIVISOR = 4,
    FALL_DIVISOR = 32,
};

uint64_t og_timed_sleep_begin(struct og_service *service)
{
    const struct og_scheduler *scheduler = &service->scheduler;

    if (service->forecast.lone_streak < LONE_STREAK || scheduler->running_count != 1 ||
        scheduler->busy_count != 1 || service->queue.budget.used + service->aes.tasks.used > 0 ||
        service->sharing.ping_seen_out_ns != 0 || service->watched.count > MOST_WATCHED)
        return 0;
    const struct og_flight *flight = scheduler->running[0];
    uint64_t lone_ns = service->forecast.classes[flight->queue_class].lone_ns;
    uint64_t due_ns = flight->launched_ns + lone_ns - lone_ns / FORECAST_ERROR;
    uint64_t lead_ns = service->timed_sleep.oversleep_ns + MARGIN_NS;

    if (due_ns < service->now_ns + SHORTEST_SLEEP_NS + lead_ns) {
        /* Or one bad spell could rule out every later sleep, and so never be measured again. */
        if (service->now_ns - flight->launched_ns < MARGIN_NS)
            service->timed_sleep.oversleep_ns -= service->timed_sleep.oversleep_ns / 1024;
        return 0;
    }
    if (og_watch_list_ask_for_doorbells(&service->watched, false))
        return due_ns - lead_ns;
    og_watch_list_decline_doorbells(&service->watched);
    return 0;
}

void og_timed_sleep_end(struct og_service *service, uint64_t asked_ns, uint64_t woke_ns)
{
    uint64_t *estimate_ns = &service->timed_sleep.oversleep_ns;

    og_watch_list_decline_doorbells(&service->watched);
    if (woke_ns < asked_ns)
        return;
    uint64_t over_ns =
        woke_ns - asked_ns < LONGEST_OVERSLEEP_NS ? woke_ns - asked_ns : LONGEST_OVERSLEEP_NS;
    if (over_ns > *estimate_ns)
        *estimate_ns += (over_ns - *estimate_ns) / RISE_DIVISOR;
    else
        *estimate_ns -= (*estimate_ns - over_ns) / FALL_DIVISOR;
}
