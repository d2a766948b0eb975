/*
 * The slow steps on the way to an upstream: looking its name up, and connecting. Each attempt has a
 * thread of its own, so that none waits for another and the scheduler waits for none.
 */
#ifndef OG_SERVICE_RELAY_DIAL_H
#define OG_SERVICE_RELAY_DIAL_H

#include <pthread.h>

#include "protocol/network_status.h"
#include "service/network/address.h"
#include "service/network/channel.h"

struct og_attempt {
    pthread_t thread;
    _Atomic bool finished;
};

struct og_lookup {
    struct og_attempt attempt;
    struct og_endpoint endpoint;
    void (*resolve)(const struct og_endpoint *, struct og_ip_addresses *);
    struct og_ip_addresses found;
};

struct og_dial {
    struct og_attempt attempt;
    struct og_tls *tls;
    const char *host;
    union og_ip_address address;
    int stop; /* readable when it should give up */

    /* READY: the channel is open, and holds the upstream's first STATE. */
    enum og_upstream_state outcome;
    const char *why; /* otherwise; static text */
    struct og_channel channel;
};

/* Each takes what comes before its result. False if no thread could be had. */
OG_MUST_USE bool og_lookup_start(struct og_lookup *lookup);
OG_MUST_USE bool og_dial_start(struct og_dial *dial);

/* True once, when the result may be read. */
OG_MUST_USE bool og_attempt_collect(struct og_attempt *attempt);
/* Waits for it, but not for ever: DNS cannot be interrupted. After false it must not be freed. */
OG_MUST_USE bool og_attempt_await(struct og_attempt *attempt);

#endif
