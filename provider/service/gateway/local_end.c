#include "service/gateway/local_end.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "protocol/socket.h"
#include "service/gateway/quotas.h"

enum {
    WELCOME_MS = 2000,
    WAKER_ID = 0,
    WAKER_TAG = 1,
};

static bool send_region(struct og_local_end *local)
{
    const struct og_message hello = og_message_make(OG_MESSAGE_HELLO, 0, 0);
    int memory = memfd_create("ossl-gpud-relay", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (memory < 0)
        return false;
    if (ftruncate(memory, sizeof(*local->region)) == 0 &&
        fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)
        local->region =
            mmap(NULL, sizeof(*local->region), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    bool sent = local->region != MAP_FAILED &&
                madvise(local->region, sizeof(*local->region), MADV_DONTFORK) == 0 &&
                og_socket_send(local->socket, &hello, sizeof(hello), memory);
    close(memory);
    return sent;
}

static bool is_welcomed(const struct og_local_end *local, int stop)
{
    struct pollfd events[] = {{.fd = local->socket, .events = POLLIN},
                              {.fd = stop, .events = POLLIN}};
    struct og_message welcome;

    return poll(events, 2, WELCOME_MS) > 0 &&
           og_socket_receive(local->socket, &welcome, sizeof(welcome), NULL) == sizeof(welcome) &&
           welcome.id == OG_WELCOME_ACCEPTED;
}

bool og_local_end_open(struct og_local_end *local, int arrivals, uint64_t user, int waker, int stop)
{
    const struct og_message add_waker = og_message_make(OG_MESSAGE_WAKER_ADD, WAKER_ID, WAKER_TAG);
    struct og_arrival arrival;
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0)
        return false;
    local->socket = pair[0];
    local->region = MAP_FAILED;
    local->spare = OG_NO_SLOT;
    memset(&arrival, 0, sizeof(arrival));
    arrival.socket = pair[1];
    arrival.user = user;

    if (!send_region(local) || write(arrivals, &arrival, sizeof(arrival)) != sizeof(arrival))
        close(arrival.socket);
    else if (is_welcomed(local, stop) &&
             og_socket_send(local->socket, &add_waker, sizeof(add_waker), waker))
        return true;
    og_local_end_close(local);
    return false;
}

void og_local_end_close(struct og_local_end *local)
{
    for (size_t i = 0; i < local->ever_used; i++) {
        struct og_slot *slot = &local->region->slots[i];
        uint32_t state = OG_SLOT_PENDING;
        if (!atomic_compare_exchange_strong(&slot->state, &state, OG_SLOT_ABANDONED))
            explicit_bzero(slot->output, slot->request.length);
        explicit_bzero(slot->input, slot->request.length);
    }
    if (local->region != MAP_FAILED)
        munmap(local->region, sizeof(*local->region));
    /* Closing is not enough while a driver's child process has a copy. */
    shutdown(local->socket, SHUT_RDWR);
    close(local->socket);
}

bool og_local_end_send(const struct og_local_end *local, const void *message, size_t length)
{
    return og_socket_send(local->socket, message, length, -1);
}

uint16_t og_local_end_submit(struct og_local_end *local, const struct og_wire_request *request,
                             const uint8_t *input, bool wake)
{
    uint16_t number = local->spare;

    if (number == OG_NO_SLOT)
        number = local->ever_used++;
    else
        local->spare = local->next[number];
    local->slots_in_use++;

    struct og_slot *slot = &local->region->slots[number];
    slot->request = (struct og_request){
        .operation = OG_RSA_PRIVATE,
        .length = request->length,
        .key_id = request->key_id,
        .key_tag = request->key_tag,
        .waker_id = WAKER_ID,
        .waker_tag = wake ? WAKER_TAG : 0,
    };
    memcpy(slot->input, input, request->length);
    atomic_store_explicit(&slot->state, OG_SLOT_PENDING, memory_order_relaxed);
    atomic_store_explicit(&local->region->ring[local->submitted++ % OG_SLOTS], number,
                          memory_order_relaxed);
    return number;
}

void og_local_end_publish(struct og_local_end *local)
{
    struct og_region *region = local->region;

    atomic_store(&region->published, local->submitted);
    if (atomic_load(&region->doorbell_wanted) != 0 &&
        atomic_exchange(&region->doorbell_wanted, 0) != 0)
        local->owes_doorbell = true;
}

void og_local_end_ring_doorbell(struct og_local_end *local)
{
    const struct og_message doorbell = og_message_make(OG_MESSAGE_DOORBELL, 0, 0);

    if (local->owes_doorbell && og_local_end_send(local, &doorbell, sizeof(doorbell)))
        local->owes_doorbell = false;
}

uint16_t og_local_end_recycle(struct og_local_end *local, uint16_t number)
{
    struct og_slot *slot = &local->region->slots[number];
    uint16_t following = local->next[number];

    explicit_bzero(slot->input, slot->request.length);
    explicit_bzero(slot->output, slot->request.length);
    local->next[number] = local->spare;
    local->spare = number;
    local->slots_in_use--;
    return following;
}

void og_local_end_trim(struct og_local_end *local)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t start = (offsetof(struct og_region, slots) + page - 1) / page * page;

    if (local->slots_in_use > 0 || local->ever_used <= OG_QUOTA_ASSURED_SLOTS)
        return;
    madvise((char *)local->region + start, sizeof(*local->region) - start, MADV_REMOVE);
    local->ever_used = 0;
    local->spare = OG_NO_SLOT;
}
