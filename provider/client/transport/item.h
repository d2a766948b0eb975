/* A key, waker or memory that the service holds for one connection. */
#ifndef OG_CLIENT_TRANSPORT_ITEM_H
#define OG_CLIENT_TRANSPORT_ITEM_H

#include <stdint.h>

/* All zeros is an item that was never sent. */
struct og_item {
    uint64_t connection;
    uint32_t id, tag;
};

enum og_sent {
    OG_SENT,
    OG_SENT_NO_ROOM,
    OG_SENT_CLOSED,
};

#endif
