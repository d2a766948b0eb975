#include "service/relay/relay.h"

#include <stdlib.h>

#include "base/bounds.h"
#include "base/wait.h"

#define BUSY_REVIEW_NS (10 * OG_NS_PER_MS)
#define IDLE_REVIEW_NS (200 * OG_NS_PER_MS)

enum {
    CLASS_BYTES = OG_NUMBER_BYTES / OG_BACKEND_SIZE_CLASSES,
    /*
     * Beyond the first few, launches are spaced so that this many more are under way in a batch's
     * time. A frame's system calls then serve many operations, for a 64th more delay, and a long
     * network path cannot use up the batches.
     */
    UNSPACED_BATCHES = 8,
    SPACED_BATCHES = 32,
};

static struct og_relay *relay_of(struct og_backend *backend)
{
    return (struct og_relay *)backend;
}

static enum og_key_outcome load_key(struct og_backend *backend,
                                    const struct og_key_numbers *numbers,
                                    struct og_device_key **loaded)
{
    /* A core does a public operation sooner than a network carries it. */
    if (numbers->p == NULL)
        return OG_KEY_UNSUPPORTED;
    struct og_relay_key *key = og_relay_key_new(numbers);
    if (key == NULL)
        return OG_KEY_NO_MEMORY;

    enum og_key_outcome outcome = og_key_call_run(&relay_of(backend)->key_call, key, true);
    if (outcome == OG_KEY_LOADED)
        *loaded = &key->base;
    else
        og_relay_key_free(key);
    return outcome;
}

static void unload_key(struct og_backend *backend, struct og_device_key *loaded)
{
    struct og_relay_key *key = (struct og_relay_key *)loaded;

    og_key_call_run(&relay_of(backend)->key_call, key, false);
    og_relay_key_free(key);
}

static struct og_batch *acquire(struct og_backend *backend, enum og_batch_kind kind,
                                unsigned size_class, size_t waiting)
{
    struct og_relay *relay = relay_of(backend);
    const uint64_t now_ns = relay->now_ns = og_now_ns();
    const size_t stride = (size_class + 1) * CLASS_BYTES;
    struct og_upstream_link *link =
        kind == OG_BATCH_RSA_PRIVATE ? og_upstreams_choose(&relay->upstreams, now_ns) : NULL;
    size_t capacity =
        link != NULL ? og_upstream_link_room(link, stride) : OG_FRAME_MOST_PAYLOAD / stride;
    size_t taken = relay->batches_taken;
    struct og_relay_batch *batch = relay->batches;

    if (capacity == 0 || taken == OG_BACKEND_MAX_BATCHES ||
        (link != NULL && taken >= UNSPACED_BATCHES && waiting < capacity &&
         now_ns - relay->launched_ns < link->figures->batch_ns / SPACED_BATCHES))
        return NULL;
    while (batch->taken)
        batch++;
    batch->taken = true;
    relay->batches_taken++;
    batch->base = (struct og_batch){.capacity = capacity,
                                    .stride = stride,
                                    .keys = batch->keys,
                                    .input = batch->operands,
                                    .output = batch->operands,
                                    .verdicts = batch->verdicts};
    batch->link = link;
    batch->count = 0;
    batch->has_refusals = false;
    return &batch->base;
}

static void watch(struct og_relay *relay, struct og_upstream_link *link)
{
    og_channel_watch(&link->channel, relay->upstreams.epoll, link, true);
    if (link->channel.failure != NULL)
        relay->review_ns = 0;
}

static void launch(struct og_backend *backend, struct og_batch *base, size_t count)
{
    struct og_relay *relay = relay_of(backend);
    struct og_relay_batch *batch = (struct og_relay_batch *)base;

    batch->count = count;
    memset(batch->verdicts, OG_VERDICT_NONE, count);
    if (batch->link == NULL)
        return;
    og_upstream_link_send(batch->link, batch, relay->now_ns);
    watch(relay, batch->link);
    relay->launched_ns = relay->now_ns;
    relay->review_ns = og_min(relay->review_ns, relay->now_ns + BUSY_REVIEW_NS);
}

/* A failed check bars its key for good, but the fault may be one card's. */
static void overrule_refusals(const struct og_relay *relay, struct og_relay_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        if (batch->verdicts[i] == OG_VERDICT_CHECK_FAILED &&
            !og_upstreams_all_refuse(&relay->upstreams,
                                     (const struct og_relay_key *)batch->keys[i]))
            batch->verdicts[i] = OG_VERDICT_NONE;
}

/* No batch fails: a lost upstream is no reason to reopen the others. */
static enum og_batch_state poll_batch(struct og_backend *backend, struct og_batch *base)
{
    struct og_relay_batch *batch = (struct og_relay_batch *)base;

    if (batch->running)
        return OG_BATCH_RUNNING;
    if (batch->has_refusals)
        overrule_refusals(relay_of(backend), batch);
    return OG_BATCH_DONE;
}

static void release(struct og_backend *backend, struct og_batch *base)
{
    struct og_relay_batch *batch = (struct og_relay_batch *)base;

    explicit_bzero(batch->operands, batch->count * base->stride);
    /* In this order, so that the count never promises a batch that is still taken. */
    batch->taken = false;
    relay_of(backend)->batches_taken--;
}

static void leave_to_owner(struct og_backend *backend)
{
    (void)backend;
}

struct og_relay *og_relay_start(const struct og_service_options *options, struct og_tls *tls,
                                int epoll)
{
    static const struct og_backend_calls calls = {
        .load_key = load_key,
        .unload_key = unload_key,
        .acquire = acquire,
        .launch = launch,
        .poll = poll_batch,
        .release = release,
        .close = leave_to_owner,
    };
    struct og_relay *relay = calloc(1, sizeof(*relay));

    if (relay == NULL)
        return NULL;
    relay->backend = (struct og_backend){.calls = &calls, .name = "relay"};
    for (size_t i = 0, used = 0;
         i < options->upstream_count && used < sizeof(relay->backend.device); i++)
        used += snprintf(relay->backend.device + used, sizeof(relay->backend.device) - used, "%s%s",
                         i > 0 ? ", " : "", options->upstreams[i]);

    struct epoll_event interest = {.events = EPOLLIN, .data.ptr = &relay->key_call};
    bool started = og_key_call_init(&relay->key_call);
    if (og_upstreams_start(&relay->upstreams, options, tls, epoll) && started &&
        epoll_ctl(epoll, EPOLL_CTL_ADD, relay->key_call.event, &interest) == 0)
        return relay;
    og_relay_stop(relay);
    og_relay_free(relay);
    return NULL;
}

void og_relay_stop(struct og_relay *relay)
{
    if (relay == NULL)
        return;
    og_upstreams_stop(&relay->upstreams);
    og_key_call_close(&relay->key_call);
}

void og_relay_free(struct og_relay *relay)
{
    if (relay == NULL)
        return;
    og_key_call_free(&relay->key_call);
    free(relay);
}

static void exchange_with(struct og_relay *relay, struct og_upstream_link *link)
{
    og_upstream_link_exchange(link, &relay->keys, relay->now_ns);
    watch(relay, link);
}

static void exchange_with_all(struct og_relay *relay)
{
    for (size_t i = 0; i < relay->upstreams.link_count; i++)
        exchange_with(relay, relay->upstreams.links[i]);
}

static void judge_key_call(struct og_relay *relay)
{
    if (og_key_call_judge(&relay->key_call, &relay->keys, &relay->upstreams, relay->now_ns))
        exchange_with_all(relay);
}

static bool is_link(const struct og_relay *relay, const void *source)
{
    for (size_t i = 0; i < relay->upstreams.link_count; i++)
        if (relay->upstreams.links[i] == source)
            return true;
    return false;
}

bool og_relay_take_event(struct og_relay *relay, const struct epoll_event *event, uint64_t now_ns)
{
    relay->now_ns = now_ns;
    if (is_link(relay, event->data.ptr)) {
        struct og_upstream_link *link = event->data.ptr;
        link->channel.readable |= event->events != EPOLLOUT;
        exchange_with(relay, link);
    } else if (event->data.ptr == &relay->key_call) {
        og_key_call_take(&relay->key_call, &relay->keys, &relay->upstreams, now_ns);
        exchange_with_all(relay);
    } else {
        return false;
    }
    judge_key_call(relay);
    return true;
}

static void explain_absence(const struct og_relay *relay, char note[OG_NOTE_BYTES])
{
    const struct og_upstreams *upstreams = &relay->upstreams;
    const char *name = upstreams->names[0].text, *why = upstreams->names[0].why_unresolved;
    enum og_upstream_state state = OG_UPSTREAM_UNRESOLVED;

    if (upstreams->count > 0) {
        name = upstreams->each[0]->name->text;
        state = og_upstream_state(upstreams->each[0], &why);
    }
    bool has_reason = why != NULL && why[0] != '\0';
    snprintf(note, OG_NOTE_BYTES, "upstream %s %s%s%s", name, og_upstream_states[state].meaning,
             has_reason ? ": " : "", has_reason ? why : "");
}

static bool has_tried_all(const struct og_upstreams *upstreams)
{
    bool tried = true;

    for (size_t i = 0; i < upstreams->name_count; i++)
        tried &= upstreams->names[i].was_looked_up;
    for (size_t i = 0; i < upstreams->count; i++)
        tried &= upstreams->each[i]->trouble != OG_UPSTREAM_CONNECTING;
    return tried;
}

/* A stalled upstream still counts: its work goes to the CPU, and clients need not send keys anew.
 */
static bool update_state(struct og_relay *relay)
{
    bool ready = false, has_gpu = false;
    char note[OG_NOTE_BYTES] = "";

    for (size_t i = 0; i < relay->upstreams.link_count; i++) {
        const struct og_wire_state *said = &relay->upstreams.links[i]->said;
        ready |= said->state == OG_SERVICE_READY;
        has_gpu |= said->state == OG_SERVICE_READY && !said->device_is_cpu;
    }
    relay->has_started |= ready || has_tried_all(&relay->upstreams);
    enum og_service_state state = ready ? OG_SERVICE_READY : OG_SERVICE_NO_DEVICE;
    if (!relay->has_started) {
        state = OG_SERVICE_STARTING;
        snprintf(note, sizeof(note), "connecting to %s", relay->backend.device);
    } else if (!ready) {
        explain_absence(relay, note);
    } else if (!has_gpu) {
        snprintf(note, sizeof(note), "its device is a CPU");
    }

    bool changed = state != relay->state || strcmp(note, relay->note) != 0;
    relay->state = state;
    relay->backend.device_is_cpu = ready && !has_gpu;
    memcpy(relay->note, note, sizeof(note));
    return changed;
}

bool og_relay_review(struct og_relay *relay, uint64_t now_ns)
{
    struct og_upstreams *upstreams = &relay->upstreams;

    relay->now_ns = now_ns;
    /* First, so that an upstream is not blamed for a time in which this process did not run. */
    for (size_t i = 0; i < upstreams->link_count; i++)
        upstreams->links[i]->channel.readable = true;
    exchange_with_all(relay);
    judge_key_call(relay);
    for (size_t i = 0; i < upstreams->link_count; i++)
        og_upstream_link_review(upstreams->links[i], now_ns);
    bool soon = og_upstreams_review(upstreams, now_ns) || relay->key_call.loading != NULL;
    for (size_t i = 0; i < upstreams->link_count; i++)
        soon |= upstreams->links[i]->batches_out > 0;
    relay->review_ns = now_ns + (soon ? BUSY_REVIEW_NS : IDLE_REVIEW_NS);
    exchange_with_all(relay);
    return update_state(relay);
}

void og_relay_describe(const struct og_relay *relay, struct og_device_state *state)
{
    if (state->backend == NULL)
        return;
    state->state = relay->state;
    memcpy(state->note, relay->note, sizeof(state->note));
}
