/*
 * A seccomp filter may kill the host for any system call that it did not foresee, and cannot be
 * asked which those are. So under a filter, work stays on the CPU unless offload was requested.
 */
#ifndef OG_CLIENT_SANDBOX_H
#define OG_CLIENT_SANDBOX_H

#include <stdbool.h>

/*
 * While the provider loads, when files may be read: notes a filter that is there already, which
 * then costs the host no system call at all.
 */
void og_sandbox_inspect(void);

/* Whether the calling thread must make no system call for offload. At most it calls prctl. */
bool og_sandbox_forbids(bool offload_was_requested);

#endif
