/*
 * The vocabulary for secrets on the host. A mask is 0 or all ones. Numbers are arrays of 32-bit
 * words, least significant first. In every function here, only the lengths are public.
 */
#ifndef OG_KERNELS_CONSTANT_TIME_H
#define OG_KERNELS_CONSTANT_TIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The empty asm hides that the result has two values only, so it cannot become a branch. */
static inline uint32_t og_ct_mask_of_bit(uint32_t bit)
{
    uint32_t mask = 0U - bit;
    __asm__("" : "+r"(mask));
    return mask;
}

static inline uint32_t og_ct_mask_if_zero(uint32_t value)
{
    return og_ct_mask_of_bit((uint32_t)(((uint64_t)value - 1) >> 63));
}

static inline uint32_t og_ct_select(uint32_t mask, uint32_t if_set, uint32_t if_clear)
{
    return if_clear ^ (mask & (if_set ^ if_clear));
}

/* Declares a value public. It stays out of line, so that a test can stand in for it. */
uint32_t og_ct_reveal(uint32_t value);

uint32_t og_ct_mask_if_equal(const uint32_t *a, const uint32_t *b, size_t words);
uint32_t og_ct_mask_if_word(const uint32_t *a, size_t words, uint32_t value);

/* Returns the borrow. The difference may be either operand. */
uint32_t og_ct_subtract(uint32_t *difference, const uint32_t *a, const uint32_t *b, size_t words);
uint32_t og_ct_subtract_word(uint32_t *difference, const uint32_t *a, size_t words, uint32_t value);

/* The product has a_words + b_words words and overlaps neither operand. */
void og_ct_multiply(uint32_t *product, const uint32_t *a, size_t a_words, const uint32_t *b,
                    size_t b_words);

/*
 * The divisor is not zero. The remainder is as long as the divisor; the quotient is as long as the
 * dividend, or NULL. Nothing overlaps.
 */
void og_ct_divide(uint32_t *quotient, uint32_t *remainder, const uint32_t *dividend,
                  size_t dividend_words, const uint32_t *divisor, size_t divisor_words);

#ifdef __cplusplus
}
#endif

#endif
