#include "client/aes/keystream_buffer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/bounds.h"
#include "base/wait.h"
#include "client/host/lock.h"
#include "client/state.h"
#include "client/transport/shared_memory.h"

#define SHORTEST_REST_NS (50 * OG_NS_PER_MS)
#define LONGEST_REST_NS (10 * OG_NS_PER_S)
/* Under `auto`, for refills in flight when a stream ends. A new ring would cost about as much. */
#define RELEASE_PATIENCE_NS (3 * OG_NS_PER_MS)

enum {
    MOST_IDLE_RINGS = 4,
};

static void rest(struct og_ring_pool *pool, enum og_cpu_reason reason, uint64_t now_ns)
{
    if (now_ns < pool->resting_until_ns)
        return;
    if (now_ns > pool->resting_until_ns + LONGEST_REST_NS)
        pool->rest_ns = 0;
    pool->rest_ns = og_clamp(pool->rest_ns * 2, SHORTEST_REST_NS, LONGEST_REST_NS);
    pool->resting_until_ns = now_ns + pool->rest_ns;
    pool->rest_reason = reason;
}

/* Needs og_lock. What the device still writes lands in pages that no client has. */
static void destroy(struct og_ring_pool *pool, struct og_ring *ring)
{
    og_connection_drop(ring->connection, OG_ITEM_MEMORY, &ring->memory.item);
    og_connection_release(ring->connection);
    munmap(ring->bytes, OG_RING_BYTES);
    pool->count--;
    free(ring);
}

static void make_idle(struct og_ring_pool *pool, struct og_ring *ring)
{
    ring->next_idle = pool->idle;
    pool->idle = ring;
    pool->idle_count++;
}

static struct og_ring *take_idle(struct og_ring_pool *pool)
{
    struct og_ring *ring = pool->idle;

    pool->idle = ring->next_idle;
    pool->idle_count--;
    return ring;
}

static bool create(struct og_ring_pool *pool, struct og_connection *connection, uint64_t now_ns)
{
    struct og_ring *ring = calloc(1, sizeof(*ring));
    int descriptor = -1;

    if (ring == NULL || (ring->bytes = og_share_pages(OG_RING_BYTES, &descriptor)) == NULL) {
        free(ring);
        return false;
    }
    ring->connection = connection;
    connection->references++;
    pool->count++;

    bool sent =
        og_memory_send(connection, descriptor, OG_RING_BYTES, &ring->memory, now_ns) == OG_SENT;
    close(descriptor);
    if (sent)
        make_idle(pool, ring);
    else
        destroy(pool, ring);
    return sent;
}

static void leave_slots(struct og_ring *ring, bool overdue)
{
    for (size_t i = 0; i < OG_SEGMENTS; i++) {
        if (ring->segments[i].slot != NULL)
            og_aes_leave_slot(ring->connection, ring->segments[i].slot, overdue);
        ring->segments[i] = (struct og_segment){0};
    }
}

static bool take_slots(struct og_ring *ring)
{
    for (size_t i = 0; i < OG_SEGMENTS; i++) {
        struct og_slot *slot = og_connection_take_slot(ring->connection);
        if (slot == NULL) {
            leave_slots(ring, false);
            return false;
        }
        atomic_store_explicit(&slot->state, OG_SLOT_DONE, memory_order_relaxed);
        ring->segments[i].slot = slot;
    }
    return true;
}

/* Leaves the ring that it speaks of first among the idle ones. */
static struct og_readiness prepare(struct og_ring_pool *pool, struct og_link *link, uint64_t now_ns)
{
    struct og_connection *connection = link->connection;

    while (pool->idle != NULL) {
        struct og_readiness readiness = og_memory_check(link, &pool->idle->memory, now_ns);
        if (readiness.state != OG_NOT_READY)
            return readiness;
        destroy(pool, take_idle(pool));
        if (readiness.reason != OG_CPU_NO_SERVICE) {
            rest(pool, readiness.reason, now_ns);
            return readiness;
        }
    }
    if (pool->count >= OG_MOST_RINGS)
        return (struct og_readiness){OG_NOT_READY, OG_CPU_NO_RESOURCES};
    /* Sending is also how a service's death comes to light, and then the link dials again. */
    if (create(pool, connection, now_ns) || !og_connection_is_open(connection))
        return (struct og_readiness){OG_READY_SOON, OG_CPU_KEY_LOADING};
    rest(pool, OG_CPU_NO_RESOURCES, now_ns);
    return (struct og_readiness){OG_NOT_READY, OG_CPU_NO_RESOURCES};
}

struct og_readiness og_ring_take(struct og_client *client, uint64_t now_ns, struct og_ring **ring)
{
    struct og_ring_pool *pool = &client->activity.rings;

    if (now_ns < pool->resting_until_ns)
        return (struct og_readiness){OG_NOT_READY, pool->rest_reason};
    struct og_readiness readiness = og_aes_check_link(client, now_ns);
    if (readiness.state == OG_READY)
        readiness = prepare(pool, &client->link, now_ns);
    if (readiness.state != OG_READY)
        return readiness;
    if (!take_slots(pool->idle))
        return (struct og_readiness){OG_NOT_READY, OG_CPU_QUEUE_FULL};
    *ring = take_idle(pool);
    (*ring)->generation++;
    return readiness;
}

static void wipe(struct og_ring *ring, size_t index)
{
    if (ring->segments[index].asked_ns != 0)
        explicit_bzero(ring->bytes + index * OG_SEGMENT_BYTES, OG_SEGMENT_BYTES);
    ring->segments[index].asked_ns = 0;
}

/* Returns whether the service has released every segment. The others are wiped as they stand. */
static bool wipe_all(struct og_ring *ring, uint64_t patience_ns)
{
    bool released = true;

    for (size_t i = 0; i < OG_SEGMENTS; i++)
        if (og_slot_is_done(ring->segments[i].slot))
            wipe(ring, i);
    uint64_t deadline_ns = og_now_ns() + patience_ns;
    for (size_t i = 0; i < OG_SEGMENTS; i++) {
        released = released && og_aes_await(ring->connection, ring->segments[i].slot,
                                            deadline_ns) == OG_NO_REASON;
        wipe(ring, i);
    }
    return released;
}

void og_ring_give_back(struct og_client *client, struct og_ring *ring, enum og_cpu_reason trouble)
{
    struct og_ring_pool *pool = &client->activity.rings;
    bool waits = client->settings.offload == OG_OFFLOAD_ALWAYS;
    bool sound = trouble == OG_NO_REASON || trouble == OG_CPU_QUICKER;
    uint64_t patience_ns =
        waits ? og_aes_patience_ns(ring->connection, OG_RING_BYTES) : RELEASE_PATIENCE_NS;
    bool reusable = wipe_all(ring, sound ? patience_ns : 0) && sound;

    og_lock();
    leave_slots(ring, trouble == OG_CPU_DEADLINE || (waits && sound));
    if (sound && ring->connection == client->link.connection)
        og_link_note_answer(&client->link);
    if (trouble != OG_NO_REASON && trouble != OG_CPU_NO_SERVICE)
        rest(pool, trouble, og_now_ns());
    if (reusable && pool->idle_count < MOST_IDLE_RINGS)
        make_idle(pool, ring);
    else
        destroy(pool, ring);
    og_unlock();
}

void og_ring_pool_empty(struct og_ring_pool *pool)
{
    while (pool->idle != NULL)
        destroy(pool, take_idle(pool));
}
