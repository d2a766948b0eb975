/* A program's key, and the service's copies of it. */
#ifndef OG_CLIENT_REQUEST_REMOTE_KEY_H
#define OG_CLIENT_REQUEST_REMOTE_KEY_H

#include "client/client.h"
#include "client/transport/item.h"

/* One for each operation, so that a key that only verifies never sends its private half. */
struct og_key_copy {
    /* Why this key never goes to the device, or OG_CPU_NONE. Read without the lock. */
    _Atomic uint32_t obstacle;
    struct og_item item;
    unsigned uses;       /* while the service has no copy */
    unsigned absences;   /* of the copy, since it was last ready */
    uint64_t sent_ns;    /* or when the socket first had no room for it */
    uint64_t refused_ns; /* when the socket last had no room, or 0 */
};

struct og_rsa_key {
    struct og_client *client;
    const RSA *rsa;
    size_t length;
    unsigned size_bucket;
    struct og_key_copy copies[OG_OPERATIONS];
};

/* Why the key never goes to the device, or OG_CPU_NONE. Needs no lock. */
static inline enum og_cpu_reason og_rsa_key_obstacle(const struct og_rsa_key *key,
                                                     enum og_operation operation)
{
    return atomic_load_explicit(&key->copies[operation].obstacle, memory_order_relaxed);
}

/* A key whose result has failed the device's check stays on the CPU. Needs no lock. */
void og_rsa_key_note_outcome(struct og_rsa_key *key, enum og_operation operation,
                             enum og_cpu_reason outcome);

/* The rest need og_lock, and a service that has been found ready under it. */

/* Sends the copy when it is worth sending. */
struct og_readiness og_rsa_key_check(struct og_rsa_key *key, enum og_operation operation,
                                     uint64_t now_ns);
/* Makes it worth sending at once. */
void og_rsa_key_expect_use(struct og_rsa_key *key, enum og_operation operation);
/* How a request names a key that is ready. */
struct og_item og_rsa_key_item(const struct og_rsa_key *key, enum og_operation operation);

#endif
