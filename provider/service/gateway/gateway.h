/*
 * `--listen`: the threads that serve relays. They reach the scheduler only as its clients. These
 * calls are the scheduler's.
 */
#ifndef OG_SERVICE_GATEWAY_GATEWAY_H
#define OG_SERVICE_GATEWAY_GATEWAY_H

#include "service/gateway/acceptor.h"
#include "service/gateway/worker.h"
#include "service/service.h"

enum {
    OG_MOST_GATEWAY_WORKERS = 4,
};

struct og_gateway {
    struct og_gateway_shared shared;
    struct og_acceptor acceptor;
    struct og_gateway_worker workers[OG_MOST_GATEWAY_WORKERS];
    size_t worker_count;
    struct og_quotas quotas;
    _Atomic uint64_t refused_relays; /* for want of room */
    int arrivals[2];                 /* a pipe; the scheduler watches the first */
};

/* The most descriptors that a gateway for this many relays opens, apart from the scheduler's. */
size_t og_gateway_descriptors(size_t most_relays);

/* NULL, with the reason logged, if it cannot listen. */
OG_MUST_USE struct og_gateway *og_gateway_start(const struct og_service_options *options,
                                                struct og_tls *tls, size_t most_relays,
                                                size_t cores, const _Atomic bool *may_spin);
void og_gateway_stop(struct og_gateway *gateway);

/* The next relay's end of a connection to the scheduler. False if none waits. */
OG_MUST_USE bool og_gateway_take_arrival(struct og_gateway *gateway, struct og_arrival *arrival);

static inline uint64_t og_gateway_refusals(const struct og_gateway *gateway)
{
    return gateway->acceptor.failed_handshakes + gateway->refused_relays;
}

#endif
