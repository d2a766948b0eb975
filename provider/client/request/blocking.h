/* Waiting for the device on the calling thread. */
#ifndef OG_CLIENT_REQUEST_BLOCKING_H
#define OG_CLIENT_REQUEST_BLOCKING_H

#include "client/request/pending.h"

/* Returns once the published request is settled. */
void og_block_until_settled(struct og_pending *pending);

#endif
