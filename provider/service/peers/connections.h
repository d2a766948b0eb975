/* The life of a client's connection: accepting, serving, and hanging up. */
#ifndef OG_SERVICE_PEERS_CONNECTIONS_H
#define OG_SERVICE_PEERS_CONNECTIONS_H

#include "base/must_use.h"
#include "service/state.h"

enum {
    /* Connections beyond max_clients that may be open, so that a full service can say so. */
    OG_GREETING_ROOM = 64,
};

/* Accepts a few, and leaves the rest for the loop's next turn. */
void og_connections_accept(struct og_service *service);
/* Takes over a socket from the gateway, which has checked who `user` is. */
void og_connections_adopt_relay(struct og_service *service, int socket, uint64_t user);
/* Sends WELCOME. True if it accepts the client and was sent. */
OG_MUST_USE bool og_connections_welcome(struct og_service *service, int socket,
                                        enum og_welcome welcome);
/* Once its region is mapped. */
void og_connections_begin_serving(struct og_service *service,
                                  struct og_peer_connection *connection);

/* The structure stays valid, and among the watched, until og_connections_expire. */
void og_connections_hang_up(struct og_service *service, struct og_peer_connection *connection);
void og_connections_hang_up_all(struct og_service *service);

/* Frees those that have left and drops the silent. Returns when it next has something to do. */
uint64_t og_connections_expire(struct og_service *service);

/* Tells every client the service's state and that of its keys. */
void og_connections_announce(struct og_service *service);

#endif
