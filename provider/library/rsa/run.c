#include "library/rsa/run.h"

#include <limits.h>
#include <string.h>

#include "base/wait.h"
#include "client/host/lock.h"
#include "client/request/aes_request.h"
#include "client/request/remote_key.h"

enum {
    DEVICE = OG_NO_REASON,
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
    run->connection = NULL;
    run->slot_count = run->answered = 0;
    for (size_t i = 0; i < count; i++)
        pkeys[i] = run->messages[i].key != NULL ? run->messages[i].key : call->key;
    og_batch_keys_acquire(call->engine, pkeys, count, run->keys);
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
    struct og_client *client = run->call->engine->channels[0];
    const enum og_operation operation = run->scheme->operation;
    const struct og_readiness link = og_aes_check_link(client, now_ns);
    const struct og_rsa_key *ready_key = NULL;
    bool is_final = true;

    for (size_t i = 0; i < run->count; i++) {
        if (run->routes[i] != DEVICE || run->keys[i]->offload[0] == ready_key)
            continue;
        struct og_rsa_key *key = run->keys[i]->offload[0];
        struct og_readiness readiness = {OG_NOT_READY, key->copies[operation].obstacle};
        /* Waiting for a key can cost the link its connection. */
        if (readiness.reason == OG_NO_REASON && link.state == OG_READY)
            readiness = client->link.connection != NULL
                            ? og_key_check(key, operation, now_ns)
                            : (struct og_readiness){OG_NOT_READY, OG_CPU_DEADLINE};
        else if (readiness.reason == OG_NO_REASON)
            readiness = link;
        if (readiness.state == OG_READY_SOON && client->settings.offload == OG_OFFLOAD_ALWAYS)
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
    const struct og_link *link = &run->call->engine->channels[channel]->link;
    bool has_all = true;

    for (size_t i = 0; i < run->slot_count && link->connection != NULL; i++) {
        if (i > 0 && run->keys[run->owners[i]] == run->keys[run->owners[i - 1]])
            continue;
        struct og_rsa_key *key = run->keys[run->owners[i]]->offload[channel];
        /* The first channel has found it worth sending. */
        key->copies[operation].uses = UINT_MAX;
        if (og_key_check(key, operation, now_ns).state != OG_READY)
            has_all = false;
    }
    return has_all;
}

/* Needs og_lock, which also guards the keys' ids: they are copied to `items`. */
static bool take_slots(struct og_run *run, struct og_item *items, uint64_t now_ns)
{
    for (size_t channel = 0; channel < OG_CHANNELS; channel++) {
        struct og_client *client = run->call->engine->channels[channel];
        if (channel > 0 && og_aes_check_link(client, now_ns).state != OG_READY)
            return false;
        if (channel > 0 && !has_keys(run, channel, now_ns))
            return false;
        struct og_connection *connection = client->link.connection;
        if (connection == NULL || !og_connection_take_run(connection, run->slots, run->slot_count))
            continue;
        for (size_t i = 0; i < run->slot_count; i++) {
            const struct og_rsa_key *key = run->keys[run->owners[i]]->offload[channel];
            items[i] = key->copies[run->scheme->operation].item;
        }
        connection->references++;
        run->connection = connection;
        return true;
    }
    return false;
}

static struct og_slot *slot_of(const struct og_run *run, size_t position)
{
    return &run->connection->region->slots[run->slots[position]];
}

/* Another core touched the slot last. */
static void prefetch(const struct og_slot *slot, size_t length, bool with_output)
{
    __builtin_prefetch(slot, 1);
    for (size_t offset = 0; offset < length; offset += OG_CACHE_LINE) {
        __builtin_prefetch(slot->input + offset, 1);
        if (with_output)
            __builtin_prefetch(slot->output + offset, 1);
    }
}

static void fill_and_publish(struct og_run *run, const struct og_item *items)
{
    const struct og_scheme *scheme = run->scheme;
    struct og_slot *unused[OG_RUN_MESSAGES];
    size_t filled = 0, unused_count = 0;

    for (size_t i = 0; i < run->slot_count; i++) {
        const size_t index = run->owners[i];
        const struct og_batch_key *key = run->keys[index];
        struct og_slot *slot = slot_of(run, i);
        if (i + PREFETCH_DISTANCE < run->slot_count)
            prefetch(slot_of(run, i + PREFETCH_DISTANCE), key->size, false);
        ossl_gpu_status status = og_scheme_encode(scheme, key, &run->messages[index], slot->input);
        if (status != OSSL_GPU_OK) {
            settle(run, index, status);
            og_slot_wipe(slot, key->size);
            unused[unused_count++] = slot;
            continue;
        }
        slot->request = (struct og_request){
            .operation = scheme->operation,
            .length = key->size,
            .key_id = items[i].id,
            .key_tag = items[i].tag,
        };
        atomic_store_explicit(&slot->state, OG_SLOT_PENDING, memory_order_relaxed);
        run->slots[filled] = run->slots[i];
        run->owners[filled++] = (uint8_t)index;
    }
    run->slot_count = filled;
    og_lock();
    for (size_t i = 0; i < unused_count; i++)
        og_connection_return_slot(run->connection, unused[i]);
    og_connection_publish_run(run->connection, run->slots, filled);
    og_unlock();
    run->published_ns = og_now_ns();
}

static void compute_on_cpu(struct og_run *run, size_t index)
{
    const struct og_scheme *scheme = run->scheme;
    const struct og_batch_key *key = run->keys[index];
    uint8_t block[OG_LARGEST_BLOCK];
    ossl_gpu_status status = og_scheme_encode(scheme, key, &run->messages[index], block);

    if (status == OSSL_GPU_OK) {
        og_counters_add(&run->call->engine->channels[0]->counters, index % OG_LANES,
                        scheme->operation, run->routes[index]);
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

struct og_slot *og_run_unanswered(struct og_run *run)
{
    while (run->answered < run->slot_count && og_slot_is_done(slot_of(run, run->answered)))
        run->answered++;
    return run->answered < run->slot_count ? slot_of(run, run->answered) : NULL;
}

/* For a slot that is DONE. True if its answer was good. */
static bool read_answer(struct og_run *run, size_t index, struct og_slot *slot)
{
    const struct og_scheme *scheme = run->scheme;
    const struct og_batch_key *key = run->keys[index];
    const uint32_t answer = slot->answer;

    if (answer == OG_ANSWER_GOOD)
        settle(run, index, og_scheme_decode(scheme, key, &run->messages[index], slot->output));
    else
        run->routes[index] = (uint8_t)og_refusal_reason(answer);
    if (answer == OG_ANSWER_CHECK_FAILED)
        key->offload[0]->copies[scheme->operation].obstacle = OG_CPU_KEY_REFUSED;
    og_slot_wipe(slot, key->size);
    return answer == OG_ANSWER_GOOD;
}

static void collect(struct og_run *run, enum og_cpu_reason reason)
{
    struct og_client *const *channels = run->call->engine->channels;
    bool done[OG_RUN_MESSAGES];
    size_t good = 0;

    for (size_t i = 0; i < run->slot_count; i++) {
        if (i + PREFETCH_DISTANCE < run->slot_count)
            prefetch(slot_of(run, i + PREFETCH_DISTANCE), run->keys[run->owners[i]]->size, true);
        done[i] = og_slot_is_done(slot_of(run, i));
        if (done[i])
            good += read_answer(run, run->owners[i], slot_of(run, i));
    }
    const uint64_t now_ns = og_now_ns();
    og_lock();
    for (size_t i = 0; i < run->slot_count; i++) {
        if (done[i])
            og_connection_return_slot(run->connection, slot_of(run, i));
        else
            og_connection_orphan_slot(run->connection, slot_of(run, i), reason == OG_CPU_DEADLINE,
                                      now_ns);
    }
    channels[0]->activity.device_operations[run->scheme->operation] += good;
    for (size_t i = 0; good > 0 && i < OG_CHANNELS; i++)
        if (channels[i]->link.connection == run->connection)
            og_link_note_answer(&channels[i]->link);
    og_connection_release(run->connection);
    og_unlock();
}

void og_run_end(struct og_run *run, enum og_cpu_reason reason)
{
    unsigned failed = 0;

    if (run->connection != NULL)
        collect(run, reason);
    for (size_t i = 0; i < run->count; i++)
        if (run->routes[i] == DEVICE)
            run->routes[i] = (uint8_t)reason;
    do_cpu_share(run);
    for (size_t i = 0; i < run->count; i++)
        failed |= run->messages[i].status;
    atomic_fetch_or(&run->call->failed, failed);
    og_batch_keys_release(run->keys, run->count);
}
