/* Seccomp filters for the calling thread, and for all that it later starts. */
#ifndef OG_TESTS_FILTER_H
#define OG_TESTS_FILTER_H

#include <stdbool.h>
#include <stddef.h>

/* These two kill the process for what they do not allow. A list holds at most 32 calls. */
bool og_allow_only(const int *calls, size_t count);
bool og_forbid(const int *calls, size_t count);

/* Makes madvise fail for this advice, as a kernel does that does not know it. */
bool og_refuse_advice(int advice);

#endif
