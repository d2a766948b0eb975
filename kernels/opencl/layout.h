/* What the host and the kernels agree on. This file is both C and OpenCL C. */
#ifndef OG_KERNELS_OPENCL_LAYOUT_H
#define OG_KERNELS_OPENCL_LAYOUT_H

#if defined(__OPENCL_VERSION__) || defined(__OPENCL_C_VERSION__)
typedef uint uint32_t;
typedef ulong uint64_t;
#else
#include <stdint.h>
#endif

enum {
    /* On a GPU, how much of a number one work-item holds. */
    OG_CL_MEMBER_WORDS = 16,
    OG_CL_WINDOW_BITS = 4,
    OG_CL_TABLE_ENTRIES = 1 << OG_CL_WINDOW_BITS,
    /* How many numbers of scratch memory a team needs, modulo a prime and modulo n. */
    OG_CL_PRIME_SCRATCH = OG_CL_TABLE_ENTRIES + 4,
    OG_CL_MODULUS_SCRATCH = 4,
    OG_CL_GOOD = 1,
    OG_CL_CHECK_FAILED = 2,
};

enum og_cl_modulus_number {
    OG_CL_MODULUS,
    OG_CL_MODULUS_RADIX_SQUARED,
    OG_CL_MODULUS_RADIX_TO_E,
    OG_CL_MODULUS_NUMBERS,
};

enum og_cl_half_number {
    OG_CL_PRIME,
    OG_CL_PRIME_RADIX_SQUARED,
    OG_CL_EXPONENT_LESS_ONE,
    OG_CL_COEFFICIENT,
    OG_CL_HALF_NUMBERS,
};

/*
 * The head of a key image; its fields are public. The modulus's numbers follow and then, for a
 * private operation, those of each half. All are little-endian, and both lengths are even.
 */
struct og_cl_key {
    uint64_t e;
    uint32_t modulus_words;
    uint32_t prime_words;
    uint32_t serial; /* see struct og_rsa_words */
    uint32_t padding;
};

/* An operand's key: where its image is, and the serial number that must be found there. */
struct og_cl_key_reference {
    uint32_t offset;
    uint32_t serial;
};

/*
 * The head of a launch's one buffer. A key reference for each operand follows. Every offset
 * counts bytes from the start of the buffer.
 */
struct og_cl_job {
    uint32_t seed[8];       /* secret */
    uint64_t exponent_bits; /* the OR of the keys' public exponents */
    uint32_t count;
    uint32_t stride;
    uint32_t prime_words; /* the size class's; 0 for public operations */
    uint32_t input;
    uint32_t input_again; /* a copy from the host, which only the check reads */
    uint32_t output;
    uint32_t verdicts;
    uint32_t halves;
    uint32_t scratch;
};

enum {
    OG_CL_AES_JOBS = 128,
    OG_CL_AES_ROUND_KEYS = 15,
    /* A work-item encrypts this many bytes for each word in a slice. */
    OG_CL_AES_WORD_BYTES = 128,
    OG_CL_AES_CPU_SLICE_WORDS = 8,
    /* The check leaves this many work-items idle, to move each item to another group and lane. */
    OG_CL_AES_CHECK_SHIFT = 33,
};

struct og_cl_aes_job {
    uint64_t counter_high;
    uint64_t counter_low;
    uint32_t round_keys[4 * OG_CL_AES_ROUND_KEYS]; /* secret; columns */
    uint32_t first_item;
    uint32_t padding;
};

/*
 * The head of an AES launch's one buffer. Each work-item's bytes follow, to be XORed in place. Then
 * comes a second copy of all that, for the check.
 */
struct og_cl_aes_launch {
    struct og_cl_aes_job jobs[OG_CL_AES_JOBS];
    uint32_t job_count;
    uint32_t items;
    uint32_t agreed, disagreed; /* items, counted by the check in its own copy */
    uint32_t padding[28];
};

#endif
