/* Waiting for the device on the calling thread. */
#ifndef OG_CLIENT_BLOCKING_H
#define OG_CLIENT_BLOCKING_H

#include "client/pending.h"

/* Returns once the published request is settled. */
void og_block_until_settled(struct og_pending *pending);

#endif
