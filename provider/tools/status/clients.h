/* The service's rows about its clients, with names for the numbers in them. */
#ifndef OG_TOOLS_STATUS_CLIENTS_H
#define OG_TOOLS_STATUS_CLIENTS_H

#include "tools/status/fields.h"

/* Valid until the next call. A name that cannot be found out from here is empty. */
struct og_status_list og_describe_clients(const struct og_status *status,
                                          const struct og_status_client *rows);

#endif
