/* Logs refused peers. Anyone may connect, so a minute has room for a few lines only. */
#ifndef OG_SERVICE_STATUS_REFUSALS_H
#define OG_SERVICE_STATUS_REFUSALS_H

#include <stdio.h>
#include <sys/types.h>

#include "protocol/protocol.h"

enum {
    OG_REFUSALS_PER_MINUTE = 8,
};

/* All zeros at first. Each user is logged once a minute, so that one cannot hide the others. */
struct og_refusals {
    uint64_t minute_ends_ns;
    uid_t logged[OG_REFUSALS_PER_MINUTE];
    size_t logged_count;
    uint64_t unlogged; /* since the last line */
};

void og_log_refusal(struct og_refusals *refusals, FILE *log, uint64_t now_ns, int socket,
                    enum og_welcome reason);

#endif
