#include "tools/status/fields.h"

#include <string.h>

#include "base/bounds.h"
#include "protocol/names.h"

#define PRESENT(kind, name, help) {OG_FIELD_##kind, #name, offsetof(struct og_status, name), help},
#define TOTAL(kind, name, help)                                                                    \
    {OG_FIELD_##kind, #name, offsetof(struct og_status, totals.name), help},

const struct og_field og_status_fields[] = {OG_STATUS_PRESENT(PRESENT) OG_STATUS_TOTALS(TOTAL){0}};

#define PEER(kind, name, help)                                                                     \
    {OG_FIELD_##kind, #name, offsetof(struct og_status_peer, name), help},
#define ANY_PEER                                                                                   \
    PEER(TEXT, name, "")                                                                           \
    PEER(TEXT, address, "")                                                                        \
    PEER(GAUGE, round_trip_us, "Time that a ping takes between relay and upstream.")               \
    PEER(COUNTER, rsa_private_ops, "Private RSA operations that the upstream did for the relay.")

struct og_status_list og_describe_peers(const struct og_status *status)
{
    static const struct og_field of_relay[] = {ANY_PEER{0}};
    static const struct og_field of_upstream[] = {
        ANY_PEER PEER(GAUGE, ready, "Whether the upstream is serving.") PEER(TEXT, state, "")
            PEER(TEXT, note, ""){0}};
    const bool is_relay = status->upstreams > 0;

    return (struct og_status_list){
        is_relay ? "upstream_list" : "relay_list", is_relay ? of_upstream : of_relay, status->peers,
        og_min(status->peer_rows, OG_STATUS_MOST_PEERS), sizeof(status->peers[0])};
}

const uint32_t *og_field_bounds(const struct og_field *field)
{
    if (field->kind == OG_FIELD_SIZES)
        return og_batch_size_bounds;
    return field->kind == OG_FIELD_TIMES ? og_latency_us_bounds : NULL;
}

bool og_is_ready(const struct og_status *status)
{
    return strcmp(status->state, og_service_state_name(OG_SERVICE_READY)) == 0;
}
