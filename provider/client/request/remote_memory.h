/* Pages from og_share_pages that the device reads or writes. Every call needs og_lock. */
#ifndef OG_CLIENT_REQUEST_REMOTE_MEMORY_H
#define OG_CLIENT_REQUEST_REMOTE_MEMORY_H

#include "client/client.h"
#include "client/transport/item.h"

/* All zeros is memory that was never sent. */
struct og_remote_memory {
    struct og_item item;
    uint64_t deadline_ns; /* for the service to answer */
};

/* These two need a service that is ready. */
OG_MUST_USE enum og_sent og_remote_memory_send(struct og_client *client,
                                               struct og_remote_memory *memory, int descriptor,
                                               size_t bytes, uint64_t now_ns);
/* Whether the device can reach it. If not, drop it; the service may have been given up. */
struct og_readiness og_remote_memory_check(struct og_client *client,
                                           const struct og_remote_memory *memory, uint64_t now_ns);

/* Whether it was sent on the client's present connection. On another, its id means other pages. */
bool og_remote_memory_is_current(const struct og_client *client,
                                 const struct og_remote_memory *memory);
void og_remote_memory_drop(struct og_client *client, struct og_remote_memory *memory);

#endif
