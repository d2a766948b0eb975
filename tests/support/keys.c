#include "tests/support/keys.h"

#include <stdlib.h>

#include "tests/support/primes.h"
#include "tests/support/suite.h"

static bool exponent_suits(const BIGNUM *prime, uint64_t e)
{
    uint64_t remainder = BN_mod_word(prime, e);
    uint64_t a = e;
    uint64_t b = (remainder == 0 ? e : remainder) - 1;

    while (b != 0) {
        uint64_t next = a % b;
        a = b;
        b = next;
    }
    return a == 1;
}

/* Counts only the pool's primes that suit e. */
static BIGNUM *suitable_prime(int bits, enum og_prime_shape shape, uint64_t e, unsigned rank)
{
    for (unsigned index = 0;; index++) {
        const BIGNUM *prime = og_test_prime(bits, shape, index);
        if (exponent_suits(prime, e) && rank-- == 0)
            return BN_dup(prime);
    }
}

RSA *og_test_key_from_factors(BIGNUM *p, BIGNUM *q, uint64_t exponent)
{
    RSA *key = RSA_new();
    BN_CTX *context = BN_CTX_new();
    BIGNUM *n = BN_new(), *e = BN_new(), *d = BN_new(), *dp = BN_new(), *dq = BN_new();
    BIGNUM *qinv = BN_new(), *p_order = BN_dup(p), *q_order = BN_dup(q), *order = BN_new();

    if (!(key && context && n && e && d && dp && dq && qinv && p_order && q_order && order &&
          BN_set_word(e, exponent) && BN_mul(n, p, q, context) && BN_sub_word(p_order, 1) &&
          BN_sub_word(q_order, 1) && BN_mul(order, p_order, q_order, context) &&
          BN_mod_inverse(d, e, order, context) && BN_mod(dp, d, p_order, context) &&
          BN_mod(dq, d, q_order, context) && BN_mod_inverse(qinv, q, p, context) &&
          RSA_set0_key(key, n, e, d) && RSA_set0_factors(key, p, q) &&
          RSA_set0_crt_params(key, dp, dq, qinv)))
        abort();
    BN_free(p_order);
    BN_free(q_order);
    BN_free(order);
    BN_CTX_free(context);
    return key;
}

RSA *og_test_key(int p_bits, int q_bits, enum og_prime_shape shape, uint64_t e, unsigned variant)
{
    if (e % 2 == 0)
        abort();

    /* Variants run through the pairs p_rank <= q_rank, so k primes make about k^2 / 2 keys. */
    unsigned p_rank = variant;
    unsigned q_rank = 0;
    while (p_rank > q_rank)
        p_rank -= ++q_rank;
    if (p_bits == q_bits)
        q_rank++;
    return og_test_key_from_factors(suitable_prime(p_bits, shape, e, p_rank),
                                    suitable_prime(q_bits, shape, e, q_rank), e);
}

void og_test_key_numbers(const RSA *key, struct og_test_numbers *out)
{
    struct og_key_numbers *numbers = &out->numbers;
    const BIGNUM *values[] = {RSA_get0_n(key),    RSA_get0_p(key),    RSA_get0_q(key),
                              RSA_get0_dmp1(key), RSA_get0_dmq1(key), RSA_get0_iqmp(key)};
    const uint8_t **fields[] = {&numbers->n,  &numbers->p,  &numbers->q,
                                &numbers->dp, &numbers->dq, &numbers->qinv};

    numbers->e = BN_get_word(RSA_get0_e(key));
    for (size_t i = 0; i < OG_COUNT(values); i++) {
        if (values[i] != NULL &&
            BN_bn2lebinpad(values[i], out->bytes[i], OG_BACKEND_NUMBER_BYTES) < 0)
            abort();
        *fields[i] = values[i] != NULL ? out->bytes[i] : NULL;
    }
}
