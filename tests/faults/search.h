/* Looks for bytes in the memory of a dumpable child process. */
#ifndef OG_TESTS_SEARCH_H
#define OG_TESTS_SEARCH_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    OG_NEEDLE_BYTES = 16,
};

struct og_needle {
    uint8_t bytes[OG_NEEDLE_BYTES];
};

/* How many of its writable mappings hold any of the needles. */
size_t og_search_process(pid_t process, const struct og_needle *needles, size_t count);

#endif
