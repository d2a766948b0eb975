/* Memory that this process shares with the service, and with nobody else. */
#ifndef OG_CLIENT_TRANSPORT_SHARED_MEMORY_H
#define OG_CLIENT_TRANSPORT_SHARED_MEMORY_H

#include "client/transport/link.h"

/*
 * Zeroed pages, left out of forked children and core dumps. The caller closes `*descriptor`, their
 * sealed memfd. NULL, with errno, on failure.
 */
void *og_share_pages(size_t bytes, int *descriptor);

/* All zeros is memory that was never sent. */
struct og_sent_memory {
    struct og_item item;
    uint64_t deadline_ns; /* for the service to attach it */
};

/* These two need og_lock. */
enum og_sent og_memory_send(struct og_connection *connection, int descriptor, size_t bytes,
                            struct og_sent_memory *memory, uint64_t now_ns);
/*
 * Whether the device can reach it, over a link that is ready. If that is OG_NOT_READY, drop it; the
 * link may have been given up.
 */
struct og_readiness og_memory_check(struct og_link *link, const struct og_sent_memory *memory,
                                    uint64_t now_ns);

#endif
