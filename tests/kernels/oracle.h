/* Operands for a key, and the judgement of results by OpenSSL's BIGNUM. */
#ifndef OG_TESTS_KERNELS_ORACLE_H
#define OG_TESTS_KERNELS_ORACLE_H

#include <stdio.h>
#include <stdlib.h>

#include "tests/support/keys.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    OG_EDGE_OPERANDS = 16
};

struct og_oracle {
    RSA *key;
    BN_MONT_CTX *montgomery;
};

/* Takes over the key. */
struct og_oracle og_oracle_new(RSA *key);
void og_oracle_free(struct og_oracle *oracle);

/* Operands below OG_EDGE_OPERANDS are the awkward ones, and all others are random. */
void og_oracle_operand(const struct og_oracle *oracle, enum og_batch_kind kind, size_t index,
                       uint64_t *seed, uint8_t *operand, size_t stride);

/* Thread-safe, given a context for each thread. */
bool og_oracle_accepts(const struct og_oracle *oracle, enum og_batch_kind kind,
                       const uint8_t *operand, const uint8_t *result, size_t stride,
                       BN_CTX *context);

/* Runs of random words and of words at or next to zero and all ones, where carries go wrong. */
void og_test_awkward_words(uint64_t *seed, uint32_t *words, size_t count);

/* Ends the test program if a call that only prepares a test has failed. */
static inline void og_require(bool succeeded)
{
    if (!succeeded) {
        fputs("a test could not be set up\n", stderr);
        abort();
    }
}

#ifdef __cplusplus
}
#endif

#endif
