/* One connection to an upstream, after its handshake. For the scheduler's thread only. */
#ifndef OG_SERVICE_RELAY_LINK_H
#define OG_SERVICE_RELAY_LINK_H

#include "service/relay/key_copies.h"

enum {
    /* Of the shortest keys, whose operands fill 128 bytes. */
    OG_RELAY_BATCH_OPERATIONS = OG_FRAME_MOST_PAYLOAD / (OG_MIN_MODULUS_BITS / 8),
};

/* An operation that no upstream answers well keeps OG_VERDICT_NONE, and its caller's CPU does it.
 */
struct og_relay_batch {
    struct og_batch base;
    _Atomic bool taken;
    bool running;
    bool has_refusals; /* among its verdicts, which so far speak for one upstream only */
    size_t count;
    struct og_upstream_link *link; /* NULL if it has nowhere to go */
    const struct og_device_key *keys[OG_RELAY_BATCH_OPERATIONS];
    uint8_t verdicts[OG_RELAY_BATCH_OPERATIONS];
    uint8_t operands[OG_FRAME_MOST_PAYLOAD]; /* each output replaces its input */
};

struct og_sent_batch {
    struct og_relay_batch *batch; /* NULL once it has been given back to its callers */
    uint32_t count;               /* 0 while this number is free */
    uint64_t sent_ns;
};

/* What outlasts the connection. */
struct og_link_figures {
    uint64_t operations;
    uint64_t round_trip_ns; /* of a ping */
    uint64_t batch_ns;      /* from sending a batch to its answers */
};

struct og_upstream_link {
    struct og_channel channel;
    struct og_link_figures *figures;
    struct og_wire_state said;
    bool has_had_all_keys;
    bool stalled;
    uint64_t failing_until_ns; /* after an answer that was no result */
    uint64_t retire_ns;        /* from then on it gets no work, and closes when it has none */

    uint64_t heard_ns, pinged_ns, launched_ns;
    bool ping_is_out;
    size_t batches_out, operations_out;
    struct og_sent_batch sent[OG_FRAME_MOST_BATCHES];
    struct og_key_copies copies;
};

/* Takes the channel over, also when it fails. */
OG_MUST_USE struct og_upstream_link *
og_upstream_link_open(struct og_channel *channel, struct og_link_figures *figures, uint64_t now_ns);
/* Ends the batches that it has not answered. */
void og_upstream_link_close(struct og_upstream_link *link);

/* How many operations of that size it can send now. */
size_t og_upstream_link_room(struct og_upstream_link *link, size_t stride);
void og_upstream_link_send(struct og_upstream_link *link, struct og_relay_batch *batch,
                           uint64_t now_ns);

/* Takes the frames that have come, and sends what keys it can. */
void og_upstream_link_exchange(struct og_upstream_link *link, const struct og_relay_keys *keys,
                               uint64_t now_ns);
/* Pings, and judges silence. The link is over once its channel has a failure. */
void og_upstream_link_review(struct og_upstream_link *link, uint64_t now_ns);

#endif
