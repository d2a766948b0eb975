/* Asking the service about itself. */
#ifndef OG_CLIENT_TRANSPORT_STATUS_QUERY_H
#define OG_CLIENT_TRANSPORT_STATUS_QUERY_H

#include "client/settings.h"

enum {
    OG_STATUS_ERROR_BYTES = 512,
};

/*
 * Finds the service as a client does, but never starts one. Returns its JSON text, which the caller
 * frees with free(), or NULL and a message that names each socket tried and what was wrong with it.
 * Waits at most `timeout_ms` for the answer.
 */
char *og_status_query(const struct og_settings *settings, unsigned timeout_ms,
                      char error[OG_STATUS_ERROR_BYTES]);

#endif
