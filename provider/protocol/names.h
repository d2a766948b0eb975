/* The snake_case names under which counters and states are reported. */
#ifndef OG_PROTOCOL_NAMES_H
#define OG_PROTOCOL_NAMES_H

#include "protocol/protocol.h"

/* Both return static text, "unknown" for a value out of range. */
const char *og_cpu_reason_name(enum og_cpu_reason reason);
const char *og_service_state_name(enum og_service_state state);

#endif
