/*
 * A relay's keys, and which of them each upstream holds. The relay keeps the numbers, because a new
 * connection needs them all again. For the scheduler's thread only.
 */
#ifndef OG_SERVICE_RELAY_KEY_COPIES_H
#define OG_SERVICE_RELAY_KEY_COPIES_H

#include "kernels/backend.h"
#include "service/network/channel.h"

struct og_relay_key {
    struct og_device_key base;
    struct og_wire_request request; /* as it precedes each input */
    struct og_wire_key *secret;
};

struct og_relay_keys {
    uint32_t end;        /* no id from here on was ever used */
    uint32_t first_free; /* no id below this is free */
    struct og_relay_key *by_id[OG_KEY_IDS];
    uint32_t last_tags[OG_KEY_IDS];
};

/* One connection's. All zeros is none. */
struct og_key_copies {
    uint32_t next_id; /* below this the upstream has been told all that it needs */
    uint32_t unanswered;
    uint32_t words[OG_KEY_IDS]; /* tag << 8 | an og_key_state, or one of key_copies.c's own */
};

/* These two may run on any thread. NULL for lack of memory. */
OG_MUST_USE struct og_relay_key *og_relay_key_new(const struct og_key_numbers *numbers);
void og_relay_key_free(struct og_relay_key *key);

/* Names the key. False if no id is free. After either, note the change in every og_key_copies. */
OG_MUST_USE bool og_relay_keys_add(struct og_relay_keys *keys, struct og_relay_key *key);
void og_relay_keys_remove(struct og_relay_keys *keys, const struct og_relay_key *key);
void og_key_copies_note_change(struct og_key_copies *copies, uint32_t id);

/* Queues what keys and drops it can. True once the upstream has answered for every key. */
bool og_key_copies_update(struct og_key_copies *copies, const struct og_relay_keys *keys,
                          struct og_channel *channel);
/* False if the upstream was not asked that. */
OG_MUST_USE bool og_key_copies_take_answer(struct og_key_copies *copies,
                                           const struct og_frame *frame);
/* The upstream lacks this key now, so the next update sends it again. */
void og_key_copies_note_absent(struct og_key_copies *copies, uint32_t id);
/* The key has failed a check there. */
void og_key_copies_note_refused(struct og_key_copies *copies, uint32_t id);

/* The upstream's og_key_state for it, or 0 while it has not said. */
int og_key_copies_state(const struct og_key_copies *copies, const struct og_relay_key *key);

#endif
