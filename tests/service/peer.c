#include "tests/service/peer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    LOOK_AGAIN_NS = 20000,
};

static bool await_socket(const struct og_peer *peer, short events)
{
    struct pollfd socket = {.fd = peer->socket, .events = events};

    return poll(&socket, 1, OG_PATIENCE_NS / OG_NS_PER_MS) == 1;
}

int og_region_memory(off_t bytes, int seals)
{
    int memory = memfd_create("test-region", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (ftruncate(memory, bytes) == 0 && fcntl(memory, F_ADD_SEALS, seals) == 0)
        return memory;
    close(memory);
    return -1;
}

int og_peer_greet(struct og_peer *peer, const char *socket, uint16_t version, int memory)
{
    struct og_message message = og_message_make(OG_MESSAGE_HELLO, 0, 0);

    *peer = (struct og_peer){.socket = og_socket_connect(socket)};
    peer->region = mmap(NULL, sizeof(*peer->region), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    message.version = version;
    og_peer_send(peer, &message, sizeof(message), memory);
    close(memory);
    if (peer->socket < 0 || !await_socket(peer, POLLIN))
        return -1;

    /* A refusal that did not wait for HELLO is reported as a reset first. */
    ssize_t length = og_socket_receive(peer->socket, &message, sizeof(message), NULL);
    if (length < 0 && errno == ECONNRESET)
        length = og_socket_receive(peer->socket, &message, sizeof(message), NULL);
    return length == sizeof(message) && message.type == OG_MESSAGE_WELCOME ? (int)message.id : -1;
}

int og_peer_open(struct og_peer *peer, const char *socket)
{
    return og_peer_greet(peer, socket, OG_PROTOCOL_VERSION,
                         og_region_memory(sizeof(struct og_region), F_SEAL_SHRINK | F_SEAL_GROW));
}

void og_peer_close(struct og_peer *peer)
{
    if (peer->region != MAP_FAILED)
        munmap(peer->region, sizeof(*peer->region));
    if (peer->socket >= 0)
        close(peer->socket);
}

bool og_peer_send(const struct og_peer *peer, const void *message, size_t length, int descriptor)
{
    while (!og_socket_send(peer->socket, message, length, descriptor))
        if (errno != EAGAIN || !await_socket(peer, POLLOUT))
            return false;
    return true;
}

bool og_peer_await_hang_up(const struct og_peer *peer)
{
    return await_socket(peer, POLLRDHUP);
}

bool og_peer_await_state(const struct og_peer *peer, enum og_service_state state)
{
    uint64_t deadline_ns = og_now_ns() + OG_PATIENCE_NS;

    for (; peer->region->notices.state != state; og_nap(LOOK_AGAIN_NS))
        if (og_now_ns() > deadline_ns)
            return false;
    return true;
}

struct og_request og_cheap_request(struct og_cheap_key key, enum og_operation operation)
{
    return (struct og_request){operation, key.length != 0 ? key.length : 256, key.id, key.id + 1, 0,
                               0};
}

void og_cheap_key_message(struct og_cheap_key key, struct og_key_message *message)
{
    size_t length = og_cheap_request(key, OG_RSA_PRIVATE).length;

    *message = (struct og_key_message){
        .header = og_message_make(OG_MESSAGE_KEY_ADD, key.id, key.id + 1),
        .e = 3,
        .is_private = !key.is_public,
        .p = {key.secret},
        .qinv = {key.kind},
    };
    memset(message->n, OG_CHEAP_MODULUS_FILL, length);
    message->n[length - 1] = OG_CHEAP_MODULUS_TOP;
}

void og_peer_send_key(const struct og_peer *peer, struct og_cheap_key key)
{
    struct og_key_message message;

    og_cheap_key_message(key, &message);
    peer->region->keys[key.id] = 0; /* in place of a new tag */
    og_peer_send(peer, &message, sizeof(message), -1);
}

int og_peer_key_state(const struct og_peer *peer, uint32_t id)
{
    uint32_t word = peer->region->keys[id];

    return word >> 8 == id + 1 ? (int)(word & 0xff) : 0;
}

int og_peer_await_key(const struct og_peer *peer, uint32_t id)
{
    uint64_t deadline_ns = og_now_ns() + OG_PATIENCE_NS;

    for (; peer->region->keys[id] == 0; og_nap(LOOK_AGAIN_NS))
        if (og_now_ns() > deadline_ns)
            return 0;
    return og_peer_key_state(peer, id);
}

int og_peer_add_key(const struct og_peer *peer, struct og_cheap_key key)
{
    og_peer_send_key(peer, key);
    return og_peer_await_key(peer, key.id);
}

int og_peer_add_waker(const struct og_peer *peer, uint32_t id)
{
    const struct og_message message = og_message_make(OG_MESSAGE_WAKER_ADD, id, id + 1);
    int timerfd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);

    og_peer_send(peer, &message, sizeof(message), timerfd);
    return timerfd;
}

void og_peer_publish(struct og_peer *peer, uint16_t slot, struct og_request request)
{
    const struct og_message doorbell = og_message_make(OG_MESSAGE_DOORBELL, 0, 0);
    struct og_region *region = peer->region;

    region->slots[slot].request = request;
    atomic_store_explicit(&region->slots[slot].state, OG_SLOT_PENDING, memory_order_relaxed);
    atomic_store_explicit(&region->ring[peer->published % OG_SLOTS], slot, memory_order_relaxed);
    region->published = ++peer->published;
    if (region->doorbell_wanted != 0 && atomic_exchange(&region->doorbell_wanted, 0) != 0)
        og_peer_send(peer, &doorbell, sizeof(doorbell), -1);
}

void og_peer_submit(struct og_peer *peer, uint16_t slot, struct og_cheap_key key)
{
    struct og_request request = og_cheap_request(key, OG_RSA_PRIVATE);
    uint8_t *input = peer->region->slots[slot].input;

    memset(input, slot % OG_CHEAP_MODULUS_TOP, request.length);
    memcpy(input + 1, &slot, sizeof(slot));
    og_peer_publish(peer, slot, request);
}

bool og_peer_is_done(const struct og_peer *peer, uint16_t slot)
{
    return peer->region->slots[slot].state == OG_SLOT_DONE;
}

int og_peer_await(const struct og_peer *peer, uint16_t slot)
{
    struct og_slot *shared = &peer->region->slots[slot];
    uint32_t pending = OG_SLOT_PENDING;

    if (!og_peer_is_done(peer, slot))
        atomic_compare_exchange_strong(&shared->state, &pending, OG_SLOT_SLEEPING);
    while (!og_peer_is_done(peer, slot))
        if (!og_futex_wait(&shared->state, OG_SLOT_SLEEPING, og_now_ns() + OG_PATIENCE_NS))
            return 0;
    return (int)shared->answer;
}

int og_peer_call(struct og_peer *peer, struct og_cheap_key key)
{
    og_peer_submit(peer, OG_SLOTS - 1, key);
    return og_peer_await(peer, OG_SLOTS - 1);
}

bool og_peer_gets_result(const struct og_peer *peer, uint16_t slot, struct og_cheap_key key)
{
    const struct og_slot *shared = &peer->region->slots[slot];
    uint8_t mask =
        OG_CHEAP_MODULUS_FILL ^ (shared->request.operation == OG_RSA_PRIVATE ? key.secret : 0);
    uint8_t difference = 0;

    if (og_peer_await(peer, slot) != OG_ANSWER_GOOD)
        return false;
    for (size_t i = 0, length = shared->request.length; i < length; i++)
        difference |= shared->input[i] ^ mask ^ shared->output[i];
    return difference == 0;
}
