/* Reading what a stranger may have written: in a child, which can give up root, and not for long.
 */
#ifndef OG_TOOLS_CHECK_ISOLATION_H
#define OG_TOOLS_CHECK_ISOLATION_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/must_use.h"

/*
 * Calls `work` in a child. What it leaves in `state` comes back, with the scratch memory that it
 * took, which is then read-only. Returns NULL; or what went wrong, with `state` as it was.
 */
OG_MUST_USE const char *og_isolate(void (*work)(void *state), void *state, size_t bytes);

/* For a new child: ends it after this time, or never for 0, whatever its parent has blocked. */
void og_limit_time(unsigned seconds);

/* As waitpid. A child's new user could stop it, and so defeat its alarm: it is killed then. */
bool og_wait_for_child(pid_t child, int *status);

#endif
