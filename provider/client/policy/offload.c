/* The course of one operation: the decision, the trip to the device, and the CPU's timing. */
#include <errno.h>

#include "client/async/pausing.h"
#include "client/host/lock.h"
#include "client/request/remote_key.h"
#include "client/state.h"

#define ROOM_PATIENCE_NS (2 * OG_NS_PER_S)

enum {
    /* Under `always`, for a service that has just exited or has just evicted the key. */
    MOST_ATTEMPTS = 3,
    /*
     * A route's shortcut is 0, or stride << 8 | reason while its work goes to the CPU. Then all but
     * one operation in `stride` are only counted, with no lock and no clock.
     *
     * A quiet stride is 0, or the same for both routes of a kind of work while the load is quiet.
     * Such a caller's caches are cold, and just asking whether it can pause would cost it 1%.
     */
    STRIDE_SHIFT = 8,
    /* A key that the device cannot serve never reaches `decide`, where other work is reported. */
    REPORT_STRIDE = 32,
};

static _Thread_local struct caller {
    uint32_t random; /* 0 until the thread's first operation */
    unsigned shard;
    uint64_t finished_ns; /* of its last operation, if that was timed */
    uint64_t gap_ns;
    uint64_t census_mark;
} this_caller;

struct attempt {
    struct og_rsa_key *key;
    enum og_operation operation;
    struct og_job job; /* `pauser` is NULL for a caller that blocks */
    struct og_device_operation sent;
    uint64_t first_tried_ns, now_ns;
    bool may_retry;
};

static struct caller *identify_caller(void)
{
    static _Atomic unsigned threads;
    struct caller *caller = &this_caller;

    if (caller->random == 0) {
        unsigned number = atomic_fetch_add(&threads, 1);
        caller->shard = number % OG_THREAD_SHARDS;
        caller->random = number * 2 + 1;
    }
    return caller;
}

/* At random, because a fixed period could keep step with the host's pattern of operations. */
static bool is_picked_for_timing(struct caller *caller, unsigned stride)
{
    caller->random *= 0x915f77f5;
    return ((caller->random >> 24) & (stride - 1)) == 0;
}

/* Every thread reads these, so a needless store would take the cache line from all of them. */
static void set_hint(_Atomic uint32_t *hint, uint32_t value)
{
    if (atomic_load_explicit(hint, memory_order_relaxed) != value)
        atomic_store_explicit(hint, value, memory_order_relaxed);
}

/* Whether the route and the service are for the device, whatever the key. Needs og_lock. */
static struct og_readiness check_route(struct og_client *client, unsigned index, uint64_t now_ns)
{
    struct og_route *route = &client->activity.routes[index];
    struct og_readiness readiness = {OG_NOT_READY, OG_CPU_SMALL_LOAD};

    if (client->settings.offload == OG_OFFLOAD_ALWAYS)
        return og_link_check(&client->link, &client->settings, &client->trust, now_ns);

    if (og_load_meter_is_sustained(&client->activity.load, now_ns)) {
        readiness = og_link_check(&client->link, &client->settings, &client->trust, now_ns);
        if (readiness.state == OG_READY && og_route_choose(route, now_ns) == OG_SIDE_CPU)
            readiness = (struct og_readiness){OG_NOT_READY, OG_CPU_QUICKER};
    }
    bool quiet = og_load_meter_is_quiet(&client->activity.load);
    unsigned stride = og_route_stride(route, quiet);
    set_hint(&client->quiet_strides[index / 2], quiet ? stride : 0);
    set_hint(&client->shortcuts[index],
             readiness.state == OG_READY || quiet ? 0 : stride << STRIDE_SHIFT | readiness.reason);
    return readiness;
}

/* Needs og_lock, and a key that is ready. */
static struct og_readiness take_slot(struct attempt *attempt)
{
    struct og_waker *waker = attempt->job.waker;
    enum og_sent sent = waker == NULL ? OG_SENT : og_waker_introduce(waker);

    if (sent != OG_SENT)
        return (struct og_readiness){
            attempt->now_ns < attempt->first_tried_ns + ROOM_PATIENCE_NS ? OG_READY_SOON
                                                                         : OG_NOT_READY,
            sent == OG_SENT_CLOSED ? OG_CPU_NO_SERVICE : OG_CPU_QUEUE_FULL,
        };
    if (!og_operation_open(&attempt->sent, attempt->key, attempt->operation,
                           waker == NULL ? NULL : &waker->item, attempt->now_ns))
        return (struct og_readiness){OG_NOT_READY, OG_CPU_QUEUE_FULL};
    og_thread_census_add(&attempt->key->client->activity.threads, &this_caller.census_mark,
                         attempt->now_ns);
    return (struct og_readiness){.state = OG_READY};
}

/* Never waits. A wait context gets a descriptor only once the device is about to work for it. */
static struct og_readiness open_operation(struct attempt *attempt)
{
    struct og_client *client = attempt->key->client;
    struct og_job *job = &attempt->job;

    if (job->pauser != NULL)
        og_job_find_waker(job, client);
    for (;;) {
        const bool lacks_waker = job->pauser != NULL && job->waker == NULL;

        og_lock();
        struct og_readiness readiness = check_route(client, attempt->sent.route, attempt->now_ns);
        if (readiness.state == OG_READY)
            readiness = og_rsa_key_check(attempt->key, attempt->operation, attempt->now_ns);
        if (readiness.state == OG_READY && !lacks_waker)
            readiness = take_slot(attempt);
        og_client_report(client, attempt->now_ns);
        og_unlock();
        if (readiness.state != OG_READY || !lacks_waker)
            return readiness;

        if (og_job_attach_waker(job, client, attempt->now_ns))
            continue;
        if (client->settings.offload != OG_OFFLOAD_ALWAYS)
            return (struct og_readiness){OG_NOT_READY, OG_CPU_NO_RESOURCES};
        job->pauser = NULL;
    }
}

static enum og_cpu_reason try_device(struct attempt *attempt, const uint8_t *input, uint8_t *output)
{
    const bool waits = attempt->key->client->settings.offload == OG_OFFLOAD_ALWAYS;
    struct og_readiness readiness;

    attempt->first_tried_ns = attempt->now_ns = og_now_ns();
    while ((readiness = open_operation(attempt)).state == OG_READY_SOON && waits) {
        og_nap_before_next_look(attempt->now_ns - attempt->first_tried_ns);
        attempt->now_ns = og_now_ns();
    }
    if (readiness.state != OG_READY) {
        attempt->may_retry = false;
        return readiness.reason;
    }
    attempt->may_retry = waits;
    if (attempt->job.pauser != NULL)
        return og_job_run(&attempt->job, &attempt->sent, input, output);
    og_operation_publish(&attempt->sent, input);
    og_operation_block(&attempt->sent);
    return og_operation_finish(&attempt->sent, output, og_now_ns());
}

/* Out of line, to keep the CPU's shortcut short. */
__attribute__((noinline)) static bool decide(struct og_rsa_key *key, const uint8_t *input,
                                             uint8_t *output, const struct og_pauser *pauser,
                                             unsigned shard, struct og_cpu_turn *turn)
{
    struct og_client *client = key->client;
    int hosts_errno = errno;
    struct attempt attempt = {
        .key = key,
        .operation = turn->operation,
        .job.pauser = pauser,
        .sent = {.route = turn->route, .shard = shard},
    };
    enum og_cpu_reason outcome;
    int attempts = 0;

    do
        outcome = try_device(&attempt, input, output);
    while (attempt.may_retry && ++attempts < MOST_ATTEMPTS &&
           (outcome == OG_CPU_NO_SERVICE || outcome == OG_CPU_KEY_LOADING));
    og_job_drop_unannounced_waker(&attempt.job);
    og_rsa_key_note_outcome(key, turn->operation, outcome);
    og_count_rsa(&client->counters, shard, turn->operation, outcome, 1);
    if (outcome != OG_CPU_NONE && client->settings.offload == OG_OFFLOAD_AUTO)
        turn->started_ns = og_now_ns();
    errno = hosts_errno;
    return outcome == OG_CPU_NONE;
}

__attribute__((noinline)) static void report(struct og_client *client)
{
    uint64_t now_ns = og_now_ns();

    og_lock();
    og_client_report(client, now_ns);
    og_unlock();
}

bool og_rsa_offload(struct og_rsa_key *key, enum og_operation operation, const uint8_t *input,
                    uint8_t *output, og_pauser_finder *find_pauser, struct og_cpu_turn *turn)
{
    struct og_client *client = key->client;
    struct caller *caller = identify_caller();

    og_generation();
    unsigned kind = operation * OG_SIZE_BUCKETS + key->size_bucket;
    uint32_t quiet_stride =
        atomic_load_explicit(&client->quiet_strides[kind], memory_order_relaxed);
    enum og_cpu_reason reason = OG_CPU_OFFLOAD_OFF;

    *turn = (struct og_cpu_turn){.operation = operation, .weight = 1};
    if (caller->finished_ns != 0) {
        caller->gap_ns = og_now_ns() - caller->finished_ns;
        caller->finished_ns = 0;
    }
    if (client->settings.offload != OG_OFFLOAD_NEVER)
        reason = og_rsa_key_obstacle(key, operation);
    if (reason == OG_CPU_NONE && quiet_stride != 0 && !is_picked_for_timing(caller, quiet_stride))
        reason = OG_CPU_SMALL_LOAD;

    if (reason == OG_CPU_NONE) {
        bool may_pause =
            find_pauser != NULL && client->counters.abandoned_jobs < OG_MOST_ABANDONED_JOBS;
        const struct og_pauser *pauser = may_pause ? find_pauser() : NULL;
        turn->route = kind * 2 + (pauser != NULL);

        uint32_t shortcut =
            atomic_load_explicit(&client->shortcuts[turn->route], memory_order_relaxed);
        uint32_t stride = shortcut == 0 ? 1 : shortcut >> STRIDE_SHIFT;
        turn->weight = quiet_stride != 0 ? quiet_stride : stride;
        if (quiet_stride != 0 || is_picked_for_timing(caller, stride))
            return decide(key, input, output, pauser, caller->shard, turn);
        reason = shortcut % (1 << STRIDE_SHIFT);
    }
    og_count_rsa(&client->counters, caller->shard, operation, reason, 1);
    if (og_rsa_key_obstacle(key, operation) != OG_CPU_NONE &&
        is_picked_for_timing(caller, REPORT_STRIDE))
        report(client);
    return false;
}

void og_rsa_cpu_finished(struct og_rsa_key *key, const struct og_cpu_turn *turn)
{
    if (turn->started_ns == 0)
        return;

    struct og_activity *activity = &key->client->activity;
    struct caller *caller = &this_caller;
    struct og_cpu_sample sample = {
        .started_ns = turn->started_ns,
        .finished_ns = og_now_ns(),
        .weight = turn->weight,
        .gap_ns = caller->gap_ns,
        .may_pause = turn->route % 2 != 0,
    };

    og_lock();
    og_thread_census_add(&activity->threads, &caller->census_mark, sample.finished_ns);
    og_route_add_cpu(&activity->routes[turn->route], &sample);
    og_load_meter_add(&activity->load, (sample.finished_ns - sample.started_ns) * sample.weight,
                      sample.finished_ns);
    og_unlock();
    caller->gap_ns = 0;
    caller->finished_ns = sample.finished_ns;
}
