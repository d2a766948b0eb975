/* What clients say on their sockets. */
#ifndef OG_SERVICE_PEERS_MESSAGES_H
#define OG_SERVICE_PEERS_MESSAGES_H

#include "service/state.h"

enum og_read_result {
    OG_READ_MESSAGE,
    OG_READ_DOORBELL,
    OG_READ_NOTHING,
    OG_READ_HUNG_UP,
};

/* Reads a few, and leaves the rest for the loop's next turn. */
void og_messages_read(struct og_service *service, struct og_peer_connection *connection);
enum og_read_result og_messages_read_one(struct og_service *service,
                                         struct og_peer_connection *connection);

#endif
