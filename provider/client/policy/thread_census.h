/* How many threads of a process have lately been at work. Pure: the caller supplies times. */
#ifndef OG_CLIENT_POLICY_THREAD_CENSUS_H
#define OG_CLIENT_POLICY_THREAD_CENSUS_H

#include <stdint.h>

/* All zeros is a process that has done nothing. */
struct og_thread_census {
    uint64_t period;
    unsigned in_this_period, in_last_period;
};

/* For each operation. `mark` belongs to the calling thread, and is 0 before its first. */
void og_thread_census_add(struct og_thread_census *census, uint64_t *mark, uint64_t now_ns);
/* As of the last operation. */
unsigned og_thread_census_count(const struct og_thread_census *census);

#endif
