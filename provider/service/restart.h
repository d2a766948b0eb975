/*
 * ossl-gpud in a new process. A driver that failed to start, or met a fault, keeps that failure for
 * as long as the process lives.
 */
#ifndef OG_SERVICE_RESTART_H
#define OG_SERVICE_RESTART_H

#include "base/must_use.h"
#include "service/service.h"

/* Runs `ossl-gpud --probe` and waits for it. */
OG_MUST_USE bool og_opens_in_new_process(const struct og_service_options *options);

/*
 * Executes this program again, under the same process id. Its sockets keep listening meanwhile, so
 * clients wait in their queues and no rival starts. Returns, with errno, only on failure.
 */
void og_restart(const struct og_service_options *options, char **arguments);

/* Whether this process is such a restart. If so, fills in the options' listeners and history. */
OG_MUST_USE bool og_resume_after_restart(const struct og_service_options *options);

#endif
