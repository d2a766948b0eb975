/*
 * Modular inversion by Bernstein and Yang's division steps, 62 at a time and always as many as the
 * worst input needs. It keeps d * x = f * R and e * x = g * R (mod N) while (f, g) goes from (N, x)
 * to (+-gcd, 0).
 */
#include <string.h>

#include "tools/pmkrsa/modular.h"

#define DIGIT_MASK (UINT64_MAX >> 2)

enum {
    DIGIT_BITS = 62,
    MOST_DIGITS = 64 * OG_MOST_LIMBS / DIGIT_BITS + 2,
};

/* In each number the top digit is signed, and the others are 62 bits without a sign. */
struct inversion {
    size_t digits;
    int64_t n[MOST_DIGITS], f[MOST_DIGITS], g[MOST_DIGITS], d[MOST_DIGITS], e[MOST_DIGITS];
    /* 2^62 times the map from (f, g) to their values 62 steps later. */
    int64_t matrix[2][2];
};

static int64_t mask_if_negative(int64_t value)
{
    int64_t mask = value >> 63;

    __asm__("" : "+r"(mask));
    return mask;
}

/* This and the next need zeroed destinations. */
static void to_digits(int64_t *digits, const uint64_t *limbs, size_t limb_count)
{
    for (size_t bit = 0; bit < 64 * limb_count; bit += DIGIT_BITS) {
        unsigned __int128 window = limbs[bit / 64];
        if (bit / 64 + 1 < limb_count)
            window |= (unsigned __int128)limbs[bit / 64 + 1] << 64;
        digits[bit / DIGIT_BITS] = (int64_t)((uint64_t)(window >> bit % 64) & DIGIT_MASK);
    }
}

static void from_digits(uint64_t *limbs, const int64_t *digits, size_t limb_count)
{
    for (size_t bit = 0; bit < 64 * limb_count; bit += DIGIT_BITS) {
        unsigned __int128 window = (unsigned __int128)(uint64_t)digits[bit / DIGIT_BITS]
                                   << bit % 64;
        limbs[bit / 64] |= (uint64_t)window;
        if (bit / 64 + 1 < limb_count)
            limbs[bit / 64 + 1] |= (uint64_t)(window >> 64);
    }
}

/* The steps depend on the lowest digits alone. Returns the new delta. */
static int64_t plan_steps(struct inversion *state, int64_t delta)
{
    uint64_t upper[3] = {1, 0, (uint64_t)state->f[0]}, lower[3] = {0, 1, (uint64_t)state->g[0]};

    for (int step = 0; step < DIGIT_BITS; step++) {
        const uint64_t odd = (uint64_t)mask_if_negative((int64_t)(lower[2] << 63));
        const uint64_t swap = odd & (uint64_t)mask_if_negative(-delta);
        /* An odd g gains f, or loses it in a swap, after which f + (g - f) is the old g. */
        for (int i = 0; i < 3; i++) {
            lower[i] += ((upper[i] ^ swap) - swap) & odd;
            upper[i] += lower[i] & swap;
        }
        delta = (int64_t)(((uint64_t)delta ^ swap) - swap) + 1;
        upper[0] <<= 1;
        upper[1] <<= 1;
        lower[2] >>= 1;
    }
    for (int i = 0; i < 2; i++) {
        state->matrix[0][i] = (int64_t)upper[i];
        state->matrix[1][i] = (int64_t)lower[i];
    }
    return delta;
}

/* (x, y) = (matrix * (x, y) + multiples * N) / 2^62, which leaves no remainder. */
static void transform(const struct inversion *state, int64_t *x, int64_t *y,
                      const int64_t multiples[2])
{
    int64_t *const rows[2] = {x, y};
    __int128 sums[2] = {0, 0};

    for (size_t i = 0; i < state->digits; i++) {
        for (int row = 0; row < 2; row++) {
            sums[row] += (__int128)state->matrix[row][0] * x[i] +
                         (__int128)state->matrix[row][1] * y[i] +
                         (__int128)multiples[row] * state->n[i];
            if (i > 0)
                rows[row][i - 1] = (int64_t)((uint64_t)sums[row] & DIGIT_MASK);
            sums[row] >>= DIGIT_BITS;
        }
    }
    x[state->digits - 1] = (int64_t)sums[0];
    y[state->digits - 1] = (int64_t)sums[1];
}

/* The multiples of N that clear the lowest digits and keep d and e between -2N and N. */
static void advance_cofactors(struct inversion *state, uint64_t factor)
{
    const int64_t d_sign = mask_if_negative(state->d[state->digits - 1]);
    const int64_t e_sign = mask_if_negative(state->e[state->digits - 1]);
    int64_t multiples[2];

    for (int row = 0; row < 2; row++) {
        const int64_t *entries = state->matrix[row];
        uint64_t lift = (uint64_t)((entries[0] & d_sign) + (entries[1] & e_sign));
        uint64_t lowest = (uint64_t)entries[0] * (uint64_t)state->d[0] +
                          (uint64_t)entries[1] * (uint64_t)state->e[0];
        multiples[row] = (int64_t)(lift - ((lift - factor * lowest) & DIGIT_MASK));
    }
    transform(state, state->d, state->e, multiples);
}

/* x = (x, or -x under one mask) + (N under the other). */
static void negate_and_lift(const struct inversion *state, int64_t *x, int64_t negate, int64_t lift)
{
    int64_t carry = 0;

    for (size_t i = 0; i < state->digits; i++) {
        carry += ((x[i] ^ negate) - negate) + (state->n[i] & lift);
        x[i] = i + 1 < state->digits ? (int64_t)((uint64_t)carry & DIGIT_MASK) : carry;
        carry >>= DIGIT_BITS;
    }
}

bool og_mod_invert(const struct og_modulus *modulus, uint64_t *result, const uint64_t *number)
{
    static const int64_t no_multiples[2];
    const size_t bits = 64 * modulus->limbs, enough_steps = (49 * bits + 57) / 17;
    struct inversion state = {.digits = bits / DIGIT_BITS + 2};
    const size_t top = state.digits - 1;
    int64_t delta = 1;

    to_digits(state.n, modulus->n, modulus->limbs);
    to_digits(state.f, modulus->n, modulus->limbs);
    to_digits(state.g, number, modulus->limbs);
    /* e = R - N, which is below N because the top bit of N is set. */
    state.e[bits / DIGIT_BITS] = -((int64_t)1 << bits % DIGIT_BITS);
    negate_and_lift(&state, state.e, 0, -1);
    negate_and_lift(&state, state.e, -1, 0);

    for (size_t steps = 0; steps < enough_steps; steps += DIGIT_BITS) {
        delta = plan_steps(&state, delta);
        transform(&state, state.f, state.g, no_multiples);
        advance_cofactors(&state, modulus->factor);
    }

    const int64_t f_sign = mask_if_negative(state.f[top]);
    negate_and_lift(&state, state.f, f_sign, 0);
    negate_and_lift(&state, state.d, 0, mask_if_negative(state.d[top]));
    negate_and_lift(&state, state.d, f_sign, 0);
    negate_and_lift(&state, state.d, 0, mask_if_negative(state.d[top]));
    memset(result, 0, modulus->limbs * sizeof(*result));
    from_digits(result, state.d, modulus->limbs);

    int64_t other_than_one = state.f[0] ^ 1;
    for (size_t i = 1; i < state.digits; i++)
        other_than_one |= state.f[i];
    explicit_bzero(&state, sizeof(state));
    return other_than_one == 0;
}
