#include "service/relay/upstreams.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/bounds.h"
#include "base/wait.h"
#include "service/status/log.h"

#define LOOKUP_NS (5 * OG_NS_PER_S)
/* An upstream that has gone may come back at another address. */
#define LOOKUP_IN_TROUBLE_NS OG_NS_PER_S
/* From the start of one dial to the next: this, and up to as much again, to spread a fleet's out.
 */
#define REDIAL_NS (400 * OG_NS_PER_MS)
/* How long a link goes on serving, once its address has left DNS or its certificates are old. */
#define UNLISTED_NS (3 * OG_NS_PER_S)
#define OUTDATED_NS (30 * OG_NS_PER_S)

bool og_upstreams_start(struct og_upstreams *upstreams, const struct og_service_options *options,
                        struct og_tls *tls, int epoll)
{
    *upstreams = (struct og_upstreams){
        .log = options->log, .tls = tls, .epoll = epoll, .stop = eventfd(0, EFD_CLOEXEC)};
    while (upstreams->name_count < options->upstream_count) {
        struct og_upstream_name *name = &upstreams->names[upstreams->name_count];
        name->text = options->upstreams[upstreams->name_count++];
        name->lookup = calloc(1, sizeof(*name->lookup));
        if (name->lookup == NULL || !og_endpoint_parse(name->text, &name->lookup->endpoint))
            return false;
        name->lookup->resolve = options->resolve;
    }
    return upstreams->stop >= 0;
}

static void close_link(struct og_upstreams *upstreams, struct og_upstream_link **link)
{
    if (*link == NULL)
        return;
    og_channel_unwatch(&(*link)->channel, upstreams->epoll);
    og_upstream_link_close(*link);
    *link = NULL;
}

void og_upstreams_stop(struct og_upstreams *upstreams)
{
    eventfd_write(upstreams->stop, 1);
    for (size_t i = 0; i < upstreams->count; i++) {
        struct og_upstream *upstream = upstreams->each[i];
        close_link(upstreams, &upstream->link);
        close_link(upstreams, &upstream->old_link);
        if (upstream->is_dialling && pthread_join(upstream->dial.attempt.thread, NULL) == 0 &&
            upstream->dial.outcome == OG_UPSTREAM_READY)
            og_channel_close(&upstream->dial.channel);
        free(upstream);
    }
    for (size_t i = 0; i < upstreams->name_count; i++) {
        struct og_upstream_name *name = &upstreams->names[i];
        if (!name->is_looking || og_attempt_await(&name->lookup->attempt))
            free(name->lookup);
    }
    close(upstreams->stop);
    upstreams->count = upstreams->link_count = upstreams->name_count = 0;
}

static void list_address(struct og_upstreams *upstreams, struct og_upstream_name *name,
                         const union og_ip_address *address)
{
    for (size_t i = 0; i < upstreams->count; i++) {
        struct og_upstream *known = upstreams->each[i];
        if (known->name == name && og_ip_is_same_host(&known->dial.address, address)) {
            known->is_listed = true;
            return;
        }
    }
    struct og_upstream *upstream =
        upstreams->count < OG_MOST_UPSTREAMS ? malloc(sizeof(*upstream)) : NULL;
    if (upstream == NULL)
        return;
    *upstream = (struct og_upstream){
        .name = name,
        .is_listed = true,
        .why = "",
        .dial = {.tls = upstreams->tls,
                 .host = name->lookup->endpoint.host,
                 .address = *address,
                 .stop = upstreams->stop},
    };
    og_ip_print(address, upstream->address);
    upstreams->each[upstreams->count++] = upstream;
}

/* A lookup that fails changes no address: an outage of DNS must not become one of the relay. */
static void take_lookup(struct og_upstreams *upstreams, struct og_upstream_name *name)
{
    const struct og_ip_addresses *found = &name->lookup->found;

    if (found->count == 0 && name->why_unresolved == NULL)
        og_log(upstreams->log, "cannot look up %s: %s", name->text, found->why_none);
    name->why_unresolved = found->count == 0 ? found->why_none : NULL;
    name->is_looking = false;
    name->was_looked_up = true;
    for (size_t i = 0; i < upstreams->count && found->count > 0; i++)
        upstreams->each[i]->is_listed &= upstreams->each[i]->name != name;
    for (size_t i = 0; i < found->count; i++)
        list_address(upstreams, name, &found->each[i]);
}

static void review_name(struct og_upstreams *upstreams, struct og_upstream_name *name,
                        uint64_t now_ns)
{
    if (name->is_looking) {
        if (og_attempt_collect(&name->lookup->attempt))
            take_lookup(upstreams, name);
        return;
    }
    bool in_trouble = name->why_unresolved != NULL;
    for (size_t i = 0; i < upstreams->count; i++)
        in_trouble |= upstreams->each[i]->name == name && upstreams->each[i]->link == NULL;
    if (name->looked_ns == 0 ||
        now_ns >= name->looked_ns + (in_trouble ? LOOKUP_IN_TROUBLE_NS : LOOKUP_NS)) {
        name->looked_ns = now_ns;
        name->is_looking = og_lookup_start(name->lookup);
    }
}

static void set_trouble(struct og_upstreams *upstreams, struct og_upstream *upstream,
                        enum og_upstream_state trouble, const char *why)
{
    if (trouble != upstream->trouble)
        og_log(upstreams->log, "upstream %s at %s %s%s%s", upstream->name->text, upstream->address,
               trouble == OG_UPSTREAM_READY ? "is connected" : og_upstream_states[trouble].meaning,
               why[0] != '\0' ? ": " : "", why);
    upstream->trouble = trouble;
    upstream->why = why;
}

static void review_dial(struct og_upstreams *upstreams, struct og_upstream *upstream,
                        uint64_t now_ns)
{
    struct og_dial *dial = &upstream->dial;

    if (upstream->is_dialling && og_attempt_collect(&dial->attempt)) {
        upstream->is_dialling = false;
        set_trouble(upstreams, upstream, dial->outcome, dial->why);
        if (dial->outcome == OG_UPSTREAM_READY)
            upstream->link = og_upstream_link_open(&dial->channel, &upstream->figures, now_ns);
    }
    if (upstream->link == NULL && upstream->is_listed && !upstream->is_dialling &&
        now_ns >= upstream->next_dial_ns) {
        upstream->is_dialling = og_dial_start(dial);
        /* The clock's low digits are random enough. */
        upstream->next_dial_ns =
            now_ns + REDIAL_NS + now_ns % OG_NS_PER_MS * (REDIAL_NS / OG_NS_PER_MS);
    }
}

/* The new link is made before the old one goes, so no work is dropped and no key is set up twice.
 */
static void review_links(struct og_upstreams *upstreams, struct og_upstream *upstream,
                         uint64_t now_ns)
{
    struct og_upstream_link *link = upstream->link, *old = upstream->old_link;

    if (old != NULL && link != NULL && link->has_had_all_keys)
        old->retire_ns = og_min(old->retire_ns, now_ns);
    if (old != NULL &&
        (old->channel.failure != NULL || (now_ns >= old->retire_ns && old->batches_out == 0)))
        close_link(upstreams, &upstream->old_link);
    if (link == NULL)
        return;
    if (link->channel.failure != NULL) {
        set_trouble(upstreams, upstream, OG_UPSTREAM_UNREACHABLE, link->channel.failure);
        close_link(upstreams, &upstream->link);
    } else if (upstream->old_link == NULL &&
               (!upstream->is_listed || link->said.wants_new_connection ||
                og_channel_is_outdated(&link->channel))) {
        link->retire_ns = now_ns + (upstream->is_listed ? OUTDATED_NS : UNLISTED_NS);
        upstream->old_link = link;
        upstream->link = NULL;
    }
}

bool og_upstreams_review(struct og_upstreams *upstreams, uint64_t now_ns)
{
    bool soon = false;
    size_t kept = 0;

    for (size_t i = 0; i < upstreams->name_count; i++) {
        review_name(upstreams, &upstreams->names[i], now_ns);
        soon |= upstreams->names[i].is_looking;
    }
    upstreams->link_count = 0;
    for (size_t i = 0; i < upstreams->count; i++) {
        struct og_upstream *upstream = upstreams->each[i];
        review_links(upstreams, upstream, now_ns);
        review_dial(upstreams, upstream, now_ns);
        if (upstream->link != NULL)
            upstreams->links[upstreams->link_count++] = upstream->link;
        if (upstream->old_link != NULL)
            upstreams->links[upstreams->link_count++] = upstream->old_link;
        soon |= upstream->is_dialling || upstream->old_link != NULL;
        if (upstream->is_listed || upstream->is_dialling || upstream->link != NULL ||
            upstream->old_link != NULL)
            upstreams->each[kept++] = upstream;
        else
            free(upstream);
    }
    upstreams->count = kept;
    return soon;
}

bool og_upstream_link_is_usable(const struct og_upstream_link *link, uint64_t now_ns)
{
    return link->said.state == OG_SERVICE_READY && !link->stalled &&
           link->channel.failure == NULL && now_ns < link->retire_ns;
}

/* One that gives results; a GPU; one that has the keys; the least work; the longest rest. */
static bool is_better(const struct og_upstream_link *a, const struct og_upstream_link *b,
                      uint64_t now_ns)
{
    if ((now_ns < a->failing_until_ns) != (now_ns < b->failing_until_ns))
        return now_ns >= a->failing_until_ns;
    if (a->said.device_is_cpu != b->said.device_is_cpu)
        return !a->said.device_is_cpu;
    if (a->has_had_all_keys != b->has_had_all_keys)
        return a->has_had_all_keys;
    if (a->operations_out != b->operations_out)
        return a->operations_out < b->operations_out;
    return a->launched_ns < b->launched_ns;
}

struct og_upstream_link *og_upstreams_choose(const struct og_upstreams *upstreams, uint64_t now_ns)
{
    struct og_upstream_link *best = NULL;

    for (size_t i = 0; i < upstreams->link_count; i++) {
        struct og_upstream_link *link = upstreams->links[i];
        if (og_upstream_link_is_usable(link, now_ns) &&
            (best == NULL || is_better(link, best, now_ns)))
            best = link;
    }
    return best;
}

bool og_upstreams_all_refuse(const struct og_upstreams *upstreams, const struct og_relay_key *key)
{
    for (size_t i = 0; i < upstreams->link_count; i++) {
        const struct og_upstream_link *link = upstreams->links[i];
        int state = og_key_copies_state(&link->copies, key);
        if (link->said.state == OG_SERVICE_READY && state != OG_KEY_STATE_REFUSED &&
            state != OG_KEY_STATE_UNSUPPORTED)
            return false;
    }
    return true;
}

enum og_upstream_state og_upstream_state(const struct og_upstream *upstream, const char **why)
{
    const struct og_upstream_link *link =
        upstream->link != NULL ? upstream->link : upstream->old_link;

    *why = upstream->why;
    if (upstream->trouble != OG_UPSTREAM_READY)
        return upstream->trouble;
    if (link == NULL)
        return OG_UPSTREAM_CONNECTING;
    if (link->stalled)
        return OG_UPSTREAM_STALLED;
    return link->said.state == OG_SERVICE_READY ? OG_UPSTREAM_READY : OG_UPSTREAM_NO_DEVICE;
}
