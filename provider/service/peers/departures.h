/*
 * What a client's socket does not tell: that the client has let go of something while the socket
 * was full, or has gone while a forked child still holds the socket open.
 */
#ifndef OG_SERVICE_PEERS_DEPARTURES_H
#define OG_SERVICE_PEERS_DEPARTURES_H

#include "service/state.h"

/* Until the connection is hung up on. */
void og_departures_watch(struct og_service *service, struct og_peer_connection *connection);

/* When `owners` is readable: hangs up on processes that have ended. */
void og_departures_collect(struct og_service *service);

/* After each message: drops an item that was released before its ADD was read. */
void og_departures_check_arrival(struct og_service *service, struct og_peer_connection *connection,
                                 const struct og_message *message);

/* Looks at the clients' regions if that is due. Returns when it next is. */
uint64_t og_departures_sweep(struct og_service *service);

#endif
