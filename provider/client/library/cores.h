/* How many threads can run at once. */
#ifndef OG_LIBRARY_CORES_H
#define OG_LIBRARY_CORES_H

#include <sched.h>
#include <unistd.h>

static inline unsigned og_core_count(void)
{
    cpu_set_t allowed;
    long count = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);

    return count > 0 ? (unsigned)count : 1;
}

#endif
