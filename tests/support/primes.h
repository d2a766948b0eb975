/* Repeatable primes for test keys. */
#ifndef OG_TESTS_PRIMES_H
#define OG_TESTS_PRIMES_H

#include <openssl/bn.h>

#include "tests/support/keys.h"

/*
 * Prime number `index` of an endless pool for this size (64 bits or more) and shape. No odd prime
 * up to 17 divides it less one. The result lives as long as the process. Thread-safe.
 */
const BIGNUM *og_test_prime(int bits, enum og_prime_shape shape, unsigned index);

#endif
