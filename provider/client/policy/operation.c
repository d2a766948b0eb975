#include "client/policy/operation.h"

#include <string.h>

#include "client/host/lock.h"
#include "client/request/remote_key.h"
#include "client/state.h"

static struct og_thread_shard *shard_of(const struct og_device_operation *sent)
{
    return &sent->call.client->activity.shards[sent->shard];
}

bool og_operation_open(struct og_device_operation *sent, const struct og_rsa_key *key,
                       enum og_operation operation, const struct og_item *waker, uint64_t now_ns)
{
    struct og_call *call = &sent->call;
    bool always = key->client->settings.offload == OG_OFFLOAD_ALWAYS;

    if (!og_call_open(call, key->client, 1, always ? OG_PATIENCE_LONG : OG_PATIENCE_SHORT, now_ns))
        return false;
    og_call_ask_rsa(call, 0, operation, key->length, &key->copies[operation].item, waker);
    sent->in_flight = waker == NULL ? 0 : ++shard_of(sent)->in_flight;
    struct og_region *region = call->connection->region;
    sent->many_callers = region->notices.many_callers != 0;
    atomic_store_explicit(&region->threads_at_work,
                          og_thread_census_count(&key->client->activity.threads),
                          memory_order_relaxed);
    return true;
}

void og_operation_publish(struct og_device_operation *sent, const uint8_t *input)
{
    memcpy(og_call_input(&sent->call, 0), input, sent->call.length);
    og_call_publish(&sent->call, 1);
}

void og_operation_block(struct og_device_operation *sent)
{
    struct og_call *call = &sent->call;

    og_call_wait(call, call->predicted_ns != 0 ? call->started_ns + call->predicted_ns : 0,
                 OG_NO_DEADLINE);
}

static void tell_route(const struct og_device_operation *sent, bool good, uint64_t now_ns)
{
    struct og_activity *activity = &sent->call.client->activity;
    struct og_route *route = &activity->routes[sent->route];
    struct og_device_sample sample = {
        .started_ns = sent->call.started_ns,
        .finished_ns = now_ns,
        .predicted_ns = sent->call.predicted_ns,
        .many_callers = sent->many_callers,
        .failed = !good,
        .in_flight = sent->in_flight == 0 ? 1 : og_max(sent->in_flight, shard_of(sent)->in_flight),
    };

    og_route_add_device(route, &sample);
    og_load_meter_add(&activity->load, route->cpu_fastest_ns, now_ns);
}

static void close_call(struct og_device_operation *sent, uint64_t now_ns)
{
    if (sent->in_flight != 0)
        shard_of(sent)->in_flight--;
    og_call_close(&sent->call, now_ns);
}

enum og_cpu_reason og_operation_finish(struct og_device_operation *sent, uint8_t *output,
                                       uint64_t now_ns)
{
    uint8_t *answer = NULL;
    enum og_cpu_reason reason = og_call_result(&sent->call, 0, &answer);

    if (reason == OG_CPU_NONE)
        memcpy(output, answer, sent->call.length);
    og_call_wipe(&sent->call, 0);

    og_lock();
    if (sent->call.client->settings.offload == OG_OFFLOAD_AUTO)
        tell_route(sent, reason == OG_CPU_NONE, now_ns);
    close_call(sent, now_ns);
    og_unlock();
    return reason;
}

void og_operation_abandon(struct og_device_operation *sent)
{
    og_lock();
    close_call(sent, og_now_ns());
    og_unlock();
}
