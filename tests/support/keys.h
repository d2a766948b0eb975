/* Repeatable RSA test keys of any shape, without the wait for large primes. */
#ifndef OG_TESTS_KEYS_H
#define OG_TESTS_KEYS_H

#include <stdint.h>

#include <openssl/rsa.h>

#include "kernels/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

enum og_prime_shape {
    OG_PRIME_RANDOM,  /* the top two bits set, as key generators make them */
    OG_PRIME_LOWEST,  /* just above 2^(bits - 1) */
    OG_PRIME_HIGHEST, /* just below 2^bits: nearly all its words are all ones */
};

/* The same arguments give the same key; `variant` picks among keys of one shape. Never NULL. */
RSA *og_test_key(int p_bits, int q_bits, enum og_prime_shape shape, uint64_t e, unsigned variant);

/* Takes over both factors, and treats them as primes whether or not they are. Never NULL. */
RSA *og_test_key_from_factors(BIGNUM *p, BIGNUM *q, uint64_t exponent);

/* `numbers` points into `bytes`, so this is not copied. */
struct og_test_numbers {
    struct og_key_numbers numbers;
    uint8_t bytes[6][OG_BACKEND_NUMBER_BYTES];
};

void og_test_key_numbers(const RSA *key, struct og_test_numbers *out);

#ifdef __cplusplus
}
#endif

#endif
