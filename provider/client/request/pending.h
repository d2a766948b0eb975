/* One operation on its way through the device. It points into neither the caller nor the key. */
#ifndef OG_CLIENT_REQUEST_PENDING_H
#define OG_CLIENT_REQUEST_PENDING_H

#include "client/host/lock.h"
#include "client/request/remote_key.h"

struct og_pending {
    struct og_client *client;
    struct og_connection *connection;
    struct og_slot *slot;
    unsigned generation;
    enum og_operation operation;
    size_t length;
    unsigned size_bucket;
    unsigned route, lane;
    unsigned in_flight;
    uint64_t started_ns;
    uint64_t predicted_ns;
    bool many_callers;
    uint64_t check_ns; /* when to see whether the service is dead or late */
    bool published, given_up;
    enum og_cpu_reason why_given_up;
};

/* Begun before a fork, in the parent. Its connection and slot do not exist in this process. */
static inline bool og_pending_is_inherited(const struct og_pending *pending)
{
    return pending->generation != og_generation();
}

/*
 * Takes a slot, given og_lock and a key that is ready. The caller has set `operation`, `route`,
 * `lane` and `started_ns`. `waker` is NULL for a caller that blocks.
 */
bool og_pending_open(struct og_pending *pending, const struct og_rsa_key *key,
                     const struct og_item *waker);

/* The rest take the lock themselves. */

void og_pending_publish(struct og_pending *pending, const uint8_t *input);

/* Whether the wait is over: answered, or given up. If not, `check_ns` lies ahead. */
bool og_pending_is_settled(struct og_pending *pending, uint64_t now_ns);

/* Ends a settled request. False, with the reason, leaves `output` untouched. */
bool og_pending_finish(struct og_pending *pending, uint8_t *output, enum og_cpu_reason *reason,
                       uint64_t now_ns);

/* Ends a request whose answer nobody will collect. */
void og_pending_abandon(struct og_pending *pending);

#endif
