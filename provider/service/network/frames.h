/*
 * What a relay and its upstream say to each other inside TLS. A frame is a header and a payload,
 * with numbers little-endian and nothing aligned. Any change raises OG_FRAME_VERSION, and so does a
 * change to the values of the enums from protocol.h that frames carry.
 *
 * The upstream speaks first, with STATE. After that it only answers. Either side hangs up on a
 * frame that is malformed or breaks a limit.
 */
#ifndef OG_SERVICE_NETWORK_FRAMES_H
#define OG_SERVICE_NETWORK_FRAMES_H

#include <stddef.h>
#include <string.h>

#include "base/must_use.h"
#include "protocol/protocol.h"

enum {
    OG_FRAME_VERSION = 1,
    OG_FRAME_MOST_PAYLOAD = 32760,

    /* What a relay may have unanswered on one connection. */
    OG_FRAME_MOST_KEYS = 16,
    OG_FRAME_MOST_BATCHES = 64,
    OG_FRAME_MOST_OPERATIONS = OG_SLOTS,
};

enum og_frame_type {
    OG_FRAME_STATE = 1, /* og_wire_state; also the answer to PING */
    OG_FRAME_PING,      /* og_wire_ping */
    OG_FRAME_KEY,       /* og_wire_key; replaces whatever had that id */
    OG_FRAME_KEY_STATE, /* og_wire_key_state; until it comes, no KEY or KEY_DROP names that id */
    OG_FRAME_KEY_DROP,  /* og_wire_key_name; has no answer */
    OG_FRAME_BATCH,     /* og_wire_batch, then each og_wire_request followed by its input */
    OG_FRAME_ANSWERS,   /* og_wire_batch, then each og_wire_answer followed by its output */
    OG_FRAME_TYPES,
};

/* This keeps its form in every version. */
struct og_frame_header {
    uint32_t length; /* of the payload */
    uint16_t version;
    uint16_t type;
};

struct og_wire_state {
    uint8_t welcome; /* og_welcome; the upstream hangs up unless it accepts */
    uint8_t state;   /* og_service_state */
    uint8_t device_is_cpu;
    uint8_t wants_new_connection; /* its certificate files have changed since the handshake */
};

struct og_wire_ping {
    uint32_t round_trip_us; /* as the relay has measured it; for the upstream's status only */
};

/* As in protocol.h. The tag keeps a request from meeting an id's former key. */
struct og_wire_key_name {
    uint32_t id, tag;
};

/* Every key has this one size, so that nothing about it shows on the network. */
struct og_wire_key {
    struct og_wire_key_name name;
    uint64_t e;
    uint8_t n[OG_NUMBER_BYTES];
    uint8_t p[OG_NUMBER_BYTES], q[OG_NUMBER_BYTES];
    uint8_t dp[OG_NUMBER_BYTES], dq[OG_NUMBER_BYTES], qinv[OG_NUMBER_BYTES];
};

struct og_wire_key_state {
    struct og_wire_key_name name;
    uint32_t state; /* og_key_state */
};

/* Batches may be answered in any order. The answers within one keep the order of its requests. */
struct og_wire_batch {
    uint32_t number; /* below OG_FRAME_MOST_BATCHES, and not that of an unanswered batch */
    uint32_t count;  /* at least 1 */
};

/* A private RSA operation. */
struct og_wire_request {
    uint32_t key_tag;
    uint16_t key_id;
    uint16_t length;
};

struct og_wire_answer {
    uint16_t answer; /* og_answer */
    uint16_t length; /* 0 unless it is GOOD */
};

struct og_frame {
    enum og_frame_type type;
    const uint8_t *payload;
    size_t length;
};

enum og_frame_result {
    OG_FRAME_WHOLE,
    OG_FRAME_PARTIAL,
    OG_FRAME_OTHER_VERSION,
    OG_FRAME_MALFORMED,
};

/*
 * Finds the frame that `bytes` begins with. In a whole frame the parts fill the payload exactly,
 * no number is longer than OG_NUMBER_BYTES, and ids, tags and batch numbers are in range.
 */
OG_MUST_USE enum og_frame_result og_frame_parse(const uint8_t *bytes, size_t available,
                                                struct og_frame *frame);

/* These copy one part of a payload, and return where the next one begins. */
static inline const uint8_t *og_wire_get(const uint8_t *at, void *part, size_t bytes)
{
    memcpy(part, at, bytes);
    return at + bytes;
}

static inline uint8_t *og_wire_put(uint8_t *at, const void *part, size_t bytes)
{
    memcpy(at, part, bytes);
    return at + bytes;
}

#endif
