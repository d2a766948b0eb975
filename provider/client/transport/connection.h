/* One socket to the service and its shared region. Every call needs og_lock. */
#ifndef OG_CLIENT_TRANSPORT_CONNECTION_H
#define OG_CLIENT_TRANSPORT_CONNECTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/must_use.h"
#include "client/host/descriptor.h"
#include "client/transport/item.h"
#include "protocol/protocol.h"

/* A stack of numbers below OG_KEY_IDS. */
struct og_id_stack {
    uint32_t count;
    uint16_t ids[OG_KEY_IDS];
};

/* Hands out the number that came back last, so that few pages are ever touched. */
struct og_id_pool {
    uint32_t never_used;
    struct og_id_stack returned;
};

struct og_item_table {
    uint32_t last_tag;
    uint32_t next_victim;
    struct og_id_pool pool;
    uint32_t tags[OG_KEY_IDS]; /* 0 where the service holds nothing */
};

/* A forked child has neither this structure nor the region. */
struct og_connection {
    uint64_t serial;
    unsigned references;
    struct og_descriptor socket;
    bool offload_was_requested; /* see sandbox.h */
    bool cores_are_rationed;
    struct og_region *region;
    uint32_t published;
    uint64_t next_peek_ns, next_sweep_ns;

    /* Since a request missed its deadline, until every orphan is answered; otherwise 0. */
    uint64_t stalled_since_ns;

    struct og_id_pool slots;
    struct og_id_stack orphans; /* slots that the service owes an answer which nobody wants */
    struct og_item_table items[OG_ITEM_KINDS];

    /* Too large for an async job's stack. Secret, and all zeros whenever og_lock is free. */
    struct og_key_message key_message;
};

/* Takes `fd` over and sends HELLO. Needs no lock. The caller holds the one reference. */
struct og_connection *og_connection_open(int fd, bool offload_was_requested);
/* Hangs up. The region stays mapped until the last reference goes. */
void og_connection_close(struct og_connection *connection);
void og_connection_release(struct og_connection *connection);

static inline bool og_connection_is_open(const struct og_connection *connection)
{
    return connection->socket.fd >= 0;
}

/* Not for a device that needs the core itself, nor under a quota or a sandbox. Needs no lock. */
bool og_connection_may_spin(const struct og_connection *connection);

/* Looks for a hang-up, with a system call at most every few milliseconds. */
bool og_connection_is_alive(struct og_connection *connection, uint64_t now_ns);

/* Reclaims answered orphans, and ends a stall that is over. */
void og_connection_reclaim_slots(struct og_connection *connection, uint64_t now_ns);

bool og_connection_holds(const struct og_connection *connection, enum og_item_kind kind,
                         const struct og_item *item);
/*
 * Fills in the header that begins `message`, and sends it with `descriptor` unless that is -1. When
 * all ids are taken, an older item loses its own.
 */
OG_MUST_USE enum og_sent og_connection_add(struct og_connection *connection, enum og_item_kind kind,
                                           struct og_message *message, size_t length,
                                           int descriptor, struct og_item *item);
/* Does nothing unless this connection, which may be NULL, holds the item. */
void og_connection_drop(struct og_connection *connection, enum og_item_kind kind,
                        const struct og_item *item);

/* The rest is for request/call.c alone. */

/* The numbers of `count` slots, or none. */
OG_MUST_USE bool og_connection_take_slots(struct og_connection *connection, uint16_t *numbers,
                                          size_t count);
void og_connection_publish(struct og_connection *connection, const uint16_t *numbers, size_t count);
/* For a slot that holds no secret, and that the service does not owe an answer. */
void og_connection_return_slot(struct og_connection *connection, uint16_t number);
/*
 * For any published slot. Wipes its input now, and if there is no answer yet, has the service wipe
 * that. `overdue` then begins a stall.
 */
void og_connection_abandon_slot(struct og_connection *connection, uint16_t number, bool overdue,
                                uint64_t now_ns);

static inline bool og_slot_is_done(const struct og_slot *slot)
{
    return atomic_load_explicit(&slot->state, memory_order_acquire) == OG_SLOT_DONE;
}

/* Needs no lock. May return early. */
void og_slot_sleep(struct og_slot *slot, uint64_t until_ns);

/* Either side may be secret: the input of an encryption, or the output of a decryption. */
void og_slot_wipe(struct og_slot *slot, size_t length);

#endif
