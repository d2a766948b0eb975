#include "tools/pmkrsa/modular.h"

#include <endian.h>
#include <string.h>

typedef unsigned __int128 double_limb;

void og_limbs_read(uint64_t *number, const uint8_t *bytes, size_t limbs)
{
    for (size_t i = 0; i < limbs; i++) {
        memcpy(&number[i], bytes + 8 * (limbs - 1 - i), 8);
        number[i] = be64toh(number[i]);
    }
}

void og_limbs_write(uint8_t *bytes, const uint64_t *number, size_t limbs)
{
    for (size_t i = 0; i < limbs; i++) {
        uint64_t limb = htobe64(number[i]);
        memcpy(bytes + 8 * (limbs - 1 - i), &limb, 8);
    }
}

void og_modulus_init(struct og_modulus *modulus, const uint8_t *bytes, size_t limbs)
{
    modulus->limbs = limbs;
    og_limbs_read(modulus->n, bytes, limbs);

    /* Newton's iteration, from the three bits in which an odd number is its own inverse. */
    uint64_t inverse = modulus->n[0];
    for (int step = 0; step < 5; step++)
        inverse *= 2 - modulus->n[0] * inverse;
    modulus->factor = 0 - inverse;
}

/* Subtracts N under a mask. Returns the borrow; the difference may be NULL. */
static uint64_t subtract_modulus(const struct og_modulus *modulus, uint64_t *difference,
                                 const uint64_t *number, uint64_t mask)
{
    uint64_t borrow = 0;

    /* Hides that the mask has two values only, so that it cannot become a branch. */
    __asm__("" : "+r"(mask));
    for (size_t i = 0; i < modulus->limbs; i++) {
        double_limb limb = (double_limb)number[i] - (modulus->n[i] & mask) - borrow;
        if (difference != NULL)
            difference[i] = (uint64_t)limb;
        borrow = (uint64_t)(limb >> 64) & 1;
    }
    return borrow;
}

bool og_mod_contains(const struct og_modulus *modulus, const uint64_t *number)
{
    return subtract_modulus(modulus, NULL, number, UINT64_MAX);
}

/* The sum of one column's products. */
struct column {
    uint64_t low, middle, high;
};

static inline void accumulate(struct column *sum, uint64_t a, uint64_t b)
{
#ifdef __x86_64__
    /* Compilers make twice as many instructions of the portable form. */
    __asm__("mulq %[b]; addq %%rax, %[low]; adcq %%rdx, %[middle]; adcq $0, %[high]"
            : [low] "+r"(sum->low), [middle] "+r"(sum->middle), [high] "+r"(sum->high), "+a"(a)
            : [b] "rm"(b)
            : "rdx", "cc");
#else
    double_limb low = (double_limb)a * b + sum->low;
    double_limb middle = (low >> 64) + sum->middle;
    *sum = (struct column){(uint64_t)low, (uint64_t)middle, sum->high + (uint64_t)(middle >> 64)};
#endif
}

/*
 * a * b / R, or a / R, column by column. `digits` holds the multiple of N, and then the result as
 * that is used up.
 */
__attribute__((always_inline)) static inline void montgomery(const struct og_modulus *modulus,
                                                             uint64_t *result, const uint64_t *a,
                                                             const uint64_t *b, bool has_b)
{
    const size_t limbs = modulus->limbs;
    const uint64_t *n = modulus->n;
    uint64_t digits[OG_MOST_LIMBS];
    struct column sum = {0};

    for (size_t k = 0; k < limbs; k++) {
#pragma GCC unroll 4
        for (size_t i = 0; i < k; i++) {
            if (has_b)
                accumulate(&sum, a[i], b[k - i]);
            accumulate(&sum, digits[i], n[k - i]);
        }
        accumulate(&sum, a[k], has_b ? b[0] : 1);
        digits[k] = sum.low * modulus->factor;
        accumulate(&sum, digits[k], n[0]);
        sum = (struct column){sum.middle, sum.high, 0};
    }
    for (size_t k = 0; k < limbs; k++) {
#pragma GCC unroll 4
        for (size_t i = k + 1; i < limbs; i++) {
            if (has_b)
                accumulate(&sum, a[i], b[limbs + k - i]);
            accumulate(&sum, digits[i], n[limbs + k - i]);
        }
        digits[k] = sum.low;
        sum = (struct column){sum.middle, sum.high, 0};
    }
    /* With its top bit in sum.low, the value is below 2N. */
    uint64_t is_reduced = subtract_modulus(modulus, NULL, digits, UINT64_MAX) & ~sum.low;
    subtract_modulus(modulus, result, digits, is_reduced - 1);
    explicit_bzero(digits, limbs * sizeof(*digits));
}

void og_mod_multiply(const struct og_modulus *modulus, uint64_t *result, const uint64_t *a,
                     const uint64_t *b)
{
    montgomery(modulus, result, a, b, true);
}

void og_mod_reduce(const struct og_modulus *modulus, uint64_t *result, const uint64_t *a)
{
    montgomery(modulus, result, a, NULL, false);
}

bool og_mod_divide_all(const struct og_modulus *modulus, uint64_t *dividends,
                       const uint64_t *divisors, size_t stride, size_t count, uint64_t *scratch)
{
    const size_t limbs = modulus->limbs;

    if (count == 0)
        return true;
    /* Entry i becomes P(i), the product of divisors 0 to i over R^i. */
    memcpy(scratch, divisors, limbs * sizeof(*scratch));
    for (size_t i = 1; i < count; i++)
        og_mod_multiply(modulus, scratch + i * limbs, scratch + (i - 1) * limbs,
                        divisors + i * stride);

    /* Each turn begins with R / P(i) here; P(i - 1) times that, over R, is R / divisor i. */
    uint64_t *inverse = scratch + (count - 1) * limbs;
    bool invertible = og_mod_invert(modulus, inverse, inverse);
    for (size_t i = count - 1; i > 0; i--) {
        uint64_t *own = scratch + (i - 1) * limbs;
        og_mod_multiply(modulus, own, own, inverse);
        og_mod_multiply(modulus, dividends + i * stride, dividends + i * stride, own);
        og_mod_multiply(modulus, inverse, inverse, divisors + i * stride);
    }
    og_mod_multiply(modulus, dividends, dividends, inverse);
    return invertible;
}
