/*
 * Constants for Montgomery arithmetic modulo an odd number above 1, with the radix
 * R = 2^(32 * words). The modulus may be secret, and may have leading zero words.
 */
#ifndef OG_KERNELS_MONTGOMERY_H
#define OG_KERNELS_MONTGOMERY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* -1 / modulus mod 2^32, from the modulus's lowest word. */
uint32_t og_montgomery_factor(uint32_t lowest_word);

/*
 * R^2 mod modulus, for up to OG_KEY_WORDS words. The modulus is publicly known to reach word
 * `used_words` - 1, which saves time; 1 is always true. Only the two lengths are public.
 */
void og_montgomery_radix_squared(uint32_t *square, const uint32_t *modulus, size_t words,
                                 size_t used_words);

/* R^exponent mod modulus, given R^2. The exponent is at least 2. All of this is public. */
void og_montgomery_radix_power(uint32_t *power, const uint32_t *square, const uint32_t *modulus,
                               size_t words, uint64_t exponent);

#ifdef __cplusplus
}
#endif

#endif
