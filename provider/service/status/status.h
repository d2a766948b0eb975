/* The answer to STATUS. */
#ifndef OG_SERVICE_STATUS_STATUS_H
#define OG_SERVICE_STATUS_STATUS_H

#include "service/state.h"

void og_status_send(const struct og_service *service, int socket);

#endif
