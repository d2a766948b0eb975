#include "client/request/pending.h"

#include <string.h>

#include "base/bounds.h"
#include "base/wait.h"
#include "client/host/lock.h"
#include "client/state.h"

#define SHORTEST_DEADLINE_NS (50 * OG_NS_PER_MS)
#define ALWAYS_DEADLINE_NS (2 * OG_NS_PER_S)
#define CPU_DEVICE_DEADLINE_NS (30 * OG_NS_PER_S)
#define LONGEST_DEADLINE_NS (300 * OG_NS_PER_S)
#define LONGEST_CHECK_INTERVAL_NS (250 * OG_NS_PER_MS)

enum {
    DEADLINE_FACTOR = 4,
};

static uint64_t predicted_ns(const struct og_pending *pending)
{
    const struct og_service_notices *notices = &pending->connection->region->notices;

    return notices->predicted_us[pending->operation][pending->size_bucket] * OG_NS_PER_US;
}

/* Worked out anew at each check, because a burst deepens the queue after its first requests. */
static uint64_t deadline_ns(const struct og_pending *pending)
{
    uint64_t shortest_ns = SHORTEST_DEADLINE_NS;
    uint64_t expected_ns = og_max(pending->predicted_ns, predicted_ns(pending));

    if (pending->connection->region->notices.device_is_cpu)
        shortest_ns = CPU_DEVICE_DEADLINE_NS;
    else if (pending->client->settings.offload == OG_OFFLOAD_ALWAYS)
        shortest_ns = ALWAYS_DEADLINE_NS;
    return pending->started_ns +
           og_clamp(DEADLINE_FACTOR * expected_ns, shortest_ns, LONGEST_DEADLINE_NS);
}

bool og_pending_open(struct og_pending *pending, const struct og_rsa_key *key,
                     const struct og_item *waker)
{
    struct og_client *client = key->client;
    const struct og_item *copy = &key->copies[pending->operation].item;

    pending->connection = client->link.connection;
    pending->slot = og_connection_take_slot(pending->connection);
    if (pending->slot == NULL)
        return false;
    pending->connection->references++;
    pending->client = client;
    pending->generation = og_generation();
    pending->length = key->length;
    pending->size_bucket = key->size_bucket;
    pending->in_flight = waker == NULL ? 0 : ++client->activity.lanes[pending->lane].in_flight;
    pending->predicted_ns = predicted_ns(pending);
    pending->many_callers = pending->connection->region->notices.many_clients != 0;
    pending->check_ns = pending->started_ns + SHORTEST_DEADLINE_NS;
    pending->published = false;
    pending->given_up = false;
    pending->slot->request = (struct og_request){
        .operation = pending->operation,
        .length = key->length,
        .key_id = copy->id,
        .key_tag = copy->tag,
        .waker_id = waker == NULL ? 0 : waker->id,
        .waker_tag = waker == NULL ? 0 : waker->tag,
    };
    return true;
}

static void give_up(struct og_pending *pending, enum og_cpu_reason reason)
{
    pending->given_up = true;
    pending->why_given_up = reason;
}

void og_pending_publish(struct og_pending *pending, const uint8_t *input)
{
    memcpy(pending->slot->input, input, pending->length);
    og_lock();
    og_connection_publish(pending->connection, pending->slot);
    pending->published = true;
    if (!og_connection_is_open(pending->connection))
        give_up(pending, OG_CPU_NO_SERVICE);
    og_unlock();
}

bool og_pending_is_settled(struct og_pending *pending, uint64_t now_ns)
{
    if (pending->given_up || og_slot_is_done(pending->slot))
        return true;
    if (now_ns < pending->check_ns)
        return false;

    og_lock();
    uint64_t due_ns = deadline_ns(pending);
    if (!og_connection_is_alive(pending->connection, now_ns))
        give_up(pending, OG_CPU_NO_SERVICE);
    else if (now_ns >= due_ns)
        give_up(pending, OG_CPU_DEADLINE);
    og_unlock();

    uint64_t interval_ns = og_min(now_ns - pending->started_ns, LONGEST_CHECK_INTERVAL_NS);
    pending->check_ns = og_min(now_ns + interval_ns, due_ns);
    return pending->given_up;
}

static void tell_route(const struct og_pending *pending, bool good, uint64_t now_ns)
{
    struct og_activity *activity = &pending->client->activity;
    struct og_route *route = &activity->routes[pending->route];
    struct og_device_sample sample = {
        .started_ns = pending->started_ns,
        .finished_ns = now_ns,
        .predicted_ns = pending->predicted_ns,
        .many_callers = pending->many_callers,
        .failed = !good,
        .in_flight = pending->in_flight == 0
                         ? 1
                         : og_max(pending->in_flight, activity->lanes[pending->lane].in_flight),
    };

    if (pending->client->settings.offload != OG_OFFLOAD_AUTO)
        return;
    og_route_add_device(route, &sample);
    og_load_meter_add(&activity->load, route->cpu_fastest_ns, now_ns);
}

/* Needs og_lock. A slot that is `done` has been wiped. */
static void close_request(struct og_pending *pending, bool done, uint64_t now_ns)
{
    bool overdue = pending->given_up && pending->why_given_up == OG_CPU_DEADLINE;

    if (pending->in_flight != 0)
        pending->client->activity.lanes[pending->lane].in_flight--;
    if (done)
        og_connection_return_slot(pending->connection, pending->slot);
    else
        og_connection_orphan_slot(pending->connection, pending->slot, overdue, now_ns);
    og_connection_release(pending->connection);
}

bool og_pending_finish(struct og_pending *pending, uint8_t *output, enum og_cpu_reason *reason,
                       uint64_t now_ns)
{
    struct og_slot *slot = pending->slot;
    bool done = og_slot_is_done(slot);
    uint32_t answer = done ? slot->answer : 0;
    bool good = answer == OG_ANSWER_GOOD;

    if (good)
        memcpy(output, slot->output, pending->length);
    else
        *reason = done ? og_refusal_reason(answer) : pending->why_given_up;
    if (done)
        og_slot_wipe(slot, pending->length);

    og_lock();
    if (good) {
        pending->client->activity.device_operations[pending->operation]++;
        og_link_note_answer(&pending->client->link);
    }
    tell_route(pending, good, now_ns);
    close_request(pending, done, now_ns);
    og_unlock();
    return good;
}

void og_pending_abandon(struct og_pending *pending)
{
    bool done = !pending->published || og_slot_is_done(pending->slot);

    if (done)
        og_slot_wipe(pending->slot, pending->length);
    og_lock();
    close_request(pending, done, og_now_ns());
    og_unlock();
}
