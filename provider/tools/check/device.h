/* The service, and the driver and device behind it. */
#ifndef OG_TOOLS_CHECK_DEVICE_H
#define OG_TOOLS_CHECK_DEVICE_H

#include "tools/check/program.h"
#include "tools/status/snapshot.h"

/* Whether nothing listens on any socket that was tried. */
bool og_service_is_absent(const struct og_snapshot *status);

/* `was_started`: by this check's trial. */
void og_check_service(const struct og_program *program, const struct og_snapshot *status,
                      bool was_started);

#endif
