#include "kernels/common/montgomery.h"

#include <string.h>

#include "kernels/common/constant_time.h"
#include "kernels/common/rsa_key.h"

uint32_t og_montgomery_factor(uint32_t lowest_word)
{
    /* An odd number is its own inverse mod 8, and each of Newton's steps doubles the good bits. */
    uint32_t inverse = lowest_word;
    for (int bits = 3; bits < 32; bits *= 2)
        inverse *= 2 - lowest_word * inverse;
    return 0U - inverse;
}

/* `value`, with `carry` as one more bit on top, is below twice the modulus. Nothing overlaps. */
static void reduce_once(uint32_t *result, const uint32_t *value, uint32_t carry,
                        const uint32_t *modulus, size_t words)
{
    uint32_t keep = og_ct_mask_of_bit(og_ct_subtract(result, value, modulus, words) & ~carry);
    for (size_t i = 0; i < words; i++)
        result[i] = og_ct_select(keep, value[i], result[i]);
}

static void double_in_place(uint32_t *value, const uint32_t *modulus, size_t words,
                            uint32_t *scratch)
{
    uint32_t carry = 0;
    for (size_t i = 0; i < words; i++) {
        scratch[i] = value[i] << 1 | carry;
        carry = value[i] >> 31;
    }
    reduce_once(value, scratch, carry, modulus, words);
}

/* value = value * other / R. They may be the same. */
static void multiply_in_place(uint32_t *value, const uint32_t *other, const uint32_t *modulus,
                              size_t words, uint32_t *scratch)
{
    uint32_t factor = og_montgomery_factor(modulus[0]);
    uint64_t overflow = 0;

    og_ct_multiply(scratch, value, words, other, words);
    for (size_t i = 0; i < words; i++) {
        uint32_t multiple = scratch[i] * factor;
        uint64_t carry = 0;
        for (size_t j = 0; j < words; j++) {
            carry += (uint64_t)multiple * modulus[j] + scratch[i + j];
            scratch[i + j] = (uint32_t)carry;
            carry >>= 32;
        }
        overflow += carry + scratch[i + words];
        scratch[i + words] = (uint32_t)overflow;
        overflow >>= 32;
    }
    reduce_once(value, scratch + words, (uint32_t)overflow, modulus, words);
}

void og_montgomery_radix_squared(uint32_t *square, const uint32_t *modulus, size_t words,
                                 size_t used_words)
{
    uint32_t scratch[2 * OG_KEY_WORDS] = {0};

    /* Doubling reaches 2^words * R, and five squarings raise its first factor to the 32nd power. */
    memset(square, 0, words * sizeof(*square));
    square[used_words - 1] = 1;
    for (size_t power = 32 * (used_words - 1); power < 33 * words; power++)
        double_in_place(square, modulus, words, scratch);
    for (int i = 0; i < 5; i++)
        multiply_in_place(square, square, modulus, words, scratch);
    explicit_bzero(scratch, sizeof(scratch));
}

void og_montgomery_radix_power(uint32_t *power, const uint32_t *square, const uint32_t *modulus,
                               size_t words, uint64_t exponent)
{
    uint32_t scratch[2 * OG_KEY_WORDS] = {0};

    /* In Montgomery form, R^2 stands for R, and R^exponent for R^(exponent - 1). */
    const uint64_t steps = exponent - 1;
    memcpy(power, square, words * sizeof(*power));
    for (int bit = 62 - __builtin_clzll(steps); bit >= 0; bit--) {
        multiply_in_place(power, power, modulus, words, scratch);
        if (steps >> bit & 1)
            multiply_in_place(power, square, modulus, words, scratch);
    }
}
