/* The service's status for people, for programs and for Prometheus. */
#ifndef OG_TOOLS_STATUS_VIEWS_H
#define OG_TOOLS_STATUS_VIEWS_H

#include <stdio.h>

#include "tools/status/fields.h"

/* Rates run from `before`, or from the service's start if that is no answer of the same service. */
void og_status_print_table(FILE *out, const struct og_status *now, const struct og_status *before);
void og_status_print_list(FILE *out, const struct og_status_list *list);
/* One line: the state, and the reason if there is no device. */
void og_status_print_state(FILE *out, const struct og_status *status);

/* One line. `clients` may be NULL. */
void og_status_print_json(FILE *out, const struct og_status *status,
                          const struct og_status_list *clients);

/* If `status` is NULL, only ossl_gpu_up. */
void og_status_print_prometheus(FILE *out, const struct og_status *status);

#endif
