/* Speaks frames to an upstream, rightly or not, with the fake device's cheap keys. Calls block. */
#ifndef OG_TESTS_RELAY_BARE_RELAY_H
#define OG_TESTS_RELAY_BARE_RELAY_H

#include "service/network/channel.h"
#include "tests/relay/node.h"

/* Credentials for bare relays. Stop them with og_tls_stop. */
struct og_tls *og_bare_credentials(const char *label, struct og_certificate_order order);

/* A TCP connection, or -1. */
int og_bare_connect(const char *address);
/* Returns the og_welcome, or -1. Close the channel whatever the result. */
int og_bare_open(struct og_channel *channel, struct og_tls *tls, const char *address);

/* Any bytes, as they are. */
void og_bare_write(struct og_channel *channel, const void *bytes, size_t length);
void og_bare_send(struct og_channel *channel, enum og_frame_type type, const void *payload,
                  size_t length);
/* False after a hang-up. The caller consumes the frame. */
bool og_bare_receive(struct og_channel *channel, struct og_frame *frame);
/* Skips whatever comes first. */
bool og_bare_await_hang_up(struct og_channel *channel);

void og_bare_send_key(struct og_channel *channel, struct og_cheap_key key);
/* Returns an og_key_state, or 0. */
int og_bare_add_key(struct og_channel *channel, struct og_cheap_key key);

void og_bare_send_batch(struct og_channel *channel, uint32_t number, struct og_cheap_key key,
                        uint32_t count);
/* The og_answer that the whole of the next batch gets; 0 if they differ, or a result is wrong. */
int og_bare_await_batch(struct og_channel *channel, struct og_cheap_key key);
int og_bare_call(struct og_channel *channel, struct og_cheap_key key);

#endif
