#include "client/transport/connection.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/cores.h"
#include "base/wait.h"
#include "client/host/lock.h"
#include "client/host/sandbox.h"
#include "client/host/shared_pages.h"
#include "protocol/socket.h"

/* A look at the socket takes 0.9 us, under og_lock. */
#define PEEK_INTERVAL_NS (5 * OG_NS_PER_MS)
#define SWEEP_INTERVAL_NS OG_NS_PER_MS

enum {
    LARGEST_TAG = (1 << 24) - 1,
    /* Room for a burst of new keys and wakers. The kernel may grant less. */
    SEND_BUFFER_BYTES = 1 << 20,
};

_Static_assert(OG_SLOTS <= OG_KEY_IDS, "og_id_stack holds every slot");
_Static_assert(OG_WAKER_IDS <= OG_KEY_IDS, "og_id_stack holds every waker");

static const struct {
    uint32_t ids;
    enum og_message_type add, drop;
} item_kinds[OG_ITEM_KINDS] = {
    [OG_ITEM_KEY] = {OG_KEY_IDS, OG_MESSAGE_KEY_ADD, OG_MESSAGE_KEY_DROP},
    [OG_ITEM_WAKER] = {OG_WAKER_IDS, OG_MESSAGE_WAKER_ADD, OG_MESSAGE_WAKER_DROP},
    [OG_ITEM_MEMORY] = {OG_MEMORY_IDS, OG_MESSAGE_MEMORY_ADD, OG_MESSAGE_MEMORY_DROP},
};

static void push(struct og_id_stack *stack, uint32_t id)
{
    stack->ids[stack->count++] = (uint16_t)id;
}

static bool take_id(struct og_id_pool *pool, uint32_t limit, uint32_t *id)
{
    if (pool->returned.count > 0)
        *id = pool->returned.ids[--pool->returned.count];
    else if (pool->never_used < limit)
        *id = pool->never_used++;
    else
        return false;
    return true;
}

static bool say_hello(struct og_connection *connection)
{
    const struct og_message hello = og_message_make(OG_MESSAGE_HELLO, 0, 0);
    const int buffer_bytes = SEND_BUFFER_BYTES;
    int memory = -1;

    connection->region = og_share_pages(sizeof(*connection->region), &memory);
    if (connection->region == NULL)
        return false;
    connection->region->last_cpu_reason = OG_CPU_NONE;
    setsockopt(connection->socket.fd, SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof(buffer_bytes));
    /* After a hang-up, the service's reason is still there to be read. */
    bool said = og_socket_send(connection->socket.fd, &hello, sizeof(hello), memory) ||
                errno == EPIPE || errno == ECONNRESET;
    close(memory);
    return said;
}

struct og_connection *og_connection_open(int fd, bool offload_was_requested)
{
    /* A child's are above all that its keys and wakers may have seen. */
    static _Atomic uint64_t last_serial;
    struct og_descriptor socket;

    if (!og_descriptor_adopt(&socket, fd))
        return NULL;
    /* Large and mostly untouched. On the heap, each reconnection could leave a resident hole. */
    struct og_connection *connection =
        mmap(NULL, sizeof(*connection), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (connection == MAP_FAILED) {
        og_descriptor_close(&socket);
        return NULL;
    }
    connection->serial = ++last_serial;
    connection->references = 1;
    connection->socket = socket;
    connection->cores_are_rationed = og_cores_are_rationed();
    connection->offload_was_requested = offload_was_requested;
    if (madvise(connection, sizeof(*connection), MADV_DONTFORK) == 0 && say_hello(connection))
        return connection;
    og_connection_release(connection);
    return NULL;
}

static bool is_sandboxed(const struct og_connection *connection)
{
    return og_sandbox_forbids(connection->offload_was_requested);
}

bool og_connection_may_spin(const struct og_connection *connection)
{
    return !connection->cores_are_rationed && !connection->region->notices.device_is_cpu &&
           !is_sandboxed(connection);
}

void og_connection_close(struct og_connection *connection)
{
    /* The service sees no hang-up while a child has a copy of the socket, or we cannot close it. */
    if (connection->region != NULL)
        connection->region->closed = 1;
    if (og_connection_is_open(connection) && !is_sandboxed(connection))
        og_descriptor_close(&connection->socket);
    connection->socket.fd = -1;
}

void og_connection_release(struct og_connection *connection)
{
    if (--connection->references > 0)
        return;
    og_connection_close(connection);
    if (connection->region != NULL) {
        /* A service that is only stalled may yet read an input, so it gets a useless one. */
        for (uint32_t i = 0; i < connection->orphans.count; i++)
            og_slot_wipe(&connection->region->slots[connection->orphans.ids[i]], OG_NUMBER_BYTES);
        munmap(connection->region, sizeof(*connection->region));
    }
    munmap(connection, sizeof(*connection));
}

bool og_connection_is_alive(struct og_connection *connection, uint64_t now_ns)
{
    if (now_ns >= connection->next_peek_ns && !is_sandboxed(connection) &&
        og_descriptor_is_ours(&connection->socket)) {
        struct pollfd hang_up = {connection->socket.fd, POLLRDHUP, 0};
        connection->next_peek_ns = now_ns + PEEK_INTERVAL_NS;
        if (poll(&hang_up, 1, 0) > 0)
            og_connection_close(connection);
    }
    return og_connection_is_open(connection);
}

static enum og_sent send_message(struct og_connection *connection, const void *message,
                                 size_t length, int descriptor)
{
    og_assert_locked();
    if (is_sandboxed(connection))
        return OG_SENT_NO_ROOM;
    if (!og_descriptor_is_ours(&connection->socket))
        return OG_SENT_CLOSED;
    if (og_socket_send(connection->socket.fd, message, length, descriptor))
        return OG_SENT;
    if (errno == EAGAIN || errno == ETOOMANYREFS || errno == ENOBUFS || errno == ENOMEM)
        return OG_SENT_NO_ROOM;
    og_connection_close(connection);
    return OG_SENT_CLOSED;
}

bool og_connection_holds(const struct og_connection *connection, enum og_item_kind kind,
                         const struct og_item *item)
{
    return item->connection == connection->serial &&
           connection->items[kind].tags[item->id] == item->tag;
}

enum og_sent og_connection_add(struct og_connection *connection, enum og_item_kind kind,
                               struct og_message *message, size_t length, int descriptor,
                               struct og_item *item)
{
    struct og_item_table *table = &connection->items[kind];
    uint32_t id;

    /* Under a repeated tag, a request could reach the id's last key. A waker risks only a delay. */
    if (table->last_tag == LARGEST_TAG && kind != OG_ITEM_WAKER) {
        og_connection_close(connection);
        return OG_SENT_CLOSED;
    }
    bool unused = take_id(&table->pool, item_kinds[kind].ids, &id);
    if (!unused)
        id = table->next_victim++ % item_kinds[kind].ids;
    table->last_tag = table->last_tag % LARGEST_TAG + 1;
    /* Only a waker's tag comes round again. */
    if (connection->region->releases != 0 &&
        connection->region->released[kind][id] == table->last_tag)
        connection->region->released[kind][id] = 0;
    *message = og_message_make(item_kinds[kind].add, id, table->last_tag);

    enum og_sent sent = send_message(connection, message, length, descriptor);
    if (sent == OG_SENT) {
        table->tags[id] = message->tag;
        *item = (struct og_item){connection->serial, id, message->tag};
    } else if (unused) {
        push(&table->pool.returned, id);
    }
    return sent;
}

void og_connection_drop(struct og_connection *connection, enum og_item_kind kind,
                        const struct og_item *item)
{
    if (connection == NULL || !og_connection_holds(connection, kind, item))
        return;
    const struct og_message drop = og_message_make(item_kinds[kind].drop, item->id, item->tag);
    /* The host may never call again, so a DROP that finds no room cannot be sent later. */
    if (send_message(connection, &drop, sizeof(drop), -1) != OG_SENT) {
        connection->region->released[kind][item->id] = item->tag;
        connection->region->releases++;
    }
    connection->items[kind].tags[item->id] = 0;
    push(&connection->items[kind].pool.returned, item->id);
}

bool og_connection_take_slots(struct og_connection *connection, uint16_t *numbers, size_t count)
{
    struct og_id_pool *pool = &connection->slots;
    uint32_t number;

    if (pool->returned.count + (OG_SLOTS - pool->never_used) < count)
        return false;
    for (size_t i = 0; i < count && take_id(pool, OG_SLOTS, &number); i++)
        numbers[i] = (uint16_t)number;
    return true;
}

void og_connection_publish(struct og_connection *connection, const uint16_t *numbers, size_t count)
{
    struct og_region *region = connection->region;

    for (size_t i = 0; i < count; i++)
        atomic_store_explicit(&region->ring[connection->published++ % OG_SLOTS], numbers[i],
                              memory_order_relaxed);
    /* Sequentially consistent, like the load below: see doorbell_wanted. */
    atomic_store(&region->published, connection->published);
    if (atomic_load(&region->doorbell_wanted) == 0 ||
        atomic_exchange(&region->doorbell_wanted, 0) == 0)
        return;

    const struct og_message doorbell = og_message_make(OG_MESSAGE_DOORBELL, 0, 0);
    /* The messages that fill the socket wake the service. If memory was short, the next one rings.
     */
    if (send_message(connection, &doorbell, sizeof(doorbell), -1) == OG_SENT_NO_ROOM)
        atomic_store(&region->doorbell_wanted, 1);
}

void og_connection_return_slot(struct og_connection *connection, uint16_t number)
{
    push(&connection->slots.returned, number);
}

void og_connection_abandon_slot(struct og_connection *connection, uint16_t number, bool overdue,
                                uint64_t now_ns)
{
    struct og_slot *slot = &connection->region->slots[number];
    uint32_t state = slot->state;

    while (state != OG_SLOT_DONE &&
           !atomic_compare_exchange_weak(&slot->state, &state, OG_SLOT_ABANDONED))
        continue;
    if (state == OG_SLOT_DONE) {
        og_slot_wipe(slot, OG_NUMBER_BYTES);
        og_connection_return_slot(connection, number);
        return;
    }
    /*
     * If the service is copying it just now, it computes an answer that nobody reads. An AES
     * request loses only its key, because its places must stay true.
     */
    if (slot->request.operation == OG_AES_256_CTR)
        explicit_bzero(slot->input + offsetof(struct og_aes_request, key), OG_CIPHER_KEY_BYTES);
    else
        explicit_bzero(slot->input, sizeof(slot->input));
    push(&connection->orphans, number);
    if (overdue && connection->stalled_since_ns == 0)
        connection->stalled_since_ns = now_ns;
}

static void sweep_orphans(struct og_connection *connection)
{
    struct og_id_stack *orphans = &connection->orphans;

    for (uint32_t i = orphans->count; i-- > 0;) {
        struct og_slot *slot = &connection->region->slots[orphans->ids[i]];
        if (!og_slot_is_done(slot))
            continue;
        og_slot_wipe(slot, OG_NUMBER_BYTES);
        og_connection_return_slot(connection, orphans->ids[i]);
        orphans->ids[i] = orphans->ids[--orphans->count];
    }
    if (orphans->count == 0)
        connection->stalled_since_ns = 0;
}

void og_connection_reclaim_slots(struct og_connection *connection, uint64_t now_ns)
{
    if (now_ns < connection->next_sweep_ns)
        return;
    connection->next_sweep_ns = now_ns + SWEEP_INTERVAL_NS;
    sweep_orphans(connection);
}

void og_slot_sleep(struct og_slot *slot, uint64_t until_ns)
{
    uint32_t state = OG_SLOT_PENDING;

    if (atomic_compare_exchange_strong(&slot->state, &state, OG_SLOT_SLEEPING) ||
        state != OG_SLOT_DONE)
        og_futex_wait(&slot->state, OG_SLOT_SLEEPING, until_ns);
}

void og_slot_wipe(struct og_slot *slot, size_t length)
{
    explicit_bzero(slot->input, length);
    explicit_bzero(slot->output, length);
}
