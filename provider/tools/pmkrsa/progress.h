/* A line on standard error that is redrawn, if that is a terminal. */
#ifndef OG_PMKRSA_PROGRESS_H
#define OG_PMKRSA_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct og_progress {
    const char *activity, *unit_name;
    uint64_t total, unit;
    bool visible;
    _Atomic uint64_t next_ns;
};

/* `total` is 0 if unknown. Amounts are shown in multiples of `unit`. */
void og_progress_begin(struct og_progress *progress, const char *activity, uint64_t total,
                       uint64_t unit, const char *unit_name);
/* From any thread. */
void og_progress_show(struct og_progress *progress, uint64_t done);
/* Erases the line. */
void og_progress_end(struct og_progress *progress);

#endif
