#include "client/request/aes_request.h"

#include <string.h>

#include "base/bounds.h"
#include "base/wait.h"
#include "client/host/lock.h"
#include "client/state.h"

#define GPU_PATIENCE_NS (2 * OG_NS_PER_S)
#define CPU_DEVICE_PATIENCE_NS (30 * OG_NS_PER_S)
#define HOPE_INTERVAL_NS (10 * OG_NS_PER_MS)
#define SPIN_BEFORE_NS (200 * OG_NS_PER_US) /* covers the kernel's timer slack and the wake-up */
#define SPIN_AFTER_NS (50 * OG_NS_PER_US)   /* about what it costs to sleep and be woken */
#define SHORTEST_NAP_NS (50 * OG_NS_PER_US)
#define LONGEST_NAP_NS (10 * OG_NS_PER_MS)

enum {
    /* The slowest rates that count as progress: 250 and 2 MB/s. */
    GPU_NS_PER_BYTE = 4,
    CPU_DEVICE_NS_PER_BYTE = 500,
};

struct og_readiness og_aes_check_link(struct og_client *client, uint64_t now_ns)
{
    if (client->link.welcomed)
        og_connection_is_alive(client->link.connection, now_ns);
    return og_link_check(&client->link, &client->settings, &client->trust, now_ns);
}

void og_aes_publish(struct og_connection *connection, struct og_slot *slot,
                    const struct og_aes_request *request)
{
    slot->request = (struct og_request){.operation = OG_AES_256_CTR};
    memcpy(slot->input, request, sizeof(*request));
    atomic_store_explicit(&slot->state, OG_SLOT_PENDING, memory_order_relaxed);
    og_connection_publish(connection, slot);
}

uint64_t og_aes_patience_ns(const struct og_connection *connection, uint64_t bytes)
{
    return connection->region->notices.device_is_cpu
               ? CPU_DEVICE_PATIENCE_NS + bytes * CPU_DEVICE_NS_PER_BYTE
               : GPU_PATIENCE_NS + bytes * GPU_NS_PER_BYTE;
}

enum og_cpu_reason og_aes_check_hope(struct og_connection *connection, uint64_t deadline_ns,
                                     uint64_t now_ns)
{
    og_lock();
    bool alive = connection->region->notices.state != OG_SERVICE_CLOSED &&
                 og_connection_is_alive(connection, now_ns);
    og_unlock();
    if (!alive)
        return OG_CPU_NO_SERVICE;
    return now_ns < deadline_ns ? OG_NO_REASON : OG_CPU_DEADLINE;
}

void og_aes_meet(const struct og_connection *connection, struct og_slot *slot, uint64_t due_ns)
{
    uint64_t now_ns = og_now_ns();

    if (!og_connection_may_spin(connection) || due_ns > now_ns + HOPE_INTERVAL_NS)
        return;
    if (due_ns > now_ns + 2 * SPIN_BEFORE_NS)
        og_slot_sleep(slot, due_ns - SPIN_BEFORE_NS);
    while (!og_slot_is_done(slot) && og_now_ns() < due_ns + SPIN_AFTER_NS)
        og_cpu_relax();
}

enum og_cpu_reason og_aes_await(struct og_connection *connection, struct og_slot *slot,
                                uint64_t deadline_ns)
{
    uint64_t now_ns = og_now_ns();

    og_aes_meet(connection, slot, now_ns);
    while (!og_slot_is_done(slot)) {
        og_slot_sleep(slot, og_min(now_ns + HOPE_INTERVAL_NS, deadline_ns));
        if (og_slot_is_done(slot))
            break;
        now_ns = og_now_ns();
        enum og_cpu_reason reason = og_aes_check_hope(connection, deadline_ns, now_ns);
        if (reason != OG_NO_REASON)
            return reason;
    }
    return OG_NO_REASON;
}

enum og_cpu_reason og_aes_judge(const struct og_slot *slot, const struct og_aes_label *label)
{
    switch (slot->answer) {
    case OG_ANSWER_GOOD:
        return memcmp(slot->output, label, sizeof(*label)) == 0 ? OG_NO_REASON
                                                                : OG_CPU_CHECK_FAILED;
    case OG_ANSWER_CHECK_FAILED:
        return OG_CPU_CHECK_FAILED;
    case OG_ANSWER_QUEUE_FULL:
        return OG_CPU_QUEUE_FULL;
    case OG_ANSWER_MEMORY_ABSENT:
        return OG_CPU_NO_SERVICE;
    default:
        return OG_CPU_DEVICE_ERROR;
    }
}

void og_aes_leave_slot(struct og_connection *connection, struct og_slot *slot, bool overdue)
{
    /* Of a request that the service may be reading, only the key: its places must stay true. */
    explicit_bzero(slot->input + offsetof(struct og_aes_request, key), OG_CIPHER_KEY_BYTES);
    og_connection_orphan_slot(connection, slot, overdue, og_now_ns());
}

void og_aes_nap(uint64_t waited_ns)
{
    og_nap(og_clamp(waited_ns / 8, SHORTEST_NAP_NS, LONGEST_NAP_NS));
}
