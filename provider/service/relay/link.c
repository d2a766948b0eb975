#include "service/relay/link.h"

#include <stdlib.h>

#include "base/bounds.h"
#include "base/wait.h"

/* Pings are answered apart from the device, so they tell a slow batch from a lost upstream. */
#define BUSY_PING_NS (100 * OG_NS_PER_MS)
#define IDLE_PING_NS OG_NS_PER_S
/* Longer than Linux takes to send a lost packet again. */
#define STALL_NS (300 * OG_NS_PER_MS)
#define SILENCE_NS (3 * OG_NS_PER_S)
/* Errors come back sooner than results, so the least work under way would draw work to them. */
#define FAILING_NS OG_NS_PER_S
/* Beyond the upstream's own limits for a batch, after which it answers with errors. */
#define GPU_BATCH_NS (15 * OG_NS_PER_S)
#define CPU_BATCH_NS (330 * OG_NS_PER_S)

enum {
    SMOOTHING = 8,
};

struct og_upstream_link *og_upstream_link_open(struct og_channel *channel,
                                               struct og_link_figures *figures, uint64_t now_ns)
{
    struct og_upstream_link *link = calloc(1, sizeof(*link));

    if (link == NULL) {
        og_channel_close(channel);
        return NULL;
    }
    link->channel = *channel;
    link->figures = figures;
    link->retire_ns = OG_NO_DEADLINE;
    link->heard_ns = now_ns;
    return link;
}

static void give_batches_back(struct og_upstream_link *link)
{
    for (size_t i = 0; i < OG_FRAME_MOST_BATCHES; i++) {
        if (link->sent[i].batch != NULL)
            link->sent[i].batch->running = false;
        link->sent[i].batch = NULL;
    }
}

void og_upstream_link_close(struct og_upstream_link *link)
{
    give_batches_back(link);
    og_channel_close(&link->channel);
    free(link);
}

size_t og_upstream_link_room(struct og_upstream_link *link, size_t stride)
{
    const size_t in_frame = (OG_FRAME_MOST_PAYLOAD - sizeof(struct og_wire_batch)) /
                            (sizeof(struct og_wire_request) + stride);

    if (link->batches_out == OG_FRAME_MOST_BATCHES ||
        og_channel_reserve(&link->channel, OG_FRAME_MOST_PAYLOAD) == NULL)
        return 0;
    return og_min(in_frame, OG_FRAME_MOST_OPERATIONS - link->operations_out);
}

static const struct og_relay_key *key_at(const struct og_relay_batch *batch, size_t index)
{
    return (const struct og_relay_key *)batch->keys[index];
}

/* An operand without the zeros that pad it to the stride. */
static uint8_t *operand_at(struct og_relay_batch *batch, size_t index)
{
    return batch->operands + (index + 1) * batch->base.stride -
           key_at(batch, index)->request.length;
}

void og_upstream_link_send(struct og_upstream_link *link, struct og_relay_batch *batch,
                           uint64_t now_ns)
{
    struct og_wire_batch header = {.count = batch->count};
    uint8_t *at = og_channel_reserve(&link->channel, OG_FRAME_MOST_PAYLOAD);

    while (link->sent[header.number].count != 0)
        header.number++;
    at = og_wire_put(at, &header, sizeof(header));
    for (size_t i = 0; i < batch->count; i++) {
        const struct og_wire_request *request = &key_at(batch, i)->request;
        at = og_wire_put(at, request, sizeof(*request));
        at = og_wire_put(at, operand_at(batch, i), request->length);
    }
    og_channel_commit(&link->channel, OG_FRAME_BATCH, at);
    og_channel_flush(&link->channel);
    batch->running = true;
    link->sent[header.number] = (struct og_sent_batch){batch, header.count, now_ns};
    link->batches_out++;
    link->operations_out += batch->count;
    link->launched_ns = now_ns;
}

static void blend(uint64_t *average_ns, uint64_t sample_ns)
{
    /* One slow sample, such as a stopped process gives, is forgotten at the next usual one. */
    if (sample_ns < *average_ns / 4 || *average_ns == 0)
        *average_ns = sample_ns;
    else
        *average_ns += sample_ns / SMOOTHING - *average_ns / SMOOTHING;
}

static bool read_outputs(struct og_upstream_link *link, struct og_relay_batch *batch,
                         const uint8_t *at, uint64_t now_ns)
{
    for (size_t i = 0; i < batch->count; i++) {
        const struct og_wire_request *request = &key_at(batch, i)->request;
        struct og_wire_answer answer;

        at = og_wire_get(at, &answer, sizeof(answer));
        if (answer.length != (answer.answer == OG_ANSWER_GOOD ? request->length : 0))
            return false;
        at = og_wire_get(at, operand_at(batch, i), answer.length);
        if (answer.answer == OG_ANSWER_GOOD) {
            batch->verdicts[i] = OG_VERDICT_GOOD;
            link->figures->operations++;
            continue;
        }
        link->failing_until_ns = now_ns + FAILING_NS;
        if (answer.answer == OG_ANSWER_CHECK_FAILED) {
            batch->verdicts[i] = OG_VERDICT_CHECK_FAILED;
            batch->has_refusals = true;
            og_key_copies_note_refused(&link->copies, request->key_id);
        } else if (answer.answer == OG_ANSWER_KEY_ABSENT) {
            og_key_copies_note_absent(&link->copies, request->key_id);
        }
    }
    return true;
}

static bool take_answers(struct og_upstream_link *link, const struct og_frame *frame,
                         uint64_t now_ns)
{
    struct og_wire_batch header;
    const uint8_t *at = og_wire_get(frame->payload, &header, sizeof(header));
    struct og_sent_batch *sent = &link->sent[header.number];

    if (sent->count != header.count ||
        (sent->batch != NULL && !read_outputs(link, sent->batch, at, now_ns)))
        return false;
    if (sent->batch != NULL) {
        sent->batch->running = false;
        blend(&link->figures->batch_ns, og_excess(now_ns, sent->sent_ns));
    }
    link->batches_out--;
    link->operations_out -= sent->count;
    *sent = (struct og_sent_batch){0};
    return true;
}

/* False for a frame that answers nothing. */
static bool take_frame(struct og_upstream_link *link, const struct og_frame *frame, uint64_t now_ns)
{
    switch (frame->type) {
    case OG_FRAME_STATE:
        og_wire_get(frame->payload, &link->said, sizeof(link->said));
        if (link->ping_is_out)
            blend(&link->figures->round_trip_ns, og_excess(now_ns, link->pinged_ns));
        link->ping_is_out = false;
        return true;
    case OG_FRAME_KEY_STATE:
        return og_key_copies_take_answer(&link->copies, frame);
    case OG_FRAME_ANSWERS:
        return take_answers(link, frame, now_ns);
    default:
        return false;
    }
}

void og_upstream_link_exchange(struct og_upstream_link *link, const struct og_relay_keys *keys,
                               uint64_t now_ns)
{
    struct og_channel *channel = &link->channel;
    struct og_frame frame;

    /* An honest upstream never has more to say than this. */
    for (size_t left = OG_FRAME_MOST_BATCHES + OG_FRAME_MOST_KEYS + 2;
         og_channel_peek(channel, &frame); left--) {
        if (left == 0 || !take_frame(link, &frame, now_ns))
            og_channel_fail(channel, "it answered what it was not asked");
        og_channel_consume(channel, &frame);
        link->heard_ns = now_ns;
        link->stalled = false;
    }
    /* The first flush makes room, so that an update which stops early has an event to wait for. */
    og_channel_flush(channel);
    while (link->said.state == OG_SERVICE_READY && channel->failure == NULL) {
        link->has_had_all_keys |= og_key_copies_update(&link->copies, keys, channel);
        if (channel->out.end == 0)
            break;
        og_channel_flush(channel);
        if (channel->out.end > 0)
            break;
    }
}

static void ping_if_due(struct og_upstream_link *link, uint64_t now_ns)
{
    const struct og_wire_ping ping = {
        og_min(link->figures->round_trip_ns / OG_NS_PER_US, UINT32_MAX)};
    bool idle = link->batches_out + link->copies.unanswered == 0 &&
                link->launched_ns < link->pinged_ns && link->said.state == OG_SERVICE_READY;

    if (link->ping_is_out || now_ns < link->pinged_ns + (idle ? IDLE_PING_NS : BUSY_PING_NS))
        return;
    /* Without room, the answers to what fills the channel stand in for the ping's. */
    link->ping_is_out = og_channel_put(&link->channel, OG_FRAME_PING, &ping, sizeof(ping));
    if (link->ping_is_out)
        link->pinged_ns = now_ns;
    og_channel_flush(&link->channel);
}

static bool has_lost_a_batch(const struct og_upstream_link *link, uint64_t now_ns)
{
    uint64_t patience_ns = link->said.device_is_cpu ? CPU_BATCH_NS : GPU_BATCH_NS;

    for (size_t i = 0; i < OG_FRAME_MOST_BATCHES; i++)
        if (link->sent[i].count != 0 && now_ns > link->sent[i].sent_ns + patience_ns)
            return true;
    return false;
}

void og_upstream_link_review(struct og_upstream_link *link, uint64_t now_ns)
{
    ping_if_due(link, now_ns);
    bool awaits = link->ping_is_out || link->channel.out.end > 0;
    uint64_t silent_ns = awaits ? og_excess(now_ns, og_max(link->heard_ns, link->pinged_ns)) : 0;

    if (silent_ns > SILENCE_NS) {
        og_channel_fail(&link->channel, "it went silent");
    } else if (has_lost_a_batch(link, now_ns)) {
        og_channel_fail(&link->channel, "it did not answer a batch");
    } else if (time(NULL) > link->channel.peer_expiry) {
        og_channel_fail(&link->channel, "its certificate has expired");
    } else if (silent_ns > STALL_NS + 2 * link->figures->round_trip_ns &&
               !link->said.device_is_cpu) {
        /* Not so a device that is a CPU, whose own work may keep the answer to a ping waiting. */
        link->stalled = true;
        give_batches_back(link);
    }
}
