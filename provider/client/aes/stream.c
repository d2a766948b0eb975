#include "client/aes/stream.h"

#include <errno.h>
#include <stdlib.h>

#include "base/bounds.h"
#include "base/counter.h"
#include "base/wait.h"
#include "client/aes/keystream.h"
#include "client/aes/xor.h"
#include "client/host/lock.h"
#include "client/state.h"

enum {
    /* Far beyond what OpenSSL's random generator draws under one key and IV. */
    ALWAYS_THRESHOLD_BYTES = 1 << 20,
    /* A stream that ends here has lost a few percent to filling and wiping a buffer. */
    AUTO_THRESHOLD_BYTES = 32 << 20,
    /* Without a buffer: the CPU's work between two attempts to get one. */
    ATTEMPT_BYTES = 1 << 20,
    /* An update of this size does not fit the core's own caches. */
    COLD_UPDATE_BYTES = 2 << 20,
    /* Of a stretch, so that each is timed on a like scale whatever the caller's updates are. */
    TIMED_BYTES = 64 << 10,
    /* Prefetching is not under way at the start of a segment. */
    WARM_UP_BYTES = 16 << 10,
    /* By how many timings the buffer must trail the CPU to be given up. */
    MOST_LOSSES = 48,
    COST_SHIFT = 20,
};

struct og_stream {
    struct og_client *client;
    struct og_cpu_cipher cipher;
    struct og_keystream keystream; /* in use while its buffer is not NULL */
    struct og_stretch stretch;
    bool stretch_is_timed;
    unsigned process; /* og_generation of the one that last used it */

    uint64_t cpu_cost; /* ns per 2^COST_SHIFT bytes; 0 until measured */
    unsigned losses;

    /* Since the counters were last told. */
    uint64_t counted_to, device_bytes;
    enum og_cpu_reason reason; /* for the rest */
};

uint64_t og_stream_threshold(const struct og_client *client)
{
    static const uint64_t thresholds[] = {
        [OG_OFFLOAD_AUTO] = AUTO_THRESHOLD_BYTES,
        [OG_OFFLOAD_ALWAYS] = ALWAYS_THRESHOLD_BYTES,
        [OG_OFFLOAD_NEVER] = UINT64_MAX,
    };

    return thresholds[client->settings.offload];
}

struct og_stream *og_stream_new(struct og_client *client, const struct og_cpu_cipher *cipher,
                                uint64_t position)
{
    struct og_stream *stream = malloc(sizeof(*stream));

    if (stream == NULL)
        return NULL;
    *stream = (struct og_stream){.client = client,
                                 .cipher = *cipher,
                                 .process = og_generation(),
                                 .counted_to = position,
                                 .reason = OG_CPU_SMALL_LOAD};
    og_client_retain(client);
    return stream;
}

/* A forked child has neither the buffer's pages nor its connection. */
static void leave_ancestor(struct og_stream *stream, uint64_t position)
{
    free(stream->keystream.buffer);
    stream->keystream.buffer = NULL;
    stream->stretch = (struct og_stretch){0};
    stream->process = og_generation();
    stream->counted_to = position;
    stream->device_bytes = 0;
}

/* Returns how many bytes that covered. */
static uint64_t count(struct og_stream *stream, uint64_t position)
{
    uint64_t bytes = position - stream->counted_to;

    og_client_count_aes(stream->client, OG_CPU_NONE, stream->device_bytes);
    og_client_count_aes(stream->client, stream->reason, bytes - stream->device_bytes);
    stream->counted_to = position;
    stream->device_bytes = 0;
    return bytes;
}

/* The CPU then has the next stretch, so that a device that keeps failing is no obstacle. */
static void give_up_buffer(struct og_stream *stream, enum og_cpu_reason trouble, uint64_t position)
{
    struct og_keystream_buffer *buffer = stream->keystream.buffer;

    count(stream, position);
    /* First, so that a child forked meanwhile does not free it a second time. */
    stream->keystream.buffer = NULL;
    og_keystream_buffer_give_back(stream->client, buffer, trouble);
    stream->stretch = (struct og_stretch){NULL, position, position + ATTEMPT_BYTES};
    stream->reason = trouble;
    stream->losses = 0;
}

void og_stream_free(struct og_stream *stream, uint64_t position)
{
    int hosts_errno = errno;

    if (stream->process != og_generation())
        leave_ancestor(stream, position);
    if (stream->keystream.buffer != NULL)
        give_up_buffer(stream, OG_CPU_NONE, position);
    else
        count(stream, position);
    og_client_free(stream->client);
    free(stream);
    errno = hosts_errno;
}

/* `bytes` is the work since the last attempt. */
static struct og_readiness ask_if_loaded(struct og_stream *stream, uint64_t bytes,
                                         struct og_keystream_buffer **buffer)
{
    struct og_load_meter *load = &stream->client->activity.aes_load;
    struct og_readiness readiness = {OG_NOT_READY, OG_CPU_SMALL_LOAD};
    uint64_t now_ns = og_now_ns();

    og_lock();
    og_load_meter_add(load, bytes * stream->cpu_cost >> COST_SHIFT, now_ns);
    if (stream->cpu_cost != 0 && og_load_meter_is_sustained(load, now_ns))
        readiness = og_keystream_buffer_take(stream->client, now_ns, buffer);
    og_unlock();
    return readiness;
}

static struct og_readiness wait_for_buffer(struct og_client *client,
                                           struct og_keystream_buffer **buffer)
{
    uint64_t began_ns = og_now_ns();

    for (uint64_t now_ns = began_ns;; now_ns = og_now_ns()) {
        og_lock();
        struct og_readiness readiness = og_keystream_buffer_take(client, now_ns, buffer);
        og_unlock();
        if (readiness.state != OG_READY_SOON)
            return readiness;
        og_nap_before_next_look(now_ns - began_ns);
    }
}

static void try_for_buffer(struct og_stream *stream, uint64_t bytes, uint64_t position)
{
    bool waits = stream->client->settings.offload == OG_OFFLOAD_ALWAYS;
    struct og_keystream_buffer *buffer = NULL;
    struct og_readiness readiness =
        waits ? wait_for_buffer(stream->client, &buffer) : ask_if_loaded(stream, bytes, &buffer);

    stream->reason = readiness.state == OG_READY ? OG_CPU_QUICKER : readiness.reason;
    if (readiness.state == OG_READY)
        og_keystream_start(&stream->keystream, buffer, waits);
    else
        stream->stretch = (struct og_stretch){NULL, position, position + ATTEMPT_BYTES};
}

/* Work that takes keystream is load too, or the next stream would find the process idle. */
static void keep_load(struct og_stream *stream, uint64_t bytes)
{
    og_lock();
    og_load_meter_add(&stream->client->activity.aes_load, bytes * stream->cpu_cost >> COST_SHIFT,
                      og_now_ns());
    og_unlock();
}

__attribute__((noinline)) static void find_stretch(struct og_stream *stream, uint64_t position)
{
    int hosts_errno = errno;

    if (stream->keystream.buffer == NULL)
        try_for_buffer(stream, count(stream, position), position);
    else if (position - stream->counted_to >= ATTEMPT_BYTES)
        keep_load(stream, count(stream, position));
    if (stream->keystream.buffer != NULL) {
        enum og_cpu_reason trouble = stream->losses >= MOST_LOSSES
                                         ? OG_CPU_QUICKER
                                         : og_keystream_next(&stream->keystream, &stream->cipher,
                                                             position, &stream->stretch);
        if (trouble != OG_CPU_NONE)
            give_up_buffer(stream, trouble, position);
    }
    stream->stretch_is_timed = stream->client->settings.offload == OG_OFFLOAD_ALWAYS;
    errno = hosts_errno;
}

/* Returns how many of the bytes it did. */
static size_t do_piece(struct og_stream *stream, uint64_t position, uint8_t *output,
                       const uint8_t *input, size_t length, bool cold)
{
    const struct og_cpu_cipher *cipher = &stream->cipher;
    const struct og_stretch *stretch = &stream->stretch;

    if (stretch->keystream == NULL) {
        cipher->crypt(cipher->context, output, input, length);
        return length;
    }
    size_t done =
        og_xor(output, input, stretch->keystream + (position - stretch->start), length, cold);
    og_counter_after(cipher->counter, cipher->counter, (int64_t)done);
    stream->device_bytes += done;
    if (done < length) {
        int hosts_errno = errno;
        give_up_buffer(stream, OG_CPU_CHECK_FAILED, position + done);
        errno = hosts_errno;
    }
    return done;
}

/*
 * Where the buffer lies in DRAM, or OpenSSL's cipher is quick, the buffer may lose. Timings vote,
 * so that one that was preempted counts no more than another.
 */
static void weigh(struct og_stream *stream, bool from_buffer, uint64_t cost)
{
    if (from_buffer && cost > stream->cpu_cost)
        stream->losses++;
    else if (from_buffer)
        stream->losses -= stream->losses > 0;
    else if (stream->cpu_cost == 0 || cost < stream->cpu_cost / 2)
        stream->cpu_cost = cost;
    else
        stream->cpu_cost = (3 * stream->cpu_cost + og_min(cost, 2 * stream->cpu_cost)) / 4;
}

static size_t time_piece(struct og_stream *stream, uint64_t position, uint8_t *output,
                         const uint8_t *input, size_t length, bool cold)
{
    bool from_buffer = stream->stretch.keystream != NULL;
    uint64_t began_ns = og_now_ns();
    size_t done = do_piece(stream, position, output, input, og_min(length, TIMED_BYTES), cold);

    if (done >= OG_STREAM_SHORTEST_UPDATE / 2) {
        weigh(stream, from_buffer, ((og_now_ns() - began_ns) << COST_SHIFT) / done);
        stream->stretch_is_timed = true;
    }
    return done;
}

uint64_t og_stream_crypt(struct og_stream *stream, uint64_t position, uint8_t *output,
                         const uint8_t *input, size_t length)
{
    bool cold = length >= COLD_UPDATE_BYTES;

    if (stream->process != og_generation())
        leave_ancestor(stream, position);
    for (size_t done = 0; done < length;) {
        uint64_t at = position + done;
        while (at >= stream->stretch.end)
            find_stretch(stream, at);
        size_t piece = og_min(length - done, stream->stretch.end - at);
        bool warming =
            stream->stretch.keystream != NULL && at + piece < stream->stretch.start + WARM_UP_BYTES;
        done += stream->stretch_is_timed || warming
                    ? do_piece(stream, at, output + done, input + done, piece, cold)
                    : time_piece(stream, at, output + done, input + done, piece, cold);
    }
    return stream->stretch.keystream == NULL && stream->stretch_is_timed ? stream->stretch.end : 0;
}
