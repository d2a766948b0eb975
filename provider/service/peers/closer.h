/*
 * Closes descriptors on a thread of its own. Closing one that a client chose, or a socket with such
 * descriptors unread in it, can block: a lingering TCP socket does, and so may a FUSE file.
 * The thread cuts lingering short with SIGURG, for which it installs a handler.
 */
#ifndef OG_SERVICE_PEERS_CLOSER_H
#define OG_SERVICE_PEERS_CLOSER_H

#include <stdbool.h>

#include "base/must_use.h"

struct og_closer {
    int pipe; /* -1 unless started */
};

OG_MUST_USE bool og_closer_start(struct og_closer *closer);
/* The thread ends by itself once it has closed everything. */
void og_closer_stop(struct og_closer *closer);
void og_close_later(const struct og_closer *closer, int descriptor);

#endif
