/* How much of the machine's processors this process may use. */
#ifndef OG_BASE_CORES_H
#define OG_BASE_CORES_H

#include <stdbool.h>

/* How many threads can run all the time: by affinity, and by cgroup quota rounded up. */
unsigned og_core_count(void);

/* Whether a quota allows less than the affinity does, so that a spin is paid for in useful work. */
bool og_cores_are_rationed(void);

/*
 * The tightest quota on the way from this process's cgroup up, in cores; 0 if there is none. `root`
 * goes before /proc and /sys. The two above read it once in a process.
 */
double og_cgroup_quota(const char *root);

#endif
