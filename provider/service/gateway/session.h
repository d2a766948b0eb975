/*
 * One relay, as its upstream sees it. A session is an ordinary client of the scheduler, with a
 * socket and a region of its own, so a relay can do nothing that a local program cannot. It turns
 * frames into messages and slots, and answers back into frames.
 */
#ifndef OG_SERVICE_GATEWAY_SESSION_H
#define OG_SERVICE_GATEWAY_SESSION_H

#include <sys/queue.h>

#include "service/gateway/local_end.h"
#include "service/gateway/quotas.h"
#include "service/network/address.h"
#include "service/network/channel.h"

/* For the status. Any thread may read it. */
struct og_session_facts {
    char name[OG_TLS_NAME_BYTES];
    char address[OG_IP_TEXT_BYTES];
    _Atomic uint64_t operations;
    _Atomic uint32_t round_trip_us;
};

struct og_session_batch {
    uint16_t count;
    uint16_t first_slot, unanswered_slot; /* the others follow through the local end's `next` */
    uint16_t payload_bytes;               /* no less than its answers take */
};

struct og_session_key {
    struct og_wire_key_name name;
    uint64_t due_ns; /* it is answered no sooner */
};

struct og_session {
    struct og_channel channel;
    struct og_local_end local;
    struct og_session_facts facts;
    struct og_quota *quota;

    uint64_t open_batches; /* a bit for each number */
    struct og_session_batch batches[OG_FRAME_MOST_BATCHES];
    size_t loading_count;
    struct og_session_key loading[OG_FRAME_MOST_KEYS];
    _Atomic uint64_t keys_paced_ns;
    uint8_t held_keys[OG_KEY_IDS / 8];

    bool has_input;  /* a frame is waiting for its turn, or for room */
    bool is_held_up; /* for room */
    uint64_t heard_ns, batch_ns;
    uint64_t outdated_ns; /* since when its handshake is older than the certificate files; or 0 */

    /* The worker's and the gateway's. */
    bool is_active;
    TAILQ_ENTRY(og_session) in_active, in_worker, in_gateway;
};

/* Queues the first frame, or the answer to a ping. */
OG_MUST_USE bool og_session_put_state(struct og_session *session);

/*
 * Does a bounded amount of what can be done now, and returns whether there was any. With `wake`,
 * the answers to new requests fire the local end's waker. The session is over once its channel has
 * a failure.
 */
bool og_session_work(struct og_session *session, uint64_t now_ns, bool wake);

/* About once a second: ends a session that is silent or no longer vouched for, and frees memory. */
void og_session_review(struct og_session *session, uint64_t now_ns, uint64_t silence_ns);

/* The scheduler then wipes the relay's keys. */
void og_session_close(struct og_session *session);

/* Whether it needs og_session_work even if its socket reports nothing. */
static inline bool og_session_is_busy(const struct og_session *session)
{
    return session->open_batches != 0 || session->loading_count > 0 || session->has_input;
}

#endif
