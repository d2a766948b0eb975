#include "library/rsa/run.h"

#include <string.h>

#include "base/wait.h"
#include "client/host/lock.h"
#include "client/request/remote_key.h"

enum {
    DEVICE = OG_CPU_NONE,
    SETTLED,
    PREFETCH_DISTANCE = 2,
};

/* Takes no branch on the status, which is secret in decryption. */
static void settle(struct og_run *run, size_t index, ossl_gpu_status status)
{
    run->messages[index].status = status;
    run->routes[index] = SETTLED;
}

void og_run_begin(struct og_run *run, struct og_rsa_call *call, const struct og_scheme *scheme,
                  size_t first, size_t count)
{
    EVP_PKEY *pkeys[OG_RUN_MESSAGES] = {0};
    bool admitted = false;

    run->call = call;
    run->scheme = scheme;
    run->messages = call->messages + first;
    run->count = count;
    run->is_published = false;
    for (size_t i = 0; i < count; i++)
        pkeys[i] = run->messages[i].key != NULL ? run->messages[i].key : call->key;
    og_batch_keys_acquire(call->state, pkeys, count, run->keys);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || run->keys[i] != run->keys[i - 1])
            admitted = og_scheme_admits(&call->scheme, run->keys[i]);
        run->routes[i] = (uint8_t)call->refusal;
        if (!admitted)
            settle(run, i, OSSL_GPU_BAD_KEY);
    }
}

/* Needs og_lock. Routes each message by the first channel's view. False if that is not final. */
static bool choose_routes(struct og_run *run, uint64_t now_ns)
{
    struct og_client *client = run->call->state->channels[0];
    const enum og_operation operation = run->scheme->operation;
    const struct og_readiness service = og_client_check_service(client, now_ns);
    const struct og_rsa_key *ready_key = NULL;
    bool is_final = true;

    for (size_t i = 0; i < run->count; i++) {
        if (run->routes[i] != DEVICE || run->keys[i]->offload[0] == ready_key)
            continue;
        struct og_rsa_key *key = run->keys[i]->offload[0];
        struct og_readiness readiness = {OG_NOT_READY, og_rsa_key_obstacle(key, operation)};
        if (readiness.reason == OG_CPU_NONE)
            readiness =
                service.state == OG_READY ? og_rsa_key_check(key, operation, now_ns) : service;
        if (readiness.state == OG_READY_SOON && og_client_offload(client) == OG_OFFLOAD_ALWAYS)
            is_final = false;
        else if (readiness.state != OG_READY)
            run->routes[i] = (uint8_t)readiness.reason;
        else
            ready_key = key;
    }
    return is_final;
}

/* Needs og_lock. Sends the channel those keys that it lacks. */
static bool has_keys(const struct og_run *run, size_t channel, uint64_t now_ns)
{
    const enum og_operation operation = run->scheme->operation;
    bool has_all = true;

    for (size_t i = 0; i < run->slot_count; i++) {
        if (i > 0 && run->keys[run->owners[i]] == run->keys[run->owners[i - 1]])
            continue;
        struct og_rsa_key *key = run->keys[run->owners[i]]->offload[channel];
        /* The first channel has found it worth sending. */
        og_rsa_key_expect_use(key, operation);
        if (og_rsa_key_check(key, operation, now_ns).state != OG_READY)
            has_all = false;
    }
    return has_all;
}

/* Needs og_lock, which also guards the keys' ids: they are copied to `items`. */
static bool take_slots(struct og_run *run, struct og_item *items, uint64_t now_ns)
{
    for (size_t channel = 0; channel < OG_CHANNELS; channel++) {
        struct og_client *client = run->call->state->channels[channel];
        if (channel > 0 && (og_client_check_service(client, now_ns).state != OG_READY ||
                            !has_keys(run, channel, now_ns)))
            return false;
        if (!og_call_open(&run->sent, client, run->slot_count, OG_PATIENCE_LONG, now_ns))
            continue;
        for (size_t i = 0; i < run->slot_count; i++)
            items[i] = og_rsa_key_item(run->keys[run->owners[i]]->offload[channel],
                                       run->scheme->operation);
        return true;
    }
    return false;
}

static void fill_and_publish(struct og_run *run, const struct og_item *items)
{
    const struct og_scheme *scheme = run->scheme;
    size_t filled = 0;

    for (size_t i = 0; i < run->slot_count; i++) {
        const size_t index = run->owners[i];
        const struct og_batch_key *key = run->keys[index];
        uint8_t *input = og_call_input(&run->sent, filled);
        if (filled + PREFETCH_DISTANCE < run->slot_count)
            og_call_prefetch(&run->sent, filled + PREFETCH_DISTANCE, key->size, false);
        ossl_gpu_status status = og_scheme_encode(scheme, key, &run->messages[index], input);
        if (status != OSSL_GPU_OK) {
            settle(run, index, status);
            explicit_bzero(input, key->size);
            continue;
        }
        og_call_ask_rsa(&run->sent, filled, scheme->operation, key->size, &items[i], NULL);
        run->owners[filled++] = (uint8_t)index;
    }
    run->slot_count = filled;
    run->is_published = true;
    og_call_note_progress(&run->sent, og_now_ns());
    og_call_publish(&run->sent, filled);
}

static void compute_on_cpu(struct og_run *run, size_t index)
{
    const struct og_scheme *scheme = run->scheme;
    const struct og_batch_key *key = run->keys[index];
    uint8_t block[OG_LARGEST_BLOCK];
    ossl_gpu_status status = og_scheme_encode(scheme, key, &run->messages[index], block);

    if (status == OSSL_GPU_OK) {
        og_client_count_rsa(run->call->state->channels[0], index, scheme->operation,
                            run->routes[index], 1);
        status = og_scheme_compute(scheme, key, block);
    }
    if (status == OSSL_GPU_OK)
        status = og_scheme_decode(scheme, key, &run->messages[index], block);
    explicit_bzero(block, key->size);
    settle(run, index, status);
}

static void do_cpu_share(struct og_run *run)
{
    for (size_t i = 0; i < run->count; i++)
        if (run->routes[i] < DEVICE)
            compute_on_cpu(run, i);
}

enum og_placement og_run_offer(struct og_run *run)
{
    struct og_item items[OG_RUN_MESSAGES];
    enum og_placement placement = OG_RUN_MUST_WAIT;

    if (memchr(run->routes, DEVICE, run->count) == NULL)
        return OG_RUN_FOR_CPU;
    og_lock();
    const uint64_t now_ns = og_now_ns();
    if (choose_routes(run, now_ns)) {
        run->slot_count = 0;
        for (size_t i = 0; i < run->count; i++)
            if (run->routes[i] == DEVICE)
                run->owners[run->slot_count++] = (uint8_t)i;
        if (run->slot_count == 0)
            placement = OG_RUN_FOR_CPU;
        else if (take_slots(run, items, now_ns))
            placement = OG_RUN_PUBLISHED;
    }
    og_unlock();
    if (placement == OG_RUN_PUBLISHED) {
        fill_and_publish(run, items);
        do_cpu_share(run);
    }
    return placement;
}

static void collect(struct og_run *run)
{
    const struct og_scheme *scheme = run->scheme;
    size_t good = 0;

    for (size_t i = 0; i < run->slot_count; i++) {
        const size_t index = run->owners[i];
        const struct og_batch_key *key = run->keys[index];
        uint8_t *output = NULL;
        if (i + PREFETCH_DISTANCE < run->slot_count)
            og_call_prefetch(&run->sent, i + PREFETCH_DISTANCE, key->size, true);
        enum og_cpu_reason outcome = og_call_result(&run->sent, i, &output);
        run->routes[index] = (uint8_t)outcome;
        if (outcome == OG_CPU_NONE)
            settle(run, index, og_scheme_decode(scheme, key, &run->messages[index], output));
        good += outcome == OG_CPU_NONE;
        og_rsa_key_note_outcome(key->offload[0], scheme->operation, outcome);
        og_call_wipe(&run->sent, i);
    }
    const uint64_t now_ns = og_now_ns();
    og_lock();
    og_call_close(&run->sent, now_ns);
    og_unlock();
    og_client_count_rsa(run->call->state->channels[0], 0, scheme->operation, OG_CPU_NONE, good);
}

void og_run_end(struct og_run *run, enum og_cpu_reason reason)
{
    unsigned failed = 0;

    if (run->is_published)
        collect(run);
    for (size_t i = 0; i < run->count; i++)
        if (run->routes[i] == DEVICE)
            run->routes[i] = (uint8_t)reason;
    do_cpu_share(run);
    for (size_t i = 0; i < run->count; i++)
        failed |= run->messages[i].status;
    atomic_fetch_or(&run->call->failed, failed);
    og_batch_keys_release(run->keys, run->count);
}
