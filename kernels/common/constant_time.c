#include "kernels/common/constant_time.h"

#include <string.h>

uint32_t og_ct_reveal(uint32_t value)
{
    return value;
}

uint32_t og_ct_mask_if_equal(const uint32_t *a, const uint32_t *b, size_t words)
{
    uint32_t difference = 0;
    for (size_t i = 0; i < words; i++)
        difference |= a[i] ^ b[i];
    return og_ct_mask_if_zero(difference);
}

uint32_t og_ct_mask_if_word(const uint32_t *a, size_t words, uint32_t value)
{
    uint32_t difference = a[0] ^ value;
    for (size_t i = 1; i < words; i++)
        difference |= a[i];
    return og_ct_mask_if_zero(difference);
}

uint32_t og_ct_subtract(uint32_t *difference, const uint32_t *a, const uint32_t *b, size_t words)
{
    uint64_t borrow = 0;
    for (size_t i = 0; i < words; i++) {
        uint64_t column = (uint64_t)a[i] - b[i] - borrow;
        difference[i] = (uint32_t)column;
        borrow = column >> 63;
    }
    return (uint32_t)borrow;
}

uint32_t og_ct_subtract_word(uint32_t *difference, const uint32_t *a, size_t words, uint32_t value)
{
    uint64_t borrow = value;
    for (size_t i = 0; i < words; i++) {
        uint64_t column = a[i] - borrow;
        difference[i] = (uint32_t)column;
        borrow = column >> 63;
    }
    return (uint32_t)borrow;
}

void og_ct_multiply(uint32_t *product, const uint32_t *a, size_t a_words, const uint32_t *b,
                    size_t b_words)
{
    memset(product, 0, b_words * sizeof(*product));
    for (size_t i = 0; i < a_words; i++) {
        uint64_t carry = 0;
        for (size_t j = 0; j < b_words; j++) {
            carry += (uint64_t)a[i] * b[j] + product[i + j];
            product[i + j] = (uint32_t)carry;
            carry >>= 32;
        }
        product[i + b_words] = (uint32_t)carry;
    }
}

/* One step of long division: appends `bit` to the remainder and returns the quotient's next bit. */
static uint32_t divide_step(uint32_t *remainder, uint32_t bit, const uint32_t *divisor,
                            size_t words)
{
    uint64_t borrow = 0;
    for (size_t i = 0; i < words; i++) {
        uint32_t shifted = remainder[i] << 1 | bit;
        bit = remainder[i] >> 31;
        remainder[i] = shifted;
        borrow = ((uint64_t)shifted - divisor[i] - borrow) >> 63;
    }

    uint32_t fits = og_ct_mask_of_bit(bit | ((uint32_t)borrow ^ 1));
    borrow = 0;
    for (size_t i = 0; i < words; i++) {
        uint64_t column = (uint64_t)remainder[i] - (divisor[i] & fits) - borrow;
        remainder[i] = (uint32_t)column;
        borrow = column >> 63;
    }
    return fits & 1;
}

void og_ct_divide(uint32_t *quotient, uint32_t *remainder, const uint32_t *dividend,
                  size_t dividend_words, const uint32_t *divisor, size_t divisor_words)
{
    memset(remainder, 0, divisor_words * sizeof(*remainder));
    for (size_t i = dividend_words; i-- > 0;) {
        uint32_t word = 0;
        for (int bit = 31; bit >= 0; bit--)
            word =
                word << 1 | divide_step(remainder, dividend[i] >> bit & 1, divisor, divisor_words);
        if (quotient != NULL)
            quotient[i] = word;
    }
}
