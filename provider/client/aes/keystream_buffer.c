#include "client/aes/keystream_buffer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/bounds.h"
#include "base/wait.h"
#include "client/host/lock.h"
#include "client/host/shared_pages.h"
#include "client/state.h"

/* After trouble. A new buffer takes milliseconds, so even the first rest keeps that cost to a few
 * percent. */
#define SHORTEST_REST_NS (50 * OG_NS_PER_MS)
#define LONGEST_REST_NS (10 * OG_NS_PER_S)
/* Under `auto`, for refills in flight when a stream ends. A new buffer would cost about as much. */
#define RELEASE_PATIENCE_NS (3 * OG_NS_PER_MS)

enum {
    MOST_IDLE_BUFFERS = 4,
};

static void rest(struct og_buffer_pool *pool, enum og_cpu_reason reason, uint64_t now_ns)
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
static void destroy(struct og_buffer_pool *pool, struct og_keystream_buffer *buffer)
{
    og_remote_memory_drop(buffer->client, &buffer->memory);
    munmap(buffer->bytes, OG_KEYSTREAM_BUFFER_BYTES);
    pool->count--;
    free(buffer);
}

static void make_idle(struct og_buffer_pool *pool, struct og_keystream_buffer *buffer)
{
    buffer->next_idle = pool->idle;
    pool->idle = buffer;
    pool->idle_count++;
}

static struct og_keystream_buffer *take_idle(struct og_buffer_pool *pool)
{
    struct og_keystream_buffer *buffer = pool->idle;

    pool->idle = buffer->next_idle;
    pool->idle_count--;
    return buffer;
}

static enum og_sent create(struct og_client *client, uint64_t now_ns)
{
    struct og_buffer_pool *pool = &client->activity.keystream_buffers;
    struct og_keystream_buffer *buffer = calloc(1, sizeof(*buffer));
    int descriptor = -1;

    if (buffer == NULL ||
        (buffer->bytes = og_share_pages(OG_KEYSTREAM_BUFFER_BYTES, &descriptor)) == NULL) {
        free(buffer);
        return OG_SENT_NO_ROOM;
    }
    buffer->client = client;
    pool->count++;

    enum og_sent sent = og_remote_memory_send(client, &buffer->memory, descriptor,
                                              OG_KEYSTREAM_BUFFER_BYTES, now_ns);
    close(descriptor);
    if (sent == OG_SENT)
        make_idle(pool, buffer);
    else
        destroy(pool, buffer);
    return sent;
}

/* Leaves the buffer that it speaks of first among the idle ones. */
static struct og_readiness prepare(struct og_client *client, uint64_t now_ns)
{
    struct og_buffer_pool *pool = &client->activity.keystream_buffers;

    while (pool->idle != NULL) {
        struct og_readiness readiness = og_remote_memory_check(client, &pool->idle->memory, now_ns);
        if (readiness.state != OG_NOT_READY)
            return readiness;
        destroy(pool, take_idle(pool));
        if (readiness.reason != OG_CPU_NO_SERVICE) {
            rest(pool, readiness.reason, now_ns);
            return readiness;
        }
    }
    if (pool->count >= OG_MOST_KEYSTREAM_BUFFERS)
        return (struct og_readiness){OG_NOT_READY, OG_CPU_NO_RESOURCES};
    /* Sending is also how a service's death comes to light, and then the link dials again. */
    if (create(client, now_ns) != OG_SENT_NO_ROOM)
        return (struct og_readiness){OG_READY_SOON, OG_CPU_KEY_LOADING};
    rest(pool, OG_CPU_NO_RESOURCES, now_ns);
    return (struct og_readiness){OG_NOT_READY, OG_CPU_NO_RESOURCES};
}

struct og_readiness og_keystream_buffer_take(struct og_client *client, uint64_t now_ns,
                                             struct og_keystream_buffer **buffer)
{
    struct og_buffer_pool *pool = &client->activity.keystream_buffers;

    if (now_ns < pool->resting_until_ns)
        return (struct og_readiness){OG_NOT_READY, pool->rest_reason};
    struct og_readiness readiness = og_client_check_service(client, now_ns);
    if (readiness.state == OG_READY)
        readiness = prepare(client, now_ns);
    if (readiness.state != OG_READY)
        return readiness;
    *buffer = take_idle(pool);
    (*buffer)->generation++;
    return readiness;
}

static void wipe(struct og_keystream_buffer *buffer, size_t index)
{
    if (buffer->segments[index].was_filled)
        explicit_bzero(buffer->bytes + index * OG_SEGMENT_BYTES, OG_SEGMENT_BYTES);
    buffer->segments[index].was_filled = false;
}

/* Returns whether the service has released every segment. The others are wiped as they stand. */
static bool wipe_all(struct og_keystream_buffer *buffer, uint64_t patience_ns)
{
    bool released = true;

    for (size_t i = 0; i < OG_SEGMENTS; i++)
        if (og_segment_is_ours(&buffer->segments[i]))
            wipe(buffer, i);
    const uint64_t now_ns = og_now_ns();
    const uint64_t until_ns = now_ns + og_min(patience_ns, OG_NO_DEADLINE - now_ns);
    for (size_t i = 0; i < OG_SEGMENTS; i++) {
        struct og_segment *segment = &buffer->segments[i];
        if (released && !og_segment_is_ours(segment))
            og_call_wait(&segment->call, now_ns, until_ns);
        released = released && og_segment_is_ours(segment);
        wipe(buffer, i);
    }
    return released;
}

void og_keystream_buffer_give_back(struct og_client *client, struct og_keystream_buffer *buffer,
                                   enum og_cpu_reason trouble)
{
    struct og_buffer_pool *pool = &client->activity.keystream_buffers;
    bool waits = client->settings.offload == OG_OFFLOAD_ALWAYS;
    bool sound = trouble == OG_CPU_NONE || trouble == OG_CPU_QUICKER;
    uint64_t patience_ns = waits ? OG_NO_DEADLINE : RELEASE_PATIENCE_NS;
    bool reusable = wipe_all(buffer, sound ? patience_ns : 0) && sound;
    const uint64_t now_ns = og_now_ns();

    og_lock();
    for (size_t i = 0; i < OG_SEGMENTS; i++)
        if (buffer->segments[i].call.connection != NULL)
            og_call_close(&buffer->segments[i].call, now_ns);
    if (trouble != OG_CPU_NONE && trouble != OG_CPU_NO_SERVICE)
        rest(pool, trouble, now_ns);
    if (reusable && pool->idle_count < MOST_IDLE_BUFFERS)
        make_idle(pool, buffer);
    else
        destroy(pool, buffer);
    og_unlock();
}

void og_keystream_buffers_free_idle(struct og_client *client)
{
    struct og_buffer_pool *pool = &client->activity.keystream_buffers;

    while (pool->idle != NULL)
        destroy(pool, take_idle(pool));
}
