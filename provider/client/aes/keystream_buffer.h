/*
 * Buffers that the device fills with keystream. Setting one up takes milliseconds, so a process
 * keeps a few wiped ones between streams. No call here may hold og_lock unless it says so.
 */
#ifndef OG_CLIENT_AES_KEYSTREAM_BUFFER_H
#define OG_CLIENT_AES_KEYSTREAM_BUFFER_H

#include "client/request/call.h"
#include "client/request/remote_memory.h"

enum {
    /*
     * Small enough to stay in the last-level cache, and deep enough to hide a round trip. With 8,
     * an H100 is often late, which costs a tenth. With 12, a host with a busy cache loses 5%.
     */
    OG_SEGMENTS = 10,
    OG_SEGMENT_BYTES = 512 << 10,
    OG_KEYSTREAM_BUFFER_BYTES = OG_SEGMENTS * OG_SEGMENT_BYTES,
    OG_MOST_KEYSTREAM_BUFFERS = 32, /* of one client */
};

struct og_segment {
    struct og_call call; /* open from a refill until the next */
    uint64_t start;      /* its position in the stream */
    bool was_filled;     /* or else it holds only zeros */
    bool was_late;
};

struct og_keystream_buffer {
    struct og_client *client;
    struct og_remote_memory memory;
    uint8_t *bytes;
    uint64_t generation; /* rises each time the buffer is taken */
    struct og_segment segments[OG_SEGMENTS];
    struct og_keystream_buffer *next_idle;
};

/* All zeros at first. */
struct og_buffer_pool {
    struct og_keystream_buffer *idle;
    unsigned count, idle_count;
    /* After trouble, no buffer is handed out for a while. */
    uint64_t resting_until_ns, rest_ns;
    enum og_cpu_reason rest_reason;
};

/* Needs og_lock, and never waits. Connects if need be. */
struct og_readiness og_keystream_buffer_take(struct og_client *client, uint64_t now_ns,
                                             struct og_keystream_buffer **buffer);
/* Wipes the buffer. `trouble` is why the stream gave it up, or OG_CPU_NONE if the stream ended. */
void og_keystream_buffer_give_back(struct og_client *client, struct og_keystream_buffer *buffer,
                                   enum og_cpu_reason trouble);

/* Needs og_lock. */
void og_keystream_buffers_free_idle(struct og_client *client);

/* Otherwise the device may yet write to it. */
static inline bool og_segment_is_ours(const struct og_segment *segment)
{
    return segment->call.connection == NULL || og_call_is_answered(&segment->call);
}

#endif
