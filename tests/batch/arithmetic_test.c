/*
 * pmkrsa's arithmetic against OpenSSL's. Under Valgrind the operands are marked undefined, so that
 * memcheck reports any branch or address that depends on them.
 */
#include <string.h>

#include <openssl/bn.h>

#ifdef OG_HAS_VALGRIND
#include <valgrind/memcheck.h>
#endif

#include "tests/support/suite.h"
#include "tools/pmkrsa/modular.h"

enum {
    SHAPES = 3,
    BATCH = 5,
};

static const size_t limb_counts[] = {32, 33, 48, 62, 64, 96, 128};
static uint64_t seed = 1;
static BN_CTX *scratch;

static BIGNUM *big(const uint64_t *number, size_t limbs)
{
    uint8_t bytes[8 * OG_MOST_LIMBS];

    og_limbs_write(bytes, number, limbs);
    return BN_bin2bn(bytes, (int)(8 * limbs), BN_CTX_get(scratch));
}

/* Random, or the lowest or the highest of its length. */
static void draw_modulus(struct og_modulus *modulus, size_t limbs, int shape)
{
    uint8_t bytes[8 * OG_MOST_LIMBS];

    memset(bytes, shape == 1 ? 0 : 0xff, sizeof(bytes));
    if (shape == 0)
        og_test_random_bytes(&seed, bytes, sizeof(bytes));
    bytes[0] |= 0x80;
    bytes[8 * limbs - 1] |= 1;
    og_modulus_init(modulus, bytes, limbs);
}

/* Zero, one, N - 1 and the highest power of two come first. */
static void draw_number(const struct og_modulus *modulus, uint64_t *number, int turn)
{
    memset(number, 0, 8 * modulus->limbs);
    if (turn == 1) {
        number[0] = 1;
    } else if (turn == 2) {
        memcpy(number, modulus->n, 8 * modulus->limbs);
        number[0]--;
    } else if (turn == 3) {
        number[modulus->limbs - 1] = UINT64_C(1) << 63;
    } else if (turn > 3) {
        og_test_random_bytes(&seed, (uint8_t *)number, 8 * modulus->limbs);
        number[modulus->limbs - 1] %= modulus->n[modulus->limbs - 1];
    }
}

/* Whether x * y = z * w (mod N), with x below N. */
static bool products_agree(const BIGNUM *n, const BIGNUM *x, const BIGNUM *y, const BIGNUM *z,
                           const BIGNUM *w)
{
    BIGNUM *left = BN_CTX_get(scratch), *right = BN_CTX_get(scratch);

    return BN_cmp(x, n) < 0 && BN_mod_mul(left, x, y, n, scratch) &&
           BN_mod_mul(right, z, w, n, scratch) && BN_cmp(left, right) == 0;
}

static void check_number(const struct og_modulus *modulus, int turn)
{
    const size_t limbs = modulus->limbs;
    uint64_t a[OG_MOST_LIMBS], b[OG_MOST_LIMBS], result[OG_MOST_LIMBS];

    BN_CTX_start(scratch);
    BIGNUM *n = big(modulus->n, limbs), *radix = BN_CTX_get(scratch), *gcd = BN_CTX_get(scratch);
    BN_set_bit(radix, (int)(64 * limbs));
    draw_number(modulus, a, turn);
    draw_number(modulus, b, turn == 2 ? 2 : 4);
    CU_ASSERT(og_mod_contains(modulus, a) && !og_mod_contains(modulus, modulus->n));
    og_mod_multiply(modulus, result, a, b);
    CU_ASSERT(products_agree(n, big(result, limbs), radix, big(a, limbs), big(b, limbs)));
    og_mod_reduce(modulus, result, a);
    CU_ASSERT(products_agree(n, big(result, limbs), radix, big(a, limbs), BN_value_one()));

    if (og_mod_invert(modulus, result, a)) {
        CU_ASSERT(products_agree(n, big(result, limbs), big(a, limbs), radix, BN_value_one()));
    } else {
        CU_ASSERT(BN_gcd(gcd, big(a, limbs), n, scratch) && !BN_is_one(gcd));
    }
    BN_CTX_end(scratch);
}

static void products_and_inverses_are_right(void)
{
    struct og_modulus modulus;

    for (size_t size = 0; size < OG_COUNT(limb_counts); size++) {
        for (int turn = 0; turn < SHAPES * (og_test_is_full() ? 300 : 20); turn++) {
            draw_modulus(&modulus, limb_counts[size], turn % SHAPES);
            check_number(&modulus, turn / SHAPES);
        }
    }
}

static void batches_divide(void)
{
    uint64_t pairs[BATCH][2][OG_MOST_LIMBS], before[BATCH][2][OG_MOST_LIMBS];
    uint64_t space[BATCH * OG_MOST_LIMBS];
    struct og_modulus modulus;

    draw_modulus(&modulus, 32, 1);
    for (size_t count = 0; count <= BATCH; count++) {
        for (size_t i = 0; i < BATCH; i++) {
            draw_number(&modulus, pairs[i][0], 4);
            do
                draw_number(&modulus, pairs[i][1], 4);
            while (!og_mod_invert(&modulus, space, pairs[i][1]));
        }
        memcpy(before, pairs, sizeof(pairs));
        CU_ASSERT(
            og_mod_divide_all(&modulus, pairs[0][0], pairs[0][1], 2 * OG_MOST_LIMBS, count, space));
        BN_CTX_start(scratch);
        for (size_t i = 0; i < count; i++)
            CU_ASSERT(products_agree(big(modulus.n, 32), big(pairs[i][0], 32), big(pairs[i][1], 32),
                                     big(before[i][0], 32), BN_value_one()));
        BN_CTX_end(scratch);
    }
    draw_number(&modulus, pairs[2][1], 0);
    CU_ASSERT(
        !og_mod_divide_all(&modulus, pairs[0][0], pairs[0][1], 2 * OG_MOST_LIMBS, BATCH, space));
}

#ifdef OG_HAS_VALGRIND
static void operands_stay_hidden(void)
{
    static volatile bool sink[2];
    uint64_t numbers[2 * BATCH * 32] = {0}, space[BATCH * 32];
    struct og_modulus modulus;

    draw_modulus(&modulus, 32, 0);
    VALGRIND_MAKE_MEM_UNDEFINED(numbers, sizeof(numbers));
    og_limbs_write((uint8_t *)space, numbers, 32);
    og_limbs_read(numbers, (const uint8_t *)space, 32);
    og_mod_reduce(&modulus, numbers, numbers);
    sink[0] = og_mod_contains(&modulus, numbers);
    sink[0] = og_mod_divide_all(&modulus, numbers, numbers + 32, 64, BATCH, space);
    CU_ASSERT_EQUAL(VALGRIND_COUNT_ERRORS, 0);
    /* A deliberate leak of a quotient shows that the marks reached it. */
    sink[numbers[0] & 1] = !sink[1];
    CU_ASSERT(VALGRIND_COUNT_ERRORS > 0);
}
#endif

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(products_and_inverses_are_right),
        OG_TEST(batches_divide),
    };

#ifdef OG_HAS_VALGRIND
    static const struct og_test timing[] = {OG_TEST(operands_stay_hidden)};
    if (RUNNING_ON_VALGRIND)
        return og_test_main("pmkrsa_time", timing, OG_COUNT(timing));
#endif
    scratch = BN_CTX_new();
    int status = og_test_main("pmkrsa_arithmetic", tests, OG_COUNT(tests));
    BN_CTX_free(scratch);
    return status;
}
