#include "tests/kernels/oracle.h"

#include <string.h>

#include "tests/support/suite.h"

enum edge {
    MODULUS_LESS_ONE,
    RANDOM_MULTIPLE_OF_P,
    ALL_ONES,
    GIVES_SHORT_ALL_ONES,
    ZERO,
    ONE,
    TWO,
    P_ITSELF,
    Q_ITSELF,
    MODULUS_LESS_P,
    MODULUS_LESS_Q,
    RANDOM_MULTIPLE_OF_Q,
    TOP_BIT,
    EVERY_OTHER_WORD_ONES,
    MODULUS_LESS_TWO,
    GIVES_TWO,
    EDGES,
};

_Static_assert((int)EDGES == OG_EDGE_OPERANDS, "the header counts the edges");

void og_test_awkward_words(uint64_t *seed, uint32_t *words, size_t count)
{
    static const uint32_t awkward[] = {0, 0, UINT32_MAX, UINT32_MAX, 1, UINT32_MAX - 1, 1U << 31};
    size_t choice = 0;

    for (size_t i = 0; i < count; i++) {
        uint64_t random = og_test_random(seed);
        if (i == 0 || random % 3 == 0)
            choice = (random >> 8) % (OG_COUNT(awkward) + 1);
        words[i] = choice < OG_COUNT(awkward) ? awkward[choice] : (uint32_t)(random >> 32);
    }
}

struct og_oracle og_oracle_new(RSA *key)
{
    struct og_oracle oracle = {key, BN_MONT_CTX_new()};
    BN_CTX *context = BN_CTX_new();

    og_require(oracle.montgomery != NULL && context != NULL &&
               BN_MONT_CTX_set(oracle.montgomery, RSA_get0_n(key), context));
    BN_CTX_free(context);
    RSA_blinding_off(key);
    return oracle;
}

void og_oracle_free(struct og_oracle *oracle)
{
    RSA_free(oracle->key);
    BN_MONT_CTX_free(oracle->montgomery);
}

static void random_operand(const RSA *key, uint64_t *seed, uint8_t *operand, size_t length)
{
    uint8_t modulus[OG_BACKEND_NUMBER_BYTES];

    BN_bn2bin(RSA_get0_n(key), modulus);
    do {
        og_test_random_bytes(seed, operand, length);
        operand[0] &= 0xff >> (8 * length - RSA_bits(key));
    } while (memcmp(operand, modulus, length) >= 0);
}

static bool round_down(BIGNUM *value, const BIGNUM *step)
{
    BN_CTX *context = BN_CTX_new();
    bool done = context != NULL && BN_div(value, NULL, value, step, context) &&
                BN_mul(value, value, step, context);
    BN_CTX_free(context);
    return done;
}

static bool set_ones(BIGNUM *value, int bits)
{
    BN_zero(value);
    return BN_set_bit(value, bits) && BN_sub_word(value, 1);
}

/* `value` arrives random. For the GIVES edges it leaves as the wanted result. */
static bool set_edge(BIGNUM *value, const RSA *key, enum edge edge)
{
    const BIGNUM *n = RSA_get0_n(key), *p = RSA_get0_p(key), *q = RSA_get0_q(key);
    int top = RSA_bits(key) - 1;

    switch (edge) {
    case ZERO:
    case ONE:
    case TWO:
        return BN_set_word(value, edge - ZERO);
    case GIVES_TWO:
        return BN_set_word(value, 2);
    case MODULUS_LESS_ONE:
    case MODULUS_LESS_TWO:
        return BN_copy(value, n) && BN_sub_word(value, edge == MODULUS_LESS_ONE ? 1 : 2);
    case P_ITSELF:
    case Q_ITSELF:
        return BN_copy(value, edge == P_ITSELF ? p : q);
    case MODULUS_LESS_P:
    case MODULUS_LESS_Q:
        return BN_sub(value, n, edge == MODULUS_LESS_P ? p : q);
    case RANDOM_MULTIPLE_OF_P:
    case RANDOM_MULTIPLE_OF_Q:
        return round_down(value, edge == RANDOM_MULTIPLE_OF_P ? p : q);
    case ALL_ONES:
    case GIVES_SHORT_ALL_ONES:
        return set_ones(value, edge == ALL_ONES ? top : top - 72);
    case TOP_BIT:
        return BN_lshift(value, BN_value_one(), top);
    default:
        BN_zero(value);
        for (int bit = 0; bit < top; bit++)
            og_require(bit / 32 % 2 == 1 || BN_set_bit(value, bit));
        return true;
    }
}

void og_oracle_operand(const struct og_oracle *oracle, enum og_batch_kind kind, size_t index,
                       uint64_t *seed, uint8_t *operand, size_t stride)
{
    int length = RSA_size(oracle->key);
    og_require((size_t)length <= stride);
    uint8_t *digits = operand + stride - length;

    memset(operand, 0, stride);
    random_operand(oracle->key, seed, digits, length);
    if (index >= OG_EDGE_OPERANDS)
        return;

    BIGNUM *value = BN_bin2bn(digits, length, NULL);
    og_require(value != NULL && set_edge(value, oracle->key, (enum edge)index) &&
               BN_bn2binpad(value, digits, length) == length);
    BN_free(value);
    if (index == GIVES_TWO || index == GIVES_SHORT_ALL_ONES) {
        int (*undo)(int, const uint8_t *, uint8_t *, RSA *, int) =
            kind == OG_BATCH_RSA_PRIVATE ? RSA_public_decrypt : RSA_private_encrypt;
        og_require(undo(length, digits, digits, oracle->key, RSA_NO_PADDING) == length);
    }
}

/* Raising to e permutes the numbers below n, so it judges private results completely too. */
bool og_oracle_accepts(const struct og_oracle *oracle, enum og_batch_kind kind,
                       const uint8_t *operand, const uint8_t *result, size_t stride,
                       BN_CTX *context)
{
    const BIGNUM *n = RSA_get0_n(oracle->key);
    bool is_private = kind == OG_BATCH_RSA_PRIVATE;

    BN_CTX_start(context);
    BIGNUM *root = BN_CTX_get(context);
    BIGNUM *claimed = BN_CTX_get(context);
    BIGNUM *power = BN_CTX_get(context);
    og_require(
        power != NULL && BN_bin2bn(is_private ? result : operand, (int)stride, root) &&
        BN_bin2bn(is_private ? operand : result, (int)stride, claimed) &&
        BN_mod_exp_mont(power, root, RSA_get0_e(oracle->key), n, context, oracle->montgomery));
    bool right = BN_cmp(root, n) < 0 && BN_cmp(power, claimed) == 0;
    BN_CTX_end(context);
    return right;
}
