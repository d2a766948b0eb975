/*
 * What the relays of one certificate subject use together, so that more connections bring no more
 * of it. A whole fleet may share a certificate, and the limits leave room for that. Any thread may
 * make these calls.
 */
#ifndef OG_SERVICE_GATEWAY_QUOTAS_H
#define OG_SERVICE_GATEWAY_QUOTAS_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/must_use.h"

enum {
    /* A slot takes 2 KiB, and a place in the scheduler's queue while it is in use. */
    OG_QUOTA_SLOTS = 65536,
    /* What a relay may have even when the others have taken those. */
    OG_QUOTA_ASSURED_SLOTS = 64,
};

struct og_quota {
    struct og_quotas *all;
    uint64_t user;
    size_t relays;
    _Atomic uint64_t keys_paced_ns;
    _Atomic size_t slots; /* that take memory */
    LIST_ENTRY(og_quota) in_all;
};

struct og_quotas {
    pthread_mutex_t lock; /* of what follows, and of each quota's `relays` */
    size_t vacancies;     /* for relays */
    LIST_HEAD(, og_quota) each;
};

/* Takes a place for one more relay. NULL if there is none for this user. */
OG_MUST_USE struct og_quota *og_quota_join(struct og_quotas *quotas, uint64_t user);
void og_quota_leave(struct og_quota *quota);

/* Counts a key against the quota and the relay's own pace. Returns when it may be answered. */
uint64_t og_quota_pace_key(struct og_quota *quota, _Atomic uint64_t *relays_paced_ns,
                           uint64_t now_ns);

#endif
