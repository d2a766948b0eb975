/* Asking the service about itself. */
#ifndef OG_CLIENT_TRANSPORT_STATUS_QUERY_H
#define OG_CLIENT_TRANSPORT_STATUS_QUERY_H

#include "base/must_use.h"
#include "client/settings.h"
#include "protocol/status.h"

enum {
    OG_STATUS_ERROR_BYTES = 512,
};

enum og_query_outcome {
    OG_QUERY_FAILED, /* for another cause than the next three */
    OG_QUERY_NO_SERVICE,
    OG_QUERY_UNTRUSTED,
    OG_QUERY_NOT_ADMITTED,
    OG_QUERY_ANSWERED,
};

struct og_status_answer {
    enum og_query_outcome outcome;
    char error[OG_STATUS_ERROR_BYTES]; /* names each socket tried, and what was wrong with it */
    struct og_status status;           /* all zeros unless it answered */
};

/*
 * Finds the service as a client does, but never starts one, and waits at most `timeout_ms` for its
 * answer. `clients` is NULL, or has room for OG_STATUS_MOST_CLIENTS rows.
 */
OG_MUST_USE bool og_status_query(const struct og_settings *settings, unsigned timeout_ms,
                                 struct og_status_answer *answer, struct og_status_client *clients);

#endif
