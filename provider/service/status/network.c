#include "service/status/network.h"

#include "base/bounds.h"
#include "base/wait.h"
#include "service/gateway/gateway.h"
#include "service/relay/relay.h"

_Static_assert(OG_MOST_UPSTREAMS + OG_MOST_UPSTREAM_NAMES <= OG_STATUS_MOST_PEERS,
               "a row for each");

static struct og_status_peer *add_row(struct og_status *status, const char *name,
                                      const char *address)
{
    struct og_status_peer *row = &status->peers[status->peer_rows++];

    snprintf(row->name, sizeof(row->name), "%s", name);
    snprintf(row->address, sizeof(row->address), "%.55s", address);
    return row;
}

static void set_state(struct og_status_peer *row, enum og_upstream_state state, const char *why)
{
    snprintf(row->state, sizeof(row->state), "%s", og_upstream_states[state].name);
    snprintf(row->note, sizeof(row->note), "%s", why != NULL ? why : "");
    row->ready = state == OG_UPSTREAM_READY;
}

static void add_upstream(struct og_status *status, const struct og_upstream *upstream)
{
    struct og_status_peer *row = add_row(status, upstream->name->text, upstream->address);
    const char *why = NULL;
    enum og_upstream_state state = og_upstream_state(upstream, &why);

    set_state(row, state, why);
    row->round_trip_us = upstream->figures.round_trip_ns / OG_NS_PER_US;
    row->rsa_private_ops = upstream->figures.operations;
    status->upstreams_ready += row->ready;
}

/* A name without an address has a row too. */
static void add_upstreams(struct og_status *status, const struct og_upstreams *upstreams)
{
    for (size_t i = 0; i < upstreams->name_count; i++) {
        const struct og_upstream_name *name = &upstreams->names[i];
        uint64_t before = status->peer_rows;
        for (size_t j = 0; j < upstreams->count; j++)
            if (upstreams->each[j]->name == name)
                add_upstream(status, upstreams->each[j]);
        if (status->peer_rows == before)
            set_state(add_row(status, name->text, ""),
                      name->why_unresolved != NULL ? OG_UPSTREAM_UNRESOLVED
                                                   : OG_UPSTREAM_CONNECTING,
                      name->why_unresolved);
    }
    status->upstreams = status->peer_rows;
}

static void add_relays(struct og_status *status, struct og_gateway *gateway)
{
    snprintf(status->listen, sizeof(status->listen), "%s", gateway->acceptor.address);
    status->totals.refused_relays += og_gateway_refusals(gateway);

    pthread_mutex_lock(&gateway->shared.lock);
    status->relays = gateway->shared.count;
    for (const struct og_session *session = TAILQ_FIRST(&gateway->shared.sessions);
         session != NULL && status->peer_rows < OG_STATUS_MOST_PEERS;
         session = TAILQ_NEXT(session, in_gateway)) {
        struct og_status_peer *row = add_row(status, session->facts.name, session->facts.address);
        row->round_trip_us = session->facts.round_trip_us;
        row->rsa_private_ops = session->facts.operations;
    }
    pthread_mutex_unlock(&gateway->shared.lock);
}

void og_status_add_network(const struct og_service *service, struct og_status *status)
{
    if (service->tls != NULL)
        status->certificate_left_ms = og_excess(og_tls_expiry(service->tls), time(NULL)) * 1000;
    if (service->relay != NULL)
        add_upstreams(status, &service->relay->upstreams);
    if (service->gateway != NULL)
        add_relays(status, service->gateway);
}
