#include "service/gateway/session.h"

#include "base/bounds.h"
#include "base/wait.h"
#include "protocol/socket.h"

#define IDLE_NS OG_NS_PER_S
/* A relay takes half of this to move to a new connection. */
#define OUTDATED_NS (60 * OG_NS_PER_S)

enum {
    FRAMES_PER_TURN = 16,
};

_Static_assert(OG_FRAME_MOST_BATCHES == 64, "a bit for each");
_Static_assert(sizeof(struct og_wire_key) - offsetof(struct og_wire_key, n) ==
                   sizeof(struct og_key_message) - offsetof(struct og_key_message, n),
               "the numbers are copied in one piece");

bool og_session_put_state(struct og_session *session)
{
    const struct og_service_notices *notices = &session->local.region->notices;
    const struct og_wire_state state = {
        .welcome = OG_WELCOME_ACCEPTED,
        .state = notices->state,
        .device_is_cpu = notices->device_is_cpu,
        .wants_new_connection = og_channel_is_outdated(&session->channel),
    };

    return og_channel_put(&session->channel, OG_FRAME_STATE, &state, sizeof(state));
}

/* This and each take_ function return false to be given the same frame again later. */
static bool refuse(struct og_session *session, const char *why)
{
    og_channel_fail(&session->channel, why);
    return true;
}

static bool take_ping(struct og_session *session, const struct og_frame *frame)
{
    struct og_wire_ping ping;

    og_wire_get(frame->payload, &ping, sizeof(ping));
    session->facts.round_trip_us = ping.round_trip_us;
    return og_session_put_state(session);
}

static bool is_loading(const struct og_session *session, uint32_t id)
{
    for (size_t i = 0; i < session->loading_count; i++)
        if (session->loading[i].name.id == id)
            return true;
    return false;
}

static bool take_key(struct og_session *session, const struct og_frame *frame, uint64_t now_ns)
{
    struct og_key_message message = {.is_private = true};
    struct og_wire_key_name name;
    const uint8_t *at = og_wire_get(frame->payload, &name, sizeof(name));

    if (session->loading_count == OG_FRAME_MOST_KEYS || is_loading(session, name.id))
        return refuse(session, "it sent keys without waiting for their answers");
    message.header = og_message_make(OG_MESSAGE_KEY_ADD, name.id, name.tag);
    at = og_wire_get(at, &message.e, sizeof(message.e));
    og_wire_get(at, (uint8_t *)&message + offsetof(struct og_key_message, n),
                frame->payload + frame->length - at);
    /* An evicted key comes again under the same tag. */
    session->local.region->keys[name.id] = 0;
    bool sent = og_local_end_send(&session->local, &message, sizeof(message));
    explicit_bzero(&message, sizeof(message));
    if (sent) {
        session->loading[session->loading_count++] = (struct og_session_key){
            name, og_quota_pace_key(session->quota, &session->keys_paced_ns, now_ns)};
        session->held_keys[name.id / 8] |= 1U << name.id % 8;
    }
    return sent;
}

/* At most one for each key, so that drops reach the scheduler no faster than keys do. */
static bool take_key_drop(struct og_session *session, const struct og_frame *frame)
{
    struct og_wire_key_name name;

    og_wire_get(frame->payload, &name, sizeof(name));
    if (is_loading(session, name.id) || (session->held_keys[name.id / 8] >> name.id % 8 & 1) == 0)
        return refuse(session, "it dropped a key that it does not hold");

    const struct og_message message = og_message_make(OG_MESSAGE_KEY_DROP, name.id, name.tag);
    if (!og_local_end_send(&session->local, &message, sizeof(message)))
        return false;
    session->held_keys[name.id / 8] &= ~(1U << name.id % 8);
    return true;
}

/* Charges the quota for the slots that this many more requests would touch for the first time. */
static bool charge_slots(struct og_session *session, size_t count)
{
    const size_t needed = session->local.slots_in_use + count;
    const size_t more = og_excess(needed, session->local.ever_used);

    if (more == 0)
        return true;
    if (needed > OG_QUOTA_ASSURED_SLOTS && session->quota->slots + more > OG_QUOTA_SLOTS)
        return false;
    session->quota->slots += more;
    return true;
}

static void give_slots_back(struct og_session *session)
{
    const size_t before = session->local.ever_used;

    og_local_end_trim(&session->local);
    session->quota->slots -= before - session->local.ever_used;
}

static bool turn_batch_away(struct og_session *session, const struct og_wire_batch *header)
{
    const struct og_wire_answer full = {OG_ANSWER_QUEUE_FULL, 0};
    uint8_t *at =
        og_channel_reserve(&session->channel, sizeof(*header) + header->count * sizeof(full));

    if (at == NULL)
        return false;
    at = og_wire_put(at, header, sizeof(*header));
    for (uint32_t i = 0; i < header->count; i++)
        at = og_wire_put(at, &full, sizeof(full));
    og_channel_commit(&session->channel, OG_FRAME_ANSWERS, at);
    return true;
}

static bool take_batch(struct og_session *session, const struct og_frame *frame, bool wake)
{
    struct og_local_end *local = &session->local;
    struct og_wire_batch header;
    const uint8_t *at = og_wire_get(frame->payload, &header, sizeof(header));
    struct og_session_batch *batch = &session->batches[header.number];
    uint16_t *link = &batch->first_slot;

    if ((session->open_batches >> header.number & 1) != 0 ||
        header.count + local->slots_in_use > OG_FRAME_MOST_OPERATIONS)
        return refuse(session, "it sent requests without waiting for their answers");
    if (!charge_slots(session, header.count))
        return turn_batch_away(session, &header);
    for (uint32_t i = 0; i < header.count; i++) {
        struct og_wire_request request;
        at = og_wire_get(at, &request, sizeof(request));
        *link = og_local_end_submit(local, &request, at, wake);
        link = &local->next[*link];
        at += request.length;
    }
    *link = OG_NO_SLOT;
    batch->count = header.count;
    batch->unanswered_slot = batch->first_slot;
    batch->payload_bytes = frame->length;
    session->open_batches |= UINT64_C(1) << header.number;
    og_local_end_publish(local);
    return true;
}

static bool take_frame(struct og_session *session, const struct og_frame *frame, uint64_t now_ns,
                       bool wake)
{
    switch (frame->type) {
    case OG_FRAME_PING:
        return take_ping(session, frame);
    case OG_FRAME_KEY:
        return take_key(session, frame, now_ns);
    case OG_FRAME_KEY_DROP:
        return take_key_drop(session, frame);
    case OG_FRAME_BATCH:
        return take_batch(session, frame, wake);
    default:
        return refuse(session, "it sent a frame that only an upstream may send");
    }
}

static bool take_frames(struct og_session *session, uint64_t now_ns, bool wake)
{
    struct og_frame frame;
    size_t taken = 0;

    session->is_held_up = false;
    while ((session->has_input = og_channel_peek(&session->channel, &frame)) &&
           taken < FRAMES_PER_TURN) {
        session->is_held_up = !take_frame(session, &frame, now_ns, wake);
        if (session->is_held_up)
            break;
        og_channel_consume(&session->channel, &frame);
        session->heard_ns = now_ns;
        if (frame.type == OG_FRAME_BATCH)
            session->batch_ns = now_ns;
        taken++;
    }
    return taken > 0;
}

static bool answer_keys(struct og_session *session, uint64_t now_ns)
{
    size_t before = session->loading_count;

    for (size_t i = before; i-- > 0;) {
        const struct og_session_key *key = &session->loading[i];
        uint32_t word = session->local.region->keys[key->name.id];
        const struct og_wire_key_state answer = {key->name, word & 0xff};
        if (now_ns >= key->due_ns && word >> 8 == key->name.tag &&
            og_channel_put(&session->channel, OG_FRAME_KEY_STATE, &answer, sizeof(answer)))
            session->loading[i] = session->loading[--session->loading_count];
    }
    return session->loading_count < before;
}

static bool is_done(const struct og_local_end *local, struct og_session_batch *batch)
{
    for (uint16_t *number = &batch->unanswered_slot; *number != OG_NO_SLOT;
         *number = local->next[*number]) {
        const struct og_slot *slot = &local->region->slots[*number];
        if (atomic_load_explicit(&slot->state, memory_order_acquire) != OG_SLOT_DONE)
            return false;
        /* For writing, since both are about to be wiped. */
        for (size_t offset = 0; offset < slot->request.length; offset += OG_CACHE_LINE) {
            __builtin_prefetch(slot->output + offset, 1);
            __builtin_prefetch(slot->input + offset, 1);
        }
    }
    return true;
}

static bool answer_batch(struct og_session *session, uint32_t number)
{
    struct og_session_batch *batch = &session->batches[number];
    const struct og_wire_batch header = {number, batch->count};
    uint64_t good = 0;

    if (!is_done(&session->local, batch))
        return false;
    uint8_t *at = og_channel_reserve(&session->channel, batch->payload_bytes);
    if (at == NULL)
        return false;
    at = og_wire_put(at, &header, sizeof(header));
    for (uint16_t slot_number = batch->first_slot; slot_number != OG_NO_SLOT;) {
        const struct og_slot *slot = &session->local.region->slots[slot_number];
        const bool is_good = slot->answer == OG_ANSWER_GOOD;
        const struct og_wire_answer answer = {slot->answer, is_good ? slot->request.length : 0};
        at = og_wire_put(og_wire_put(at, &answer, sizeof(answer)), slot->output, answer.length);
        good += is_good;
        slot_number = og_local_end_recycle(&session->local, slot_number);
    }
    og_channel_commit(&session->channel, OG_FRAME_ANSWERS, at);
    session->open_batches &= ~(UINT64_C(1) << number);
    atomic_fetch_add_explicit(&session->facts.operations, good, memory_order_relaxed);
    return true;
}

bool og_session_work(struct og_session *session, uint64_t now_ns, bool wake)
{
    bool worked = take_frames(session, now_ns, wake);

    og_local_end_ring_doorbell(&session->local);
    worked |= answer_keys(session, now_ns);
    for (uint64_t open = session->open_batches; open != 0; open &= open - 1)
        worked |= answer_batch(session, __builtin_ctzll(open));
    og_channel_flush(&session->channel);
    /* While slots are scarce, a relay keeps none between its bursts. */
    if (session->open_batches == 0 && session->quota->slots > OG_QUOTA_SLOTS / 2)
        give_slots_back(session);
    return worked;
}

void og_session_review(struct og_session *session, uint64_t now_ns, uint64_t silence_ns)
{
    struct og_channel *channel = &session->channel;

    if (session->outdated_ns == 0 && og_channel_is_outdated(channel))
        session->outdated_ns = now_ns;
    if (now_ns > session->heard_ns + silence_ns)
        og_channel_fail(channel, "it went silent");
    else if (time(NULL) > channel->peer_expiry)
        og_channel_fail(channel, "its certificate has expired");
    else if (session->outdated_ns != 0 && now_ns > session->outdated_ns + OUTDATED_NS)
        og_channel_fail(channel, "it did not connect again under the renewed certificates");
    else if (session->local.region->notices.state == OG_SERVICE_CLOSED)
        og_channel_fail(channel, "the scheduler hung up");
    else if (now_ns > session->batch_ns + IDLE_NS)
        give_slots_back(session);
}

void og_session_close(struct og_session *session)
{
    session->quota->slots -= session->local.ever_used;
    og_quota_leave(session->quota);
    og_local_end_close(&session->local);
    og_channel_close(&session->channel);
}
