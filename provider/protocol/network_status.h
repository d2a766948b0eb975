/* The rows of a status that describe a relay's upstreams, or the relays that a service serves. */
#ifndef OG_PROTOCOL_NETWORK_STATUS_H
#define OG_PROTOCOL_NETWORK_STATUS_H

#include <stdint.h>

enum {
    OG_STATUS_MOST_PEERS = 128,
};

/* A relay's row leaves `ready`, `state` and `note` empty. */
struct og_status_peer {
    char name[128], address[56];
    char state[16], note[96];
    uint64_t ready, round_trip_us, rsa_private_ops;
};

enum og_upstream_state {
    OG_UPSTREAM_CONNECTING,
    OG_UPSTREAM_READY,
    OG_UPSTREAM_NO_DEVICE,
    OG_UPSTREAM_STALLED,
    OG_UPSTREAM_UNRESOLVED,
    OG_UPSTREAM_UNREACHABLE,
    OG_UPSTREAM_EXPIRED,
    OG_UPSTREAM_WRONG_NAME,
    OG_UPSTREAM_UNTRUSTED,
    OG_UPSTREAM_RELAY_EXPIRED,
    OG_UPSTREAM_RELAY_UNTRUSTED,
    OG_UPSTREAM_OTHER_VERSION,
    OG_UPSTREAM_FULL,
    OG_UPSTREAM_STATES,
};

struct og_upstream_state_text {
    const char *name, *meaning;
};

static const struct og_upstream_state_text og_upstream_states[OG_UPSTREAM_STATES] = {
    [OG_UPSTREAM_CONNECTING] = {"connecting", "is being dialled"},
    [OG_UPSTREAM_READY] = {"ready", "is ready"},
    [OG_UPSTREAM_NO_DEVICE] = {"no_device", "has no device"},
    [OG_UPSTREAM_STALLED] = {"stalled", "has stopped answering"},
    [OG_UPSTREAM_UNRESOLVED] = {"unresolved", "is unreachable, because its name has no address"},
    [OG_UPSTREAM_UNREACHABLE] = {"unreachable", "is unreachable"},
    [OG_UPSTREAM_EXPIRED] = {"expired", "has an expired certificate"},
    [OG_UPSTREAM_WRONG_NAME] = {"wrong_name", "has a certificate with the wrong name"},
    [OG_UPSTREAM_UNTRUSTED] = {"untrusted", "has a certificate that this relay does not trust"},
    [OG_UPSTREAM_RELAY_EXPIRED] = {"relay_expired",
                                   "says that this relay's certificate has expired"},
    [OG_UPSTREAM_RELAY_UNTRUSTED] = {"relay_untrusted", "does not trust this relay's certificate"},
    [OG_UPSTREAM_OTHER_VERSION] = {"other_version", "runs another version"},
    [OG_UPSTREAM_FULL] = {"full", "has no room for another relay"},
};

#endif
