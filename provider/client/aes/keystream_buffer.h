/*
 * Rings that the device fills with keystream. Setting one up takes milliseconds, so a process keeps
 * a few wiped ones between streams. No call here may hold og_lock unless it says so.
 */
#ifndef OG_CLIENT_AES_KEYSTREAM_BUFFER_H
#define OG_CLIENT_AES_KEYSTREAM_BUFFER_H

#include "client/request/aes_request.h"
#include "client/transport/shared_memory.h"

enum {
    /* Small enough to stay in the last-level cache, and deep enough to hide a round trip. */
    OG_SEGMENTS = 8,
    OG_SEGMENT_BYTES = 512 << 10,
    OG_RING_BYTES = OG_SEGMENTS * OG_SEGMENT_BYTES,
    OG_MOST_RINGS = 32, /* of one client */
};

struct og_client;

struct og_segment {
    struct og_slot *slot; /* DONE unless the service owes it; then the segment is the device's */
    uint64_t start;       /* its position in the stream */
    uint64_t asked_ns;    /* 0 while the segment holds only zeros */
    bool was_late;
};

struct og_ring {
    struct og_connection *connection;
    struct og_sent_memory memory;
    uint8_t *bytes;
    uint64_t generation; /* rises each time the ring is taken */
    struct og_segment segments[OG_SEGMENTS];
    struct og_ring *next_idle;
};

/* All zeros at first. */
struct og_ring_pool {
    struct og_ring *idle;
    unsigned count, idle_count;
    /* After trouble, no ring is handed out for a while. */
    uint64_t resting_until_ns, rest_ns;
    enum og_cpu_reason rest_reason;
};

/* Needs og_lock, and never waits. Connects if need be. */
struct og_readiness og_ring_take(struct og_client *client, uint64_t now_ns, struct og_ring **ring);
/* Wipes the ring. `trouble` is why the stream gave it up, or OG_NO_REASON if the stream ended. */
void og_ring_give_back(struct og_client *client, struct og_ring *ring, enum og_cpu_reason trouble);

/* Needs og_lock. */
void og_ring_pool_empty(struct og_ring_pool *pool);

#endif
