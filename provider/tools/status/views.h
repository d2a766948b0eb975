/* The service's status on standard output, for people and for Prometheus. */
#ifndef OG_TOOLS_STATUS_VIEWS_H
#define OG_TOOLS_STATUS_VIEWS_H

#include "tools/status/snapshot.h"

/* Rates run from `before`, or from the service's start if that is no answer of the same service. */
void og_status_print_table(const struct og_snapshot *now, const struct og_snapshot *before);

/* Without an answer, only ossl_gpu_up. */
void og_status_print_prometheus(const struct og_snapshot *snapshot);

#endif
