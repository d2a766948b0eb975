#include "kernels/common/rsa_key.h"

#include <stdatomic.h>
#include <string.h>

#include "kernels/common/constant_time.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "bytes are read as words in place");

struct secret_scratch {
    uint32_t product[2 * OG_KEY_WORDS];
    uint32_t quotient[2 * OG_KEY_WORDS];
    uint32_t remainder[OG_KEY_WORDS];
    uint32_t order[OG_KEY_WORDS];
    uint32_t expected[2 * OG_KEY_WORDS];
};

static size_t secret_words(const struct og_key_half halves[2])
{
    uint32_t words = OG_PRIME_WORD_STEP;
    for (uint32_t i = 0; i < OG_KEY_WORDS; i++) {
        uint32_t used = halves[0].prime[i] | halves[0].exponent[i] | halves[0].coefficient[i] |
                        halves[1].prime[i] | halves[1].exponent[i];
        uint32_t enough = (i / OG_PRIME_WORD_STEP + 1) * OG_PRIME_WORD_STEP;
        words = og_ct_select(og_ct_mask_if_zero(used), words, enough);
    }
    return og_ct_reveal(words);
}

static uint32_t mask_if_factors(const struct og_rsa_words *key, struct secret_scratch *scratch)
{
    size_t words = key->prime_words;

    og_ct_multiply(scratch->product, key->halves[0].prime, words, key->halves[1].prime, words);
    memcpy(scratch->expected, key->n, sizeof(key->n));
    return og_ct_mask_if_equal(scratch->product, scratch->expected, 2 * (size_t)OG_KEY_WORDS) &
           ~og_ct_mask_if_word(key->halves[0].prime, words, 1) &
           ~og_ct_mask_if_word(key->halves[1].prime, words, 1);
}

static uint32_t mask_if_exponent_inverts(const struct og_rsa_words *key,
                                         const struct og_key_half *half,
                                         struct secret_scratch *scratch)
{
    size_t words = key->prime_words;
    const uint32_t e[2] = {(uint32_t)key->e, (uint32_t)(key->e >> 32)};

    og_ct_subtract_word(scratch->order, half->prime, words, 1);
    og_ct_multiply(scratch->product, half->exponent, words, e, 2);
    og_ct_divide(NULL, scratch->remainder, scratch->product, words + 2, scratch->order, words);
    return og_ct_mask_if_word(scratch->remainder, words, 1);
}

/* From q * qinv = k * p + 1 follows p * (q - k) = 1 mod q, so one division gives both inverses. */
static uint32_t derive_coefficients(struct og_rsa_words *key, struct secret_scratch *scratch)
{
    size_t words = key->prime_words;
    struct og_key_half *p = &key->halves[0];
    struct og_key_half *q = &key->halves[1];

    og_ct_divide(NULL, scratch->remainder, p->coefficient, words, p->prime, words);
    memcpy(p->coefficient, scratch->remainder, words * sizeof(uint32_t));
    og_ct_multiply(scratch->product, q->prime, words, p->coefficient, words);
    og_ct_divide(scratch->quotient, scratch->remainder, scratch->product, 2 * words, p->prime,
                 words);
    og_ct_subtract(q->coefficient, q->prime, scratch->quotient, words);
    return og_ct_mask_if_word(scratch->remainder, words, 1);
}

static bool read_private(struct og_rsa_words *key, const struct og_key_numbers *numbers)
{
    struct secret_scratch scratch = {0};

    memcpy(key->halves[0].prime, numbers->p, OG_BACKEND_NUMBER_BYTES);
    memcpy(key->halves[0].exponent, numbers->dp, OG_BACKEND_NUMBER_BYTES);
    memcpy(key->halves[0].coefficient, numbers->qinv, OG_BACKEND_NUMBER_BYTES);
    memcpy(key->halves[1].prime, numbers->q, OG_BACKEND_NUMBER_BYTES);
    memcpy(key->halves[1].exponent, numbers->dq, OG_BACKEND_NUMBER_BYTES);
    key->prime_words = secret_words(key->halves);

    /* Each step is a verdict on the whole key, and the first rules out division by zero. */
    bool consistent = og_ct_reveal(mask_if_factors(key, &scratch)) != 0 &&
                      og_ct_reveal(mask_if_exponent_inverts(key, &key->halves[0], &scratch)) != 0 &&
                      og_ct_reveal(mask_if_exponent_inverts(key, &key->halves[1], &scratch)) != 0 &&
                      og_ct_reveal(derive_coefficients(key, &scratch)) != 0;
    explicit_bzero(&scratch, sizeof(scratch));
    return consistent;
}

static uint32_t next_serial(void)
{
    static _Atomic uint64_t readings;

    return atomic_fetch_add_explicit(&readings, 1, memory_order_relaxed) % UINT32_MAX + 1;
}

enum og_key_outcome og_rsa_words_read(struct og_rsa_words *key,
                                      const struct og_key_numbers *numbers)
{
    memset(key, 0, sizeof(*key));
    key->serial = next_serial();
    key->e = numbers->e;
    memcpy(key->n, numbers->n, OG_BACKEND_NUMBER_BYTES);
    key->modulus_words = OG_KEY_WORDS;
    while (key->modulus_words > 1 && key->n[key->modulus_words - 1] == 0)
        key->modulus_words--;

    size_t bits = 32 * key->modulus_words - __builtin_clz(key->n[key->modulus_words - 1] | 1);
    if (bits < OG_BACKEND_MIN_MODULUS_BITS || key->n[0] % 2 == 0 || key->e < 3 || key->e % 2 == 0)
        return OG_KEY_UNSUPPORTED;
    return numbers->p == NULL || read_private(key, numbers) ? OG_KEY_LOADED : OG_KEY_INCONSISTENT;
}
