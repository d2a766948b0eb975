/* Seeded properties of the host arithmetic and of key validation, against BIGNUM. */
#include <string.h>

#include "kernels/common/constant_time.h"
#include "kernels/common/montgomery.h"
#include "kernels/common/rsa_key.h"
#include "tests/kernels/oracle.h"
#include "tests/support/suite.h"

enum {
    ROUNDS = 2000,
    SHORT_WORDS = 12,
};

struct sample {
    uint32_t words[OG_KEY_WORDS];
    size_t length;
    BIGNUM *value;
};

static uint64_t seed = 1;
static BN_CTX *context;

/* Lives until the next BN_CTX_end. */
static BIGNUM *number(const uint32_t *words, size_t length)
{
    BIGNUM *value = BN_CTX_get(context);
    og_require(value != NULL && BN_lebin2bn((const uint8_t *)words, 4 * (int)length, value));
    return value;
}

static bool equals(const uint32_t *words, size_t length, const BIGNUM *expected)
{
    return BN_cmp(number(words, length), expected) == 0;
}

/* Mostly short, where the awkward cases are dense. */
static size_t random_length(void)
{
    size_t limit = og_test_random(&seed) % 50 == 0 ? OG_KEY_WORDS : SHORT_WORDS;
    return 1 + og_test_random(&seed) % limit;
}

static struct sample draw(size_t length, uint32_t low_bits)
{
    struct sample sample = {.length = length};

    og_test_awkward_words(&seed, sample.words, length);
    sample.words[0] |= low_bits;
    sample.value = number(sample.words, length);
    return sample;
}

static void repeat(void (*property)(BIGNUM *expected))
{
    for (int round = 0; round < ROUNDS; round++) {
        BN_CTX_start(context);
        property(BN_CTX_get(context));
        BN_CTX_end(context);
    }
}

static void check_masks(BIGNUM *unused)
{
    struct sample a = draw(1 + og_test_random(&seed) % 3, 0);
    struct sample b = draw(a.length, 0);
    uint32_t word = b.words[0];
    (void)unused;

    CU_ASSERT_EQUAL(og_ct_mask_if_equal(a.words, b.words, a.length),
                    BN_cmp(a.value, b.value) == 0 ? UINT32_MAX : 0);
    CU_ASSERT_EQUAL(og_ct_mask_if_word(a.words, a.length, word),
                    BN_is_word(a.value, word) ? UINT32_MAX : 0);
    CU_ASSERT_EQUAL(og_ct_select(og_ct_mask_if_zero(word), 7, a.words[0]),
                    word == 0 ? 7 : a.words[0]);
}

static void expect_difference(const struct sample *a, const BIGNUM *b, const uint32_t *difference,
                              uint32_t borrow, BIGNUM *expected)
{
    CU_ASSERT_EQUAL(borrow, BN_cmp(a->value, b) < 0);
    og_require(BN_copy(expected, a->value) &&
               (borrow == 0 || BN_set_bit(expected, 32 * (int)a->length)) &&
               BN_sub(expected, expected, b));
    CU_ASSERT(equals(difference, a->length, expected));
}

static void check_subtraction(BIGNUM *expected)
{
    struct sample a = draw(random_length(), 0);
    struct sample b = draw(a.length, 0);
    uint32_t difference[OG_KEY_WORDS];

    uint32_t borrow = og_ct_subtract_word(difference, a.words, a.length, b.words[0]);
    expect_difference(&a, number(b.words, 1), difference, borrow, expected);
    borrow = og_ct_subtract(b.words, a.words, b.words, a.length);
    expect_difference(&a, b.value, b.words, borrow, expected);
}

static void check_multiplication(BIGNUM *expected)
{
    struct sample a = draw(random_length(), 0);
    struct sample b = draw(random_length(), 0);
    uint32_t product[2 * OG_KEY_WORDS];

    memset(product, 0xa5, sizeof(product));
    og_ct_multiply(product, a.words, a.length, b.words, b.length);
    CU_ASSERT(BN_mul(expected, a.value, b.value, context) &&
              equals(product, a.length + b.length, expected));
}

static void check_division(BIGNUM *expected)
{
    struct sample a = draw(random_length(), 0);
    struct sample b = draw(random_length(), 1U << og_test_random(&seed) % 32);
    uint32_t quotient[OG_KEY_WORDS];
    uint32_t remainder[OG_KEY_WORDS];

    og_ct_divide(quotient, remainder, a.words, a.length, b.words, b.length);
    CU_ASSERT(BN_div(expected, NULL, a.value, b.value, context) &&
              equals(quotient, a.length, expected));
    CU_ASSERT(BN_mod(expected, a.value, b.value, context) && equals(remainder, b.length, expected));
}

static void check_montgomery(BIGNUM *expected)
{
    struct sample modulus = draw(random_length(), og_test_random(&seed) % 2 ? 3 : 5);
    size_t used_words = (BN_num_bits(modulus.value) + 31) / 32;
    uint32_t square[OG_KEY_WORDS];

    CU_ASSERT_EQUAL(og_montgomery_factor(modulus.words[0]) * modulus.words[0], UINT32_MAX);
    og_require(
        BN_mod_lshift(expected, BN_value_one(), 64 * (int)modulus.length, modulus.value, context));
    og_montgomery_radix_squared(square, modulus.words, modulus.length, 1);
    CU_ASSERT(equals(square, modulus.length, expected));
    og_montgomery_radix_squared(square, modulus.words, modulus.length, used_words);
    CU_ASSERT(equals(square, modulus.length, expected));

    uint32_t power[OG_KEY_WORDS];
    uint64_t exponent = og_test_random(&seed) >> og_test_random(&seed) % 64 | 2;
    BIGNUM *wide_exponent = BN_CTX_get(context);
    og_require(wide_exponent != NULL && BN_set_word(wide_exponent, exponent) &&
               BN_lshift(expected, BN_value_one(), 32 * (int)modulus.length) &&
               BN_mod_exp(expected, expected, wide_exponent, modulus.value, context));
    og_montgomery_radix_power(power, square, modulus.words, modulus.length, exponent);
    CU_ASSERT(equals(power, modulus.length, expected));
}

static void arithmetic_matches_bignum(void)
{
    repeat(check_masks);
    repeat(check_subtraction);
    repeat(check_multiplication);
    repeat(check_division);
}

static void montgomery_constants_match_bignum(void)
{
    repeat(check_montgomery);
}

static void expect_half(const struct og_key_half *half, const BIGNUM *prime, const BIGNUM *exponent,
                        const BIGNUM *other_prime)
{
    BN_CTX_start(context);
    BIGNUM *inverse = BN_mod_inverse(BN_CTX_get(context), other_prime, prime, context);
    CU_ASSERT(equals(half->prime, OG_KEY_WORDS, prime));
    CU_ASSERT(equals(half->exponent, OG_KEY_WORDS, exponent));
    CU_ASSERT(equals(half->coefficient, OG_KEY_WORDS, inverse));
    BN_CTX_end(context);
}

static void keys_are_read_and_any_flipped_bit_is_noticed(void)
{
    for (unsigned round = 0; round < 40; round++) {
        int p_bits = 64 + (int)(og_test_random(&seed) % 1000);
        int q_bits = 1130 - p_bits;
        RSA *key = og_test_key(p_bits, q_bits, round % 3, og_test_random(&seed) | 3, 0);
        struct og_test_numbers test;
        struct og_rsa_words words;

        og_test_key_numbers(key, &test);
        CU_ASSERT_EQUAL(og_rsa_words_read(&words, &test.numbers), OG_KEY_LOADED);
        CU_ASSERT_EQUAL(words.modulus_words, (size_t)(RSA_bits(key) + 31) / 32);
        CU_ASSERT_EQUAL(words.prime_words,
                        (size_t)((p_bits > q_bits ? p_bits : q_bits) + 511) / 512 * 16);
        expect_half(&words.halves[0], RSA_get0_p(key), RSA_get0_dmp1(key), RSA_get0_q(key));
        expect_half(&words.halves[1], RSA_get0_q(key), RSA_get0_dmq1(key), RSA_get0_p(key));

        for (size_t i = 0; i < OG_COUNT(test.bytes); i++) {
            size_t bit = og_test_random(&seed) % 2048;
            test.bytes[i][bit / 8] ^= 1 << bit % 8;
            CU_ASSERT_NOT_EQUAL(og_rsa_words_read(&words, &test.numbers), OG_KEY_LOADED);
            test.bytes[i][bit / 8] ^= 1 << bit % 8;
        }
        RSA_free(key);
    }
}

static void trivial_factors_are_refused(void)
{
    static const uint8_t zero[OG_BACKEND_NUMBER_BYTES] = {0};
    static const uint8_t one[OG_BACKEND_NUMBER_BYTES] = {1};
    RSA *key = og_test_key(512, 512, OG_PRIME_RANDOM, 65537, 0);
    struct og_test_numbers test;
    struct og_rsa_words words;

    og_test_key_numbers(key, &test);
    const uint8_t *n = test.numbers.n;
    const struct og_key_numbers cases[] = {{65537, n, one, n, one, one, one},
                                           {65537, n, n, one, one, one, one},
                                           {65537, n, zero, zero, zero, zero, zero}};
    for (size_t i = 0; i < OG_COUNT(cases); i++)
        CU_ASSERT_EQUAL(og_rsa_words_read(&words, &cases[i]), OG_KEY_INCONSISTENT);
    RSA_free(key);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(arithmetic_matches_bignum),
        OG_TEST(montgomery_constants_match_bignum),
        OG_TEST(keys_are_read_and_any_flipped_bit_is_noticed),
        OG_TEST(trivial_factors_are_refused),
    };

    context = BN_CTX_new();
    og_require(context != NULL);
    int status = og_test_main("kernels_common", tests, OG_COUNT(tests));
    BN_CTX_free(context);
    return status;
}
