#include "tools/check/network.h"

#include <inttypes.h>

#include "tools/check/findings.h"
#include "tools/check/scratch.h"

#define DAY_MS UINT64_C(86400000)
#define RENEW "; ossl-gpud takes new files up by itself"

static const char *const fixes[OG_UPSTREAM_STATES] = {
    [OG_UPSTREAM_CONNECTING] = "wait, and check again",
    [OG_UPSTREAM_NO_DEVICE] = "run \"ossl-gpu check\" on that host",
    [OG_UPSTREAM_STALLED] = "see whether that host or the network is overloaded",
    [OG_UPSTREAM_UNRESOLVED] = "correct --upstream, or the name's DNS record",
    [OG_UPSTREAM_UNREACHABLE] = "start ossl-gpud there with --listen, and let the port through "
                                "firewalls and both units' sandboxes",
    [OG_UPSTREAM_EXPIRED] = "renew the upstream's --tls-cert" RENEW,
    [OG_UPSTREAM_WRONG_NAME] = "give --upstream a name or address from the certificate's "
                               "subjectAltName, or issue one that has this name",
    [OG_UPSTREAM_UNTRUSTED] =
        "put its issuer in this relay's --tls-ca, and issue it for serverAuth",
    [OG_UPSTREAM_RELAY_EXPIRED] = "renew this relay's --tls-cert, and compare the clocks" RENEW,
    [OG_UPSTREAM_RELAY_UNTRUSTED] = "put this relay's issuer in the upstream's --tls-ca, and issue "
                                    "its certificate for clientAuth",
    [OG_UPSTREAM_OTHER_VERSION] = "install the same version on both hosts",
    [OG_UPSTREAM_FULL] = "raise the upstream's limit on open files, or add an upstream",
};

static void check_upstream(const struct og_status_peer *row, bool another_serves)
{
    const char *which = row->address[0] == '\0' || og_equal(row->address, row->name)
                            ? row->name
                            : og_format("%s at %s", row->name, row->address);
    size_t state = OG_UPSTREAM_STATES - 1;

    if (row->ready) {
        og_pass("upstream",
                og_format("%s, with a round trip of %" PRIu64 " us", which, row->round_trip_us));
        return;
    }
    while (state > 0 && !og_equal(row->state, og_upstream_states[state].name))
        state--;
    const char *finding = og_format("%s %s%s%s", which, og_upstream_states[state].meaning,
                                    row->note[0] != '\0' ? ": " : "", row->note);
    if (another_serves)
        og_warn("upstream", finding, fixes[state]);
    else
        og_fail("upstream", finding, fixes[state]);
}

void og_check_network(const struct og_status *status)
{
    if (status->upstreams == 0 && status->listen[0] == '\0')
        return;
    if (status->certificate_left_ms == 0)
        og_fail("certificate", "the service's own certificate has expired",
                "renew its --tls-cert" RENEW);
    else
        og_pass("certificate", og_format("valid for %.1f more days",
                                         (double)status->certificate_left_ms / DAY_MS));
    if (status->listen[0] != '\0')
        og_pass("relays", og_format("%" PRIu64 " connected to %s", status->relays, status->listen));
    for (size_t i = 0; i < status->upstreams && i < OG_STATUS_MOST_PEERS; i++)
        check_upstream(&status->peers[i], status->upstreams_ready > 0);
}
