/*
 * How work asks the test build of the kernels for damage: by a tag, as kernels/common/fault_sites.h
 * describes. Other work, the service's known-answer tests included, comes out right. This file is
 * also OpenCL C.
 */
#ifndef OG_TESTS_TAMPERING_TAGS_H
#define OG_TESTS_TAMPERING_TAGS_H

#ifdef __CUDACC__
#define OG_TAG_FUNCTION static inline __host__ __device__
#else
#define OG_TAG_FUNCTION static inline
#endif

enum {
    /* In place of a site: CUDA's AES kernel traps. */
    OG_TRAP = 0xff,
};

/* Odd, so that it can be an exponent. Neighbouring counters are no tags. `bit` is below 32. */
OG_TAG_FUNCTION unsigned long og_tampering_tag(unsigned site, unsigned bit)
{
    return (0xfa170000UL | site << 8 | bit) << 32 | 1;
}

/*
 * What to XOR into a word: one bit, except in an AES round. There each `unit` always errs in a way
 * of its own, which only a second computation on another unit finds.
 */
#define OG_DAMAGE(site, tag, unit)                                                                 \
    og_damage(site, tag, (site) == OG_SITE_AES_ROUND ? (unit) + 1 : 0)

OG_TAG_FUNCTION unsigned og_damage(unsigned site, unsigned long tag, unsigned pattern)
{
    const unsigned bit = tag >> 32 & 31;

    if (tag != og_tampering_tag(site, bit))
        return 0;
    return pattern != 0 ? pattern << bit % 16 : 1U << bit;
}

#endif
