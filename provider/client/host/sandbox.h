/*
 * A seccomp filter may kill the host for any system call that it did not foresee, and cannot be
 * asked which those are. So under a filter, work stays on the CPU unless offload was requested.
 */
#ifndef OG_CLIENT_HOST_SANDBOX_H
#define OG_CLIENT_HOST_SANDBOX_H

#include <stdbool.h>

#include "client/settings.h"

/*
 * While the provider loads, when files may be read. Notes whether a filter is there already, which
 * it returns, and whether this machine shows any sign of a GPU or a service.
 */
bool og_sandbox_inspect(const struct og_settings *settings);

/*
 * Whether the calling thread must make no system call for offload. To learn of a later filter it
 * calls prctl, but only where offload might follow: some filters kill even for that.
 */
bool og_sandbox_forbids(bool offload_was_requested);

/* Whether that is for want of anything to offload to. */
bool og_sandbox_saw_no_device(void);

#endif
