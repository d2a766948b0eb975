/* Montgomery arithmetic for a CPU: one work-item to a number, and to a work-group. */
#if LANES == 1

#define SHARED_WORDS 1

static bool join_team(struct team *team, uint tasks, uint words, __local uint *shared)
{
    const struct team alone = {(uint)get_global_id(0), true, 1, 0, shared};
    *team = alone;
    return team->task < tasks;
}

static void leave_team(const struct team *team) {}

static limb or_across_team(const struct ring *ring, limb value)
{
    return value;
}

/* The spare number, with `carry` as one more bit on top, is below twice the modulus. */
static void reduce_spare(const struct ring *ring, number result, limb carry)
{
    limb borrow = 0;
    for (uint i = 0; i < ring->limbs; i++) {
        double_limb column = (double_limb)AT(ring->spare, i) - ring->modulus[i] - borrow;
        AT(result, i) = (limb)column;
        borrow = (limb)(column >> LIMB_BITS) & 1;
    }

    limb keep = mask_of_bit(borrow & ~carry);
    for (uint i = 0; i < ring->limbs; i++)
        AT(result, i) ^= keep & (AT(result, i) ^ AT(ring->spare, i));
}

/* Both operands are below the modulus, and either may be the result. */
static void add(const struct ring *ring, number result, number a, number b)
{
    double_limb carry = 0;
    for (uint i = 0; i < ring->limbs; i++) {
        carry += (double_limb)AT(a, i) + AT(b, i);
        AT(ring->spare, i) = (limb)carry;
        carry >>= LIMB_BITS;
    }
    reduce_spare(ring, result, (limb)carry);
}

/* A column of a product: three limbs hold the sum of its terms, 513 at most. */
struct column {
    double_limb low;
    limb high;
};

static void add_term(struct column *column, limb a, limb b)
{
    double_limb term = (double_limb)a * b;
    column->low += term;
    column->high += column->low < term;
}

static void next_column(struct column *column)
{
    column->low = column->low >> LIMB_BITS | (double_limb)column->high << LIMB_BITS;
    column->high = 0;
}

/*
 * result = a * b / R, fully reduced. One operand is below the modulus; either may be the result.
 * Summing by columns keeps stores out of the inner loop. The spare number holds the multiple of the
 * modulus, and the result takes over each of its limbs after that limb's last use.
 * Unrolled, the loops would run out of registers.
 */
__attribute__((noinline)) static void multiply(const struct ring *ring, number result, number a,
                                               number b)
{
    const size_t limbs = ring->limbs;
    const packed_number modulus = ring->modulus;
    const number spare = ring->spare;
    struct column column = {0, 0};

    for (size_t k = 0; k < limbs; k++) {
#pragma nounroll
        for (size_t i = 0; i < k; i++) {
            add_term(&column, AT(a, i), AT(b, k - i));
            add_term(&column, AT(spare, i), modulus[k - i]);
        }
        add_term(&column, AT(a, k), AT(b, 0));
        limb multiple = (limb)column.low * ring->factor;
        AT(spare, k) = multiple;
        add_term(&column, multiple, modulus[0]);
        next_column(&column);
    }
    for (size_t k = limbs; k < 2 * limbs; k++) {
#pragma nounroll
        for (size_t i = k - limbs + 1; i < limbs; i++) {
            add_term(&column, AT(a, i), AT(b, k - i));
            add_term(&column, AT(spare, i), modulus[k - i]);
        }
        AT(spare, k - limbs) = (limb)column.low;
        next_column(&column);
    }
    reduce_spare(ring, result, (limb)column.low);
}

static void multiply_if(const struct ring *ring, bool wanted, number result, number a, number b)
{
    if (wanted)
        multiply(ring, result, a, b);
}

#endif
