/*
 * The addresses behind a relay's `--upstream` names, each kept connected, and the choice among
 * them. For the scheduler's thread only.
 */
#ifndef OG_SERVICE_RELAY_UPSTREAMS_H
#define OG_SERVICE_RELAY_UPSTREAMS_H

#include "service/relay/dial.h"
#include "service/relay/link.h"
#include "service/service.h"

enum {
    OG_MOST_UPSTREAMS = 64,
    OG_MOST_LINKS = 2 * OG_MOST_UPSTREAMS,
};

struct og_upstream_name {
    const char *text;
    struct og_lookup *lookup; /* on the heap, for a thread that outlasts the relay */
    bool is_looking;
    bool was_looked_up;
    const char *why_unresolved; /* NULL if the last lookup found addresses */
    uint64_t looked_ns;
};

/* One address of one name. */
struct og_upstream {
    struct og_upstream_name *name;
    char address[OG_IP_TEXT_BYTES];
    bool is_listed; /* by the name's last lookup that found any */
    struct og_dial dial;
    bool is_dialling;
    uint64_t next_dial_ns;
    enum og_upstream_state trouble; /* how the last dial or link ended */
    const char *why;
    struct og_upstream_link *link;
    struct og_upstream_link *old_link; /* serves until `link` can */
    struct og_link_figures figures;
};

struct og_upstreams {
    FILE *log;
    struct og_tls *tls;
    int epoll; /* reports links */
    int stop;
    struct og_upstream_name names[OG_MOST_UPSTREAM_NAMES];
    size_t name_count;
    struct og_upstream *each[OG_MOST_UPSTREAMS];
    size_t count;
    struct og_upstream_link *links[OG_MOST_LINKS]; /* of all of them, as of the last review */
    size_t link_count;
};

/* Stop it whatever the result. */
OG_MUST_USE bool og_upstreams_start(struct og_upstreams *upstreams,
                                    const struct og_service_options *options, struct og_tls *tls,
                                    int epoll);
void og_upstreams_stop(struct og_upstreams *upstreams);

/* Looks names up, dials, and closes links that are over. True while it should be called soon. */
bool og_upstreams_review(struct og_upstreams *upstreams, uint64_t now_ns);

/* Whether new work may go there, if nothing is better. */
bool og_upstream_link_is_usable(const struct og_upstream_link *link, uint64_t now_ns);
/* The link for the next batch, or NULL if none is usable. */
struct og_upstream_link *og_upstreams_choose(const struct og_upstreams *upstreams, uint64_t now_ns);
/* Whether every upstream that has a device has turned this key down. */
bool og_upstreams_all_refuse(const struct og_upstreams *upstreams, const struct og_relay_key *key);

/* `*why` is static text, and may be empty. */
enum og_upstream_state og_upstream_state(const struct og_upstream *upstream, const char **why);

#endif
