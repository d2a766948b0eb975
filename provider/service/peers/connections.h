/* Clients' sockets: accepting, greeting, reading messages, and hanging up. */
#ifndef OG_SERVICE_PEERS_CONNECTIONS_H
#define OG_SERVICE_PEERS_CONNECTIONS_H

#include "service/state.h"

enum {
    /* Connections beyond max_clients that may be open, so that a full service can say so. */
    OG_GREETING_ROOM = 64,
};

enum og_read_result {
    OG_READ_MESSAGE,
    OG_READ_NOTHING,
    OG_READ_HUNG_UP,
};

/* Each of these does a bounded amount of work, and leaves the rest for the loop's next turn. */
void og_connections_accept(struct og_service *service);
void og_connection_read(struct og_service *service, struct og_connection *connection);
enum og_read_result og_connection_read_one(struct og_service *service,
                                           struct og_connection *connection);

/* The structure stays valid, and among the watched, until og_connections_tidy. */
void og_connection_hang_up(struct og_service *service, struct og_connection *connection);
void og_connections_hang_up_all(struct og_service *service);

/* Frees those that have left and drops the silent. Returns when it next has something to do. */
uint64_t og_connections_tidy(struct og_service *service);

/* Tells every client the service's state and that of its keys. */
void og_connections_announce(struct og_service *service);

/* Adds the client's own counts of operations on the CPU to `sums`. */
void og_connection_add_cpu_operations(const struct og_connection *connection,
                                      uint64_t sums[OG_CPU_REASONS]);

#endif
