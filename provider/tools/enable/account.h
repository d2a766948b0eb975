/* A unit's user may own its configuration, so root neither reads that nor runs what it names. */
#ifndef OG_TOOLS_ENABLE_ACCOUNT_H
#define OG_TOOLS_ENABLE_ACCOUNT_H

#include "tools/check/imitation.h"
#include "tools/enable/unit.h"

/*
 * As whom systemd starts the unit, once it is enabled. NULL if that is root, or if we are not root
 * or the tree is another system's. A user who exists only while it runs is replaced by nobody.
 */
const struct og_identity *og_unit_identity(const struct og_unit *unit);

/* Whether the identity is such a replacement. */
bool og_is_nobody(const struct og_identity *identity);

#endif
