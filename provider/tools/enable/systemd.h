/* Putting changed files into effect on the running system. */
#ifndef OG_TOOLS_ENABLE_SYSTEMD_H
#define OG_TOOLS_ENABLE_SYSTEMD_H

#include "tools/enable/plan.h"

/* The unit if it is running, or the running instances of a template. */
struct og_list og_running_units(const struct og_unit *unit);

/* Those that do not run as the plan says, although the files do. An earlier run was cut off. */
struct og_list og_outdated_units(const struct og_plan *plan, const struct og_list *running);
/* Likewise: systemd has not read the unit's files, or the service does not admit its groups. */
bool og_needs_reload(const struct og_plan *plan);
bool og_service_is_outdated(const struct og_plan *plan);

/* These three return NULL, or what went wrong. */
const char *og_validate_server(const struct og_plan *plan);
/* Has systemd read the files again. The service is restarted only if it runs. */
const char *og_reload_units(bool restarts_service);
/* Tries them all, and fails unless all still run a moment later. */
const char *og_restart_units(const struct og_list *units);

/* Runs `ossl-gpu check` on a process of the running unit, and returns its exit status. */
int og_check_unit(const struct og_plan *plan, const char *name);

#endif
