/*
 * Montgomery arithmetic, one number per work-item. Lengths and the argument of power_public are
 * public. Nothing else steers a branch or an address.
 *
 * The host defines LANES, the size of a work-group. Defining NARROW_LIMBS gives a CPU the limbs
 * that GPUs use.
 */

#if LANES == 1 && defined(__SIZEOF_INT128__) && !defined(NARROW_LIMBS)
typedef ulong limb;
typedef unsigned __int128 double_limb;
#else
typedef uint limb;
typedef ulong double_limb;
#endif

/* A GPU needs several loads in flight, whereas a CPU would run out of registers. */
#if LANES == 1
#define UNROLLED _Pragma("nounroll")
#else
#define UNROLLED _Pragma("unroll 4")
#endif

#define LIMB_BYTES ((uint)sizeof(limb))
#define LIMB_WORDS (LIMB_BYTES / 4)
#define LIMB_BITS (8 * LIMB_BYTES)

/*
 * A number in scratch memory is a row of these. A work-group's numbers are interleaved, so that its
 * accesses coalesce; each work-item's pointer starts at its own lane.
 */
#define AT(number, index) (number)[(size_t)(index)*LANES]
typedef __global limb *number;

/* A number in a key image, or handed from one kernel to the next: not interleaved. */
typedef __global const limb *packed_number;

struct ring {
    packed_number modulus;
    packed_number radix_squared;
    limb factor; /* -1 / modulus, modulo a limb */
    uint limbs;
    number spare; /* overwritten by every product and sum */
};

/* The volatile hides that the result has two values only, so it cannot become a branch. */
static limb mask_of_bit(limb bit)
{
    volatile limb hidden = bit;
    return 0 - hidden;
}

static limb mask_if_zero(limb value)
{
    return mask_of_bit((~value & (value - 1)) >> (LIMB_BITS - 1));
}

/* `modulus` is followed by the square of the radix. */
static struct ring ring_of(packed_number modulus, uint limbs, number spare)
{
    limb inverse = modulus[0];
    for (uint bits = 3; bits < LIMB_BITS; bits *= 2)
        inverse *= 2 - modulus[0] * inverse;

    struct ring ring = {modulus, modulus + limbs, 0 - inverse, limbs, spare};
    return ring;
}

/* Pads with zeros, or drops leading limbs. */
static void unpack(const struct ring *ring, number result, packed_number value, uint limbs)
{
    for (uint i = 0; i < ring->limbs; i++)
        AT(result, i) = i < limbs ? value[i] : 0;
}

static void set_one(const struct ring *ring, number result)
{
    for (uint i = 0; i < ring->limbs; i++)
        AT(result, i) = i == 0;
}

static void copy(const struct ring *ring, number result, number value)
{
    for (uint i = 0; i < ring->limbs; i++)
        AT(result, i) = AT(value, i);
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
 */
__attribute__((noinline)) static void multiply(const struct ring *ring, number result, number a,
                                               number b)
{
    const size_t limbs = ring->limbs;
    const packed_number modulus = ring->modulus;
    const number spare = ring->spare;
    struct column column = {0, 0};

    for (size_t k = 0; k < limbs; k++) {
        UNROLLED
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
        UNROLLED
        for (size_t i = k - limbs + 1; i < limbs; i++) {
            add_term(&column, AT(a, i), AT(b, k - i));
            add_term(&column, AT(spare, i), modulus[k - i]);
        }
        AT(spare, k - limbs) = (limb)column.low;
        next_column(&column);
    }
    reduce_spare(ring, result, (limb)column.low);
}

/* value = value * R, for any value that fits. */
static void times_radix(const struct ring *ring, number value, number temporary)
{
    unpack(ring, temporary, ring->radix_squared, ring->limbs);
    multiply(ring, value, value, temporary);
}

/* Montgomery form in and out. The exponent is at least 1, and the result is not the base. */
static void power_public(const struct ring *ring, number result, number base, ulong exponent)
{
    copy(ring, result, base);
    for (int bit = 62 - (int)clz(exponent); bit >= 0; bit--) {
        multiply(ring, result, result, result);
        if (exponent >> bit & 1)
            multiply(ring, result, result, base);
    }
}

static number table_entry(const struct ring *ring, number table, uint index)
{
    return &AT(table, index * ring->limbs);
}

/* Reads the whole table, because the index is secret. */
static void look_up(const struct ring *ring, number result, number table, limb index)
{
    limb masks[OG_CL_TABLE_ENTRIES];
    for (uint entry = 0; entry < OG_CL_TABLE_ENTRIES; entry++)
        masks[entry] = mask_if_zero(index ^ entry);

    for (uint i = 0; i < ring->limbs; i++) {
        limb chosen = 0;
        for (uint entry = 0; entry < OG_CL_TABLE_ENTRIES; entry++)
            chosen |= masks[entry] & AT(table_entry(ring, table, entry), i);
        AT(result, i) = chosen;
    }
}

/* value = value^exponent in Montgomery form, by fixed windows over the exponent's full width. */
static void power_secret(const struct ring *ring, number value, packed_number exponent,
                         number table, number temporary)
{
    set_one(ring, table);
    times_radix(ring, table, temporary);
    for (uint entry = 1; entry < OG_CL_TABLE_ENTRIES; entry++)
        multiply(ring, table_entry(ring, table, entry), table_entry(ring, table, entry - 1), value);

    copy(ring, value, table);
    for (uint bit = ring->limbs * LIMB_BITS; bit > 0;) {
        bit -= OG_CL_WINDOW_BITS;
        for (uint i = 0; i < OG_CL_WINDOW_BITS; i++)
            multiply(ring, value, value, value);
        look_up(ring, temporary, table,
                exponent[bit / LIMB_BITS] >> bit % LIMB_BITS & (OG_CL_TABLE_ENTRIES - 1));
        multiply(ring, value, value, temporary);
    }
}
