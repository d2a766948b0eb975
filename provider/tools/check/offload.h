/* Tries what the files promise: a signature on the device. */
#ifndef OG_TOOLS_CHECK_OFFLOAD_H
#define OG_TOOLS_CHECK_OFFLOAD_H

#include "tools/check/program.h"

/* Unless the configuration `looks_right`, the module is tried without it. */
void og_check_offload(struct og_program *program, bool looks_right);

#endif
