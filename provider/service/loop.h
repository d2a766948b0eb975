/* The scheduler's loop: what it does on each turn, and when it spins, naps or sleeps. */
#ifndef OG_SERVICE_LOOP_H
#define OG_SERVICE_LOOP_H

#include "base/must_use.h"
#include "service/state.h"

/* Returns OG_END_STOPPED, OG_END_DEVICE_STUCK or OG_END_FAILED. */
OG_MUST_USE enum og_service_end og_loop_run(struct og_service *service, size_t cores);

#endif
