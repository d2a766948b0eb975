/* A bare client that speaks the protocol, rightly or not, and never falls back to the CPU. */
#ifndef OG_TESTS_PEER_H
#define OG_TESTS_PEER_H

#include "base/wait.h"
#include "protocol/socket.h"
#include "tests/service/fake_backend.h"

#define OG_PATIENCE_NS (60 * OG_NS_PER_S)

struct og_peer {
    int socket;
    struct og_region *region;
    uint32_t published;
};

/* A cheap key's modulus is the first, and then bytes of the second. */
enum {
    OG_CHEAP_MODULUS_TOP = 0xf0,
    OG_CHEAP_MODULUS_FILL = 0x55,
};

/* A key's id is also its tag, less one. */
struct og_cheap_key {
    uint32_t id;
    uint32_t length; /* 0 means 256 */
    uint8_t secret;
    enum og_fake_key_kind kind;
    bool is_public;
};

int og_region_memory(off_t bytes, int seals);
/* These return an og_welcome, or -1. A peer is closed whatever the answer. */
int og_peer_greet(struct og_peer *peer, const char *socket, uint16_t version, int memory);
int og_peer_open(struct og_peer *peer, const char *socket);
void og_peer_close(struct og_peer *peer);

bool og_peer_send(const struct og_peer *peer, const void *message, size_t length, int descriptor);
bool og_peer_await_hang_up(const struct og_peer *peer);
bool og_peer_await_state(const struct og_peer *peer, enum og_service_state state);

void og_cheap_key_message(struct og_cheap_key key, struct og_key_message *message);
struct og_request og_cheap_request(struct og_cheap_key key, enum og_operation operation);
void og_peer_send_key(const struct og_peer *peer, struct og_cheap_key key);
/* These return an og_key_state; the first 0 while it loads, the others 0 if it never does. */
int og_peer_key_state(const struct og_peer *peer, uint32_t id);
int og_peer_await_key(const struct og_peer *peer, uint32_t id);
int og_peer_add_key(const struct og_peer *peer, struct og_cheap_key key);

/* Returns a timerfd that the service knows by `id`, with the tag id + 1. */
int og_peer_add_waker(const struct og_peer *peer, uint32_t id);

/* Publishes a slot whose input is filled. */
void og_peer_publish(struct og_peer *peer, uint16_t slot, struct og_request request);
/* A private operation on an input made from the slot's number. */
void og_peer_submit(struct og_peer *peer, uint16_t slot, struct og_cheap_key key);
bool og_peer_is_done(const struct og_peer *peer, uint16_t slot);
/* These return an og_answer, or 0 if none comes. */
int og_peer_await(const struct og_peer *peer, uint16_t slot);
int og_peer_call(struct og_peer *peer, struct og_cheap_key key);
/* Waits, and compares the output with what the fake device makes of the slot's input. */
bool og_peer_gets_result(const struct og_peer *peer, uint16_t slot, struct og_cheap_key key);

#endif
