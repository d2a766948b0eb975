/*
 * The clients whose rings the service scans. Only rings in recent use are watched; the others ring
 * the doorbell, and cost nothing until then.
 */
#ifndef OG_SERVICE_PEERS_WATCH_LIST_H
#define OG_SERVICE_PEERS_WATCH_LIST_H

#include "base/must_use.h"
#include "service/peers/peer_connection.h"

struct og_watch_list {
    struct og_peer_connection_list members;
    size_t count;
};

void og_watch_list_add(struct og_watch_list *list, struct og_peer_connection *connection,
                       uint64_t now_ns);
void og_watch_list_remove(struct og_watch_list *list, struct og_peer_connection *connection);

/* Before a sleep, or a removal. False if a ring holds a request already. */
OG_MUST_USE bool og_watch_list_ask_for_doorbell(struct og_peer_connection *connection);
/* Passes over clients with work under way if `only_idle`. */
OG_MUST_USE bool og_watch_list_ask_for_doorbells(const struct og_watch_list *list, bool only_idle);
void og_watch_list_decline_doorbells(const struct og_watch_list *list);

#endif
