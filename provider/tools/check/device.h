/* The service, and the driver and device behind it. */
#ifndef OG_TOOLS_CHECK_DEVICE_H
#define OG_TOOLS_CHECK_DEVICE_H

#include "tools/check/program.h"
#include "tools/status/ask.h"
#include "tools/status/fields.h"

/* `was_started`: by this check's trial. */
void og_check_service(const struct og_program *program, const struct og_status_answer *answer,
                      bool was_started);

#endif
