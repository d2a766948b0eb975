/*
 * Arithmetic modulo an odd number N whose length is a multiple of 64 bits, with R = 2^bits. Numbers
 * are 64-bit limbs, least significant first, and below N. Only N and the counts are public.
 */
#ifndef OG_PMKRSA_MODULAR_H
#define OG_PMKRSA_MODULAR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    OG_MOST_LIMBS = 128,
};

struct og_modulus {
    size_t limbs;
    uint64_t factor; /* -1 / N mod 2^64 */
    uint64_t n[OG_MOST_LIMBS];
};

/* Bytes are big-endian, eight for each limb. */
void og_modulus_init(struct og_modulus *modulus, const uint8_t *bytes, size_t limbs);
void og_limbs_read(uint64_t *number, const uint8_t *bytes, size_t limbs);
void og_limbs_write(uint8_t *bytes, const uint64_t *number, size_t limbs);

/* Takes any number. */
bool og_mod_contains(const struct og_modulus *modulus, const uint64_t *number);

/* a * b / R. The result may be either operand. */
void og_mod_multiply(const struct og_modulus *modulus, uint64_t *result, const uint64_t *a,
                     const uint64_t *b);

/* a / R, in half the time. */
void og_mod_reduce(const struct og_modulus *modulus, uint64_t *result, const uint64_t *a);

/* R / number, which may be in place. False, with a useless result, if there is no inverse. */
bool og_mod_invert(const struct og_modulus *modulus, uint64_t *result, const uint64_t *number);

/*
 * Divides each of `count` dividends by its divisor, in place, with one inversion in all. Numbers of
 * one kind are `stride` limbs apart. `scratch` holds `count` numbers, and is left secret.
 */
bool og_mod_divide_all(const struct og_modulus *modulus, uint64_t *dividends,
                       const uint64_t *divisors, size_t stride, size_t count, uint64_t *scratch);

#endif
