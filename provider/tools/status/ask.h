/* What the commands that ask the service for its status share. */
#ifndef OG_TOOLS_STATUS_ASK_H
#define OG_TOOLS_STATUS_ASK_H

#include "client/transport/status_query.h"

#define OG_SERVICE_OPTIONS_USAGE                                                                   \
    "  --socket S          a path or @abstract-name; default: $OSSL_GPU_SOCKET, else the\n"        \
    "                      system's service, else this user's\n"                                   \
    "  --service-user U    who runs the service, if neither root nor ossl-gpu\n"

/* Takes those two as the letters 's' and 'u'. Returns NULL, or what is wrong. */
OG_MUST_USE const char *og_set_service_option(struct og_settings *settings, int letter,
                                              const char *value,
                                              char error[OG_SETTING_ERROR_BYTES]);

/* As og_status_query. */
OG_MUST_USE bool og_ask_service(const struct og_settings *settings, struct og_status_answer *answer,
                                struct og_status_client *clients);

/* Whether the answer's process ids mean the same here. */
bool og_shares_pids_with(const struct og_status *status);

#endif
