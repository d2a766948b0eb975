#include "client/aes/keystream.h"

#include <string.h>

#include "base/bounds.h"
#include "base/counter.h"
#include "base/wait.h"
#include "client/host/lock.h"

enum {
    /* What the CPU computes before it looks for late keystream again. */
    LATE_PIECE_BYTES = 16 << 10,
    /* The first refill lies this far ahead, because the service may be asleep. */
    LEAD_BYTES = 2 * OG_SEGMENT_BYTES,
    GAP_STEP_BYTES = OG_SEGMENT_BYTES / 4,
    GAP_GRAIN_BYTES = 4096,
    WIDEST_GAP_BYTES = 8 * OG_SEGMENT_BYTES,
    MOST_MISSED = 64,
    SEGMENT_BLOCKS = OG_SEGMENT_BYTES / OG_BLOCK_BYTES,
};

void og_keystream_start(struct og_keystream *keystream, struct og_keystream_buffer *buffer,
                        bool waits)
{
    *keystream = (struct og_keystream){.buffer = buffer, .waits = waits, .random = og_now_ns()};
}

static struct og_segment *segment_at(const struct og_keystream *keystream, uint64_t turn)
{
    return &keystream->buffer->segments[turn % OG_SEGMENTS];
}

static struct og_aes_label label_of(const struct og_keystream *keystream,
                                    const struct og_segment *segment,
                                    const struct og_cpu_cipher *cipher, uint64_t position)
{
    struct og_aes_label label = {.generation = keystream->buffer->generation};

    og_counter_after(label.counter, cipher->counter, (int64_t)(segment->start - position));
    return label;
}

static bool may_refill(const struct og_keystream *keystream)
{
    return keystream->tail - keystream->head < OG_SEGMENTS &&
           og_segment_is_ours(segment_at(keystream, keystream->tail));
}

static enum og_cpu_reason reopen_call(struct og_keystream_buffer *buffer, struct og_call *call,
                                      uint64_t now_ns)
{
    enum og_cpu_reason trouble = OG_CPU_NONE;

    og_lock();
    if (call->connection != NULL)
        og_call_close(call, now_ns);
    if (!og_remote_memory_is_current(buffer->client, &buffer->memory))
        trouble = OG_CPU_NO_SERVICE;
    else if (!og_call_open(call, buffer->client, 1, OG_PATIENCE_LONG, now_ns))
        trouble = OG_CPU_QUEUE_FULL;
    og_unlock();
    return trouble;
}

static enum og_cpu_reason refill(struct og_keystream *keystream, const struct og_cpu_cipher *cipher,
                                 uint64_t position, uint64_t now_ns)
{
    struct og_keystream_buffer *buffer = keystream->buffer;
    struct og_segment *segment = segment_at(keystream, keystream->tail);
    enum og_cpu_reason trouble = reopen_call(buffer, &segment->call, now_ns);

    if (trouble != OG_CPU_NONE)
        return trouble;
    segment->start = og_max(keystream->frontier + keystream->gap,
                            position + (keystream->waits ? 0 : LEAD_BYTES));
    segment->was_filled = true;
    segment->was_late = false;
    keystream->frontier = segment->start + OG_SEGMENT_BYTES;

    struct og_aes_request request = {
        .label = label_of(keystream, segment, cipher, position),
        .length = OG_SEGMENT_BYTES,
        .destination = {buffer->memory.item.id, buffer->memory.item.tag,
                        keystream->tail++ % OG_SEGMENTS * OG_SEGMENT_BYTES},
    };
    memcpy(request.key, cipher->key, sizeof(request.key));
    og_call_ask_aes(&segment->call, 0, &request);
    explicit_bzero(request.key, sizeof(request.key));
    og_call_publish(&segment->call, 1);
    return OG_CPU_NONE;
}

/* The first block, the last and one at random. Only whether they all match affects the time. */
static bool passes_spot_check(struct og_keystream *keystream, const struct og_cpu_cipher *cipher,
                              const uint8_t *bytes, const struct og_aes_label *label)
{
    uint8_t counter[OG_BLOCK_BYTES];
    uint64_t difference = 0;

    const size_t blocks[] = {0, og_next_spot(&keystream->random) % SEGMENT_BLOCKS,
                             SEGMENT_BLOCKS - 1};
    memcpy(counter, cipher->counter, sizeof(counter));
    for (size_t i = 0; i < sizeof(blocks) / sizeof(blocks[0]); i++) {
        size_t offset = blocks[i] * OG_BLOCK_BYTES;
        uint64_t cancelled[2] = {1, 1};
        og_counter_after(cipher->counter, label->counter, (int64_t)offset);
        cipher->crypt(cipher->context, (uint8_t *)cancelled, bytes + offset, OG_BLOCK_BYTES);
        difference |= cancelled[0] | cancelled[1];
    }
    memcpy(cipher->counter, counter, sizeof(counter));
    return difference == 0;
}

/*
 * A stream that the device cannot keep fed would have every segment arrive just after the CPU had
 * done its work. Gaps between segments slow the demand down to the supply, so that both help.
 */
static void note_lateness(struct og_keystream *keystream, struct og_segment *segment)
{
    if (!segment->was_late)
        keystream->gap = og_min(keystream->gap + GAP_STEP_BYTES, WIDEST_GAP_BYTES);
    segment->was_late = true;
}

static void note_arrival(struct og_keystream *keystream, const struct og_segment *segment)
{
    uint64_t far_turn = keystream->head + OG_SEGMENTS / 2;

    keystream->missed = 0;
    if (segment->was_late || keystream->gap == 0)
        return;
    bool ample = far_turn < keystream->tail && og_segment_is_ours(segment_at(keystream, far_turn));
    uint64_t narrowed = keystream->gap - keystream->gap / (ample ? 4 : 32);
    keystream->gap = narrowed / GAP_GRAIN_BYTES * GAP_GRAIN_BYTES;
}

/* For a segment that the service owes. Returns OG_CPU_NONE while that is no cause to give up. */
static enum og_cpu_reason wait_for_segment(struct og_keystream *keystream,
                                           struct og_segment *segment, uint64_t now_ns)
{
    if (keystream->waits)
        og_call_wait(&segment->call, now_ns, OG_NO_DEADLINE);
    else
        og_call_poll(&segment->call, now_ns);
    return segment->call.given_up;
}

static enum og_cpu_reason open_head(struct og_keystream *keystream,
                                    const struct og_cpu_cipher *cipher, uint64_t position,
                                    struct og_stretch *stretch)
{
    struct og_segment *segment = segment_at(keystream, keystream->head);
    const struct og_aes_label label = label_of(keystream, segment, cipher, position);
    const uint8_t *bytes =
        keystream->buffer->bytes + keystream->head % OG_SEGMENTS * OG_SEGMENT_BYTES;
    enum og_cpu_reason reason = og_call_aes_result(&segment->call, 0, &label);

    if (reason != OG_CPU_NONE)
        return reason;
    if (!passes_spot_check(keystream, cipher, bytes, &label))
        return OG_CPU_CHECK_FAILED;
    note_arrival(keystream, segment);
    *stretch = (struct og_stretch){bytes, segment->start, segment->start + OG_SEGMENT_BYTES};
    return OG_CPU_NONE;
}

static void pass_segments(struct og_keystream *keystream, uint64_t position)
{
    for (; keystream->head != keystream->tail; keystream->head++) {
        const struct og_segment *segment = segment_at(keystream, keystream->head);
        if (position < segment->start + OG_SEGMENT_BYTES)
            break;
        keystream->missed += segment->was_late;
    }
}

enum og_cpu_reason og_keystream_next(struct og_keystream *keystream,
                                     const struct og_cpu_cipher *cipher, uint64_t position,
                                     struct og_stretch *stretch)
{
    uint64_t now_ns = og_now_ns();

    pass_segments(keystream, position);
    if (keystream->missed >= MOST_MISSED)
        return OG_CPU_QUICKER;
    while (may_refill(keystream)) {
        enum og_cpu_reason trouble = refill(keystream, cipher, position, now_ns);
        if (trouble != OG_CPU_NONE)
            return trouble;
    }

    /* With nothing ahead, this is the segment whose release the next refill waits for. */
    struct og_segment *segment = segment_at(keystream, keystream->head);
    if (keystream->head == keystream->tail) {
        *stretch = (struct og_stretch){NULL, position,
                                       position + (keystream->waits ? 0 : LATE_PIECE_BYTES)};
        return wait_for_segment(keystream, segment, now_ns);
    }
    if (position < segment->start) {
        *stretch = (struct og_stretch){NULL, position, segment->start};
        return OG_CPU_NONE;
    }
    if (!og_segment_is_ours(segment)) {
        enum og_cpu_reason reason = wait_for_segment(keystream, segment, now_ns);
        if (reason != OG_CPU_NONE)
            return reason;
    }
    if (og_segment_is_ours(segment))
        return open_head(keystream, cipher, position, stretch);
    note_lateness(keystream, segment);
    *stretch = (struct og_stretch){NULL, position, position + LATE_PIECE_BYTES};
    return OG_CPU_NONE;
}
