/* Times one operation on secrets from two or three groups, taken in random order. */
#ifndef OG_TESTS_TIMING_EXPERIMENT_H
#define OG_TESTS_TIMING_EXPERIMENT_H

#include <err.h>
#include <stdlib.h>

#include "kernels/backend.h"
#include "tests/timing/welch.h"

enum {
    /* Operations at a time. A GPU runs each on multiprocessors of its own. */
    OG_SIDE_BY_SIDE = 6,
    OG_AES_JOB_BYTES = 16 << 10,

    /*
     * A leaky variant lets the group decide something that the device treats as public. Group 0
     * gets one more set bit in e, which costs a few products in square-and-multiply, or a longer
     * AES job.
     */
    OG_LEAKY_E = 65539,
    OG_LEAKY_AES_JOB_BYTES = 2 * OG_AES_JOB_BYTES,
};

struct og_plan {
    struct og_backend *backend; /* for the kernels */
    const char *socket;         /* for decryption */
    int bits;
    int variant;        /* a queue depth for the RSA kernels, and a padding for decryption */
    const char *kernel; /* the RSA kernel that every batch must reach */
    bool leaky;
    uint64_t seed;
};

/* The kernel that one operation of the plan's size reaches at its depth. */
const char *og_find_kernel(const struct og_plan *plan);

/* Each fills all the times, checks every result, and exits if one is wrong. */
void og_time_exponents(const struct og_plan *plan, struct og_timing *times, size_t count);
void og_time_inputs(const struct og_plan *plan, struct og_timing *times, size_t count);
void og_time_aes_keys(const struct og_plan *plan, struct og_timing *times, size_t count);
void og_time_decryptions(const struct og_plan *plan, struct og_timing *times, size_t count);

static inline void og_insist(bool condition, const char *otherwise)
{
    if (!condition)
        errx(EXIT_FAILURE, "%s", otherwise);
}

#endif
