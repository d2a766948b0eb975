/* Starting this user's own service, without the host program noticing. */
#ifndef OG_CLIENT_TRANSPORT_AUTOSTART_H
#define OG_CLIENT_TRANSPORT_AUTOSTART_H

#include <stdbool.h>
#include <sys/types.h>

#include "client/settings.h"

/*
 * Returns the service's process id, or -1. It is not a child of this process. Nothing is started
 * under a root directory that the process has entered since this code was loaded.
 */
pid_t og_autostart(const struct og_settings *settings);

bool og_process_has_ended(pid_t process);

#endif
