/* The course of one operation: the decision, the trip to the device, and the CPU's timing. */
#include <errno.h>

#include "base/bounds.h"
#include "base/wait.h"
#include "client/async/pausing.h"
#include "client/request/blocking.h"
#include "client/state.h"

#define SHORTEST_NAP_NS (50 * OG_NS_PER_US)
#define LONGEST_NAP_NS (10 * OG_NS_PER_MS)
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
};

static _Thread_local struct caller {
    uint32_t random; /* 0 until the thread's first operation */
    unsigned lane;
    uint64_t finished_ns; /* of its last operation, if that was timed */
    uint64_t gap_ns;
} this_caller;

struct attempt {
    struct og_rsa_key *key;
    struct og_job job; /* `pauser` is NULL for a caller that blocks */
    struct og_pending pending;
    uint64_t first_tried_ns;
};

static struct caller *identify_caller(void)
{
    static _Atomic unsigned threads;
    struct caller *caller = &this_caller;

    if (caller->random == 0) {
        unsigned number = atomic_fetch_add(&threads, 1);
        caller->lane = number % OG_LANES;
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
static struct og_readiness open_request(struct attempt *attempt, uint64_t now_ns)
{
    struct og_waker *waker = attempt->job.waker;
    enum og_sent sent = waker == NULL ? OG_SENT : og_waker_introduce(waker);

    if (sent != OG_SENT)
        return (struct og_readiness){
            now_ns < attempt->first_tried_ns + ROOM_PATIENCE_NS ? OG_READY_SOON : OG_NOT_READY,
            sent == OG_SENT_CLOSED ? OG_CPU_NO_SERVICE : OG_CPU_QUEUE_FULL,
        };
    if (!og_pending_open(&attempt->pending, attempt->key, waker == NULL ? NULL : &waker->item))
        return (struct og_readiness){OG_NOT_READY, OG_CPU_QUEUE_FULL};
    return (struct og_readiness){.state = OG_READY};
}

/* Opens the request, unless the caller is a job that has no waker yet. */
static struct og_readiness check_and_open(struct attempt *attempt)
{
    struct og_client *client = attempt->key->client;
    uint64_t now_ns = attempt->pending.started_ns;

    og_lock();
    struct og_readiness readiness = check_route(client, attempt->pending.route, now_ns);
    if (readiness.state == OG_READY)
        readiness = og_key_check(attempt->key, attempt->pending.operation, now_ns);
    if (readiness.state == OG_READY && (attempt->job.pauser == NULL || attempt->job.waker != NULL))
        readiness = open_request(attempt, now_ns);
    og_client_report(client, now_ns);
    og_unlock();
    return readiness;
}

/* A wait context gets a descriptor only once the device is about to work for it. */
static struct og_readiness try_to_open(struct attempt *attempt)
{
    struct og_client *client = attempt->key->client;
    struct og_job *job = &attempt->job;

    if (job->pauser != NULL)
        og_job_find_waker(job, client, attempt->pending.started_ns);
    struct og_readiness readiness = check_and_open(attempt);
    if (readiness.state != OG_READY || job->pauser == NULL || job->waker != NULL)
        return readiness;

    if (!og_job_attach_waker(job, client, attempt->pending.started_ns)) {
        if (client->settings.offload != OG_OFFLOAD_ALWAYS)
            return (struct og_readiness){OG_NOT_READY, OG_CPU_NO_RESOURCES};
        job->pauser = NULL;
    }
    return check_and_open(attempt);
}

static struct og_readiness wait_to_open(struct attempt *attempt)
{
    attempt->first_tried_ns = attempt->pending.started_ns;
    for (;;) {
        struct og_readiness readiness = try_to_open(attempt);
        if (readiness.state != OG_READY_SOON ||
            attempt->key->client->settings.offload != OG_OFFLOAD_ALWAYS)
            return readiness;

        uint64_t waited_ns = attempt->pending.started_ns - attempt->first_tried_ns;
        og_nap(og_clamp(waited_ns / 8, SHORTEST_NAP_NS, LONGEST_NAP_NS));
        attempt->pending.started_ns = og_now_ns();
    }
}

static bool run_request(struct attempt *attempt, const uint8_t *input, uint8_t *output,
                        enum og_cpu_reason *reason)
{
    if (attempt->job.pauser != NULL)
        return og_job_run(&attempt->job, &attempt->pending, input, output, reason);
    og_pending_publish(&attempt->pending, input);
    og_block_until_settled(&attempt->pending);
    return og_pending_finish(&attempt->pending, output, reason, og_now_ns());
}

static bool use_device(struct attempt *attempt, const uint8_t *input, uint8_t *output,
                       enum og_cpu_reason *reason)
{
    for (int attempts = 1;; attempts++) {
        struct og_readiness readiness = wait_to_open(attempt);
        *reason = readiness.reason;
        if (readiness.state != OG_READY)
            return false;
        if (run_request(attempt, input, output, reason))
            return true;
        if (attempt->key->client->settings.offload != OG_OFFLOAD_ALWAYS ||
            attempts == MOST_ATTEMPTS ||
            (*reason != OG_CPU_NO_SERVICE && *reason != OG_CPU_KEY_LOADING))
            return false;
        attempt->pending.started_ns = og_now_ns();
    }
}

/* Out of line, to keep the CPU's shortcut short. */
__attribute__((noinline)) static bool decide(struct og_rsa_key *key, const uint8_t *input,
                                             uint8_t *output, const struct og_pauser *pauser,
                                             unsigned lane, struct og_cpu_turn *turn)
{
    struct og_client *client = key->client;
    int hosts_errno = errno;
    enum og_cpu_reason reason;
    struct attempt attempt = {
        .key = key,
        .job.pauser = pauser,
        .pending = {.operation = turn->operation,
                    .route = turn->route,
                    .lane = lane,
                    .started_ns = og_now_ns()},
    };

    bool answered = use_device(&attempt, input, output, &reason);
    og_job_drop_unannounced_waker(&attempt.job);
    if (!answered) {
        if (reason == OG_CPU_CHECK_FAILED)
            key->copies[turn->operation].obstacle = OG_CPU_KEY_REFUSED;
        og_counters_add(&client->counters, lane, turn->operation, reason);
        if (client->settings.offload == OG_OFFLOAD_AUTO)
            turn->started_ns = og_now_ns();
    }
    errno = hosts_errno;
    return answered;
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
        reason = atomic_load_explicit(&key->copies[operation].obstacle, memory_order_relaxed);
    if (reason == OG_CPU_REASONS && quiet_stride != 0 &&
        !is_picked_for_timing(caller, quiet_stride))
        reason = OG_CPU_SMALL_LOAD;

    if (reason == OG_CPU_REASONS) {
        bool may_pause = find_pauser != NULL && client->abandoned_jobs < OG_MOST_ABANDONED_JOBS;
        const struct og_pauser *pauser = may_pause ? find_pauser() : NULL;
        turn->route = kind * 2 + (pauser != NULL);

        uint32_t shortcut =
            atomic_load_explicit(&client->shortcuts[turn->route], memory_order_relaxed);
        uint32_t stride = shortcut == 0 ? 1 : shortcut >> STRIDE_SHIFT;
        turn->weight = quiet_stride != 0 ? quiet_stride : stride;
        if (quiet_stride != 0 || is_picked_for_timing(caller, stride))
            return decide(key, input, output, pauser, caller->lane, turn);
        reason = shortcut % (1 << STRIDE_SHIFT);
    }
    og_counters_add(&client->counters, caller->lane, operation, reason);
    return false;
}

void og_rsa_cpu_finished(struct og_rsa_key *key, const struct og_cpu_turn *turn)
{
    if (turn->started_ns == 0)
        return;

    struct og_activity *activity = &key->client->activity;
    struct caller *caller = &this_caller;
    struct og_cpu_sample sample = {turn->started_ns, og_now_ns(), turn->weight, caller->gap_ns};

    og_lock();
    og_route_add_cpu(&activity->routes[turn->route], &sample);
    og_load_meter_add(&activity->load, (sample.finished_ns - sample.started_ns) * sample.weight,
                      sample.finished_ns);
    og_unlock();
    caller->gap_ns = 0;
    caller->finished_ns = sample.finished_ns;
}
