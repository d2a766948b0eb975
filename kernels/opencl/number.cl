/*
 * Numbers in scratch memory. A team of work-items shares each one: a single work-item on a CPU
 * (solo.cl), and one for every OG_CL_MEMBER_WORDS on a GPU (team.cl). In all the arithmetic,
 * lengths and public exponents are public, and nothing else steers a branch or an address.
 *
 * The host defines LANES, the size of a work-group. NARROW_LIMBS is for a CPU with 32-bit words.
 */

#if LANES == 1 && defined(__SIZEOF_INT128__) && !defined(NARROW_LIMBS)
typedef ulong limb;
typedef unsigned __int128 double_limb;
#else
typedef uint limb;
typedef ulong double_limb;
#endif

#define LIMB_BYTES ((uint)sizeof(limb))
#define LIMB_WORDS (LIMB_BYTES / 4)
#define LIMB_BITS (8 * LIMB_BYTES)

/*
 * A work-item's part of a number is a row of limbs. A work-group's numbers are interleaved, so that
 * its accesses coalesce; each work-item's pointer starts at its own lane.
 */
#define AT(number, index) (number)[(size_t)(index)*LANES]
typedef __global limb *number;

/* A number in a key image, or handed from one kernel to the next: not interleaved. */
typedef __global const limb *packed_number;

struct team {
    uint task;
    bool has_task; /* if not, it repeats the last task to keep step, and publishes nothing */
    uint size;
    uint member;
    __local uint *shared;
};

struct ring {
    packed_number modulus;
    packed_number radix_squared;
    limb factor;  /* -1 / modulus, modulo a limb */
    uint limbs;   /* of the radix */
    number spare; /* belongs to multiply and add */
    struct team team;
};

#if LANES == 1
#define OWN_LIMBS(ring) ((ring)->limbs)
#define FIRST_LIMB(ring) 0U
#else
#define OWN_LIMBS(ring) ((uint)OG_CL_MEMBER_WORDS)
#define FIRST_LIMB(ring) ((ring)->team.member * OG_CL_MEMBER_WORDS)
#endif

/* Limbs from the radix upwards are zero. */
#define TEAM_LIMBS(ring) ((ring)->team.size * OWN_LIMBS(ring))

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

/* Pads with zeros, or drops leading limbs. */
static void unpack(const struct ring *ring, number result, packed_number value, uint limbs)
{
    for (uint i = 0, place = FIRST_LIMB(ring); i < OWN_LIMBS(ring); i++, place++)
        AT(result, i) = place < min(limbs, ring->limbs) ? value[place] : 0;
}

static void set_one(const struct ring *ring, number result)
{
    for (uint i = 0; i < OWN_LIMBS(ring); i++)
        AT(result, i) = FIRST_LIMB(ring) + i == 0;
}

static void copy(const struct ring *ring, number result, number value)
{
    for (uint i = 0; i < OWN_LIMBS(ring); i++)
        AT(result, i) = AT(value, i);
}

/* `modulus` is followed by the square of the radix. */
static struct ring ring_of(packed_number modulus, uint limbs, number spare, struct team team)
{
    limb inverse = modulus[0];
    for (uint bits = 3; bits < LIMB_BITS; bits *= 2)
        inverse *= 2 - modulus[0] * inverse;

    struct ring ring = {modulus, modulus + limbs, 0 - inverse, limbs, spare, team};
#if LANES > 1
    unpack(&ring, spare, modulus, limbs);
#endif
    return ring;
}
