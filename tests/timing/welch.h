/* Whether two groups of times differ, by Welch's t-test as dudect applies it. */
#ifndef OG_TESTS_TIMING_WELCH_H
#define OG_TESTS_TIMING_WELCH_H

#include <stddef.h>
#include <stdint.h>

/* Chance alone passes this about once in 150,000 comparisons. */
#define OG_LEAKING_T 4.5

struct og_timing {
    uint64_t ns;
    unsigned group;
};

struct og_difference {
    size_t fewest; /* times in the smaller group */
    double median_ns;
    double t;             /* the largest in magnitude; NAN if the times allow no test */
    double ns;            /* the first group's mean less the second's, where t was found */
    double resolution_ns; /* the least difference that would have reached OG_LEAKING_T */
};

/*
 * Interruptions give times a long tail that hides small differences, so the test is repeated with
 * ever more of the slowest left out. Sorts the times.
 */
struct og_difference og_compare_groups(struct og_timing *times, size_t count, unsigned first,
                                       unsigned second);

#endif
