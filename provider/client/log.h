/*
 * What the provider decides, for a person who asked with OSSL_GPU_LOG=PATH or OSSL_GPU_LOG=stderr.
 * Each line is a JSON object with "time", "pid", "program" and one of these as "event":
 *
 *   loaded       the provider or the library has started; "offload" is its setting
 *   not_loaded   it cannot work in this program; "problem" says why
 *   dialled      with "socket" and "result", when that result is new
 *   device       work has begun to go to the device; "work" is rsa or aes
 *   cpu          the same for the CPU, with "reason"
 *   totals       at the end, with every counter that is not zero
 *
 * The same device or cpu line comes at most once in 10 s. Nothing about a key or a message is ever
 * written.
 */
#ifndef OG_CLIENT_LOG_H
#define OG_CLIENT_LOG_H

#include <stdbool.h>

#include "client/counts.h"

/* While loading: the host may later change its user or its root. Later calls do nothing. */
void og_client_log_open(void);
bool og_client_log_is_on(void);

/* `fields` holds names and texts in turn, and ends with NULL. `counts` may be NULL. */
void og_client_log(const char *event, const char *const *fields,
                   const struct og_client_counts *counts);

#endif
