/*
 * Montgomery arithmetic for a GPU. Each member of a team keeps OG_CL_MEMBER_WORDS limbs of a
 * product in registers, so one kernel serves every size and a longer number only takes more
 * members. Every work-item of a group makes the same calls, because they meet at barriers.
 *
 * The spare number holds the modulus. NVIDIA_PTX selects that vendor's carry flag and shuffle.
 */
#if LANES > 1

#define PART OG_CL_MEMBER_WORDS
/* Local memory holds a row of LANES words for each limb of a part, and one for read_lane. */
#define SHARED_WORDS ((PART + 1) * LANES)
#define INLINE __attribute__((always_inline)) static inline

/* A chain starts with add_first or with `first` set, and ends with add_last, with no gaps. */
#ifdef NVIDIA_PTX

INLINE limb add_first(limb a, limb b, limb *carry)
{
    __asm__ volatile("add.cc.u32 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

INLINE void add_product(limb *pair, limb a, limb b, bool first, limb *carry)
{
    if (first)
        __asm__ volatile("mad.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
                         : "+r"(pair[0]), "+r"(pair[1])
                         : "r"(a), "r"(b));
    else
        __asm__ volatile("madc.lo.cc.u32 %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;"
                         : "+r"(pair[0]), "+r"(pair[1])
                         : "r"(a), "r"(b));
}

INLINE limb add_last(limb a, limb carry)
{
    __asm__ volatile("addc.u32 %0, %0, 0;" : "+r"(a));
    return a;
}

INLINE limb read_lane(const struct team *team, limb value, uint lane)
{
    __asm__ volatile("shfl.sync.idx.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(value) : "r"(lane));
    return value;
}

#else

INLINE limb add_first(limb a, limb b, limb *carry)
{
    const double_limb sum = (double_limb)a + b;
    *carry = (limb)(sum >> LIMB_BITS);
    return (limb)sum;
}

INLINE void add_product(limb *pair, limb a, limb b, bool first, limb *carry)
{
    const double_limb low = (double_limb)a * b + pair[0] + (first ? 0 : *carry);
    pair[0] = (limb)low;
    pair[1] = add_first(pair[1], (limb)(low >> LIMB_BITS), carry);
}

INLINE limb add_last(limb a, limb carry)
{
    return a + carry;
}

INLINE limb read_lane(const struct team *team, limb value, uint lane)
{
    __local uint *row = team->shared + PART * LANES;

    row[get_local_id(0)] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    value = row[lane];
    barrier(CLK_LOCAL_MEM_FENCE);
    return value;
}

#endif

/* Returns false if the whole group is idle. Lanes left over form a partial team with no task. */
static bool join_team(struct team *team, uint tasks, uint words, __local uint *shared)
{
    const uint size = max(words / PART, 1U);
    const uint teams = LANES / size;
    const uint first_task = (uint)get_group_id(0) * teams;
    const uint index = (uint)get_local_id(0) / size;
    const struct team joined = {min(first_task + index, tasks - 1),
                                index < teams && first_task + index < tasks, size,
                                (uint)get_local_id(0) % size, shared};
    *team = joined;
    return first_task < tasks;
}

/* Some devices show a later kernel, even another user's, what was left in local memory. */
static void leave_team(const struct team *team)
{
    volatile __local uint *shared = team->shared;
    for (uint i = get_local_id(0); i < SHARED_WORDS; i += LANES)
        shared[i] = 0;
}

INLINE uint lane_of(const struct team *team, uint member)
{
    return ((uint)get_local_id(0) - team->member + member) % LANES;
}

/* The first member gets zero. */
INLINE limb from_below(const struct team *team, limb value)
{
    return read_lane(team, value, lane_of(team, team->member - 1)) & (team->member > 0 ? ~0U : 0);
}

static limb or_across_team(const struct ring *ring, limb value)
{
    limb all = 0;
    for (uint member = 0; member < ring->team.size; member++)
        all |= read_lane(&ring->team, value, lane_of(&ring->team, member));
    return all;
}

/* The carry that reaches this member, given whether each makes one and whether it passes one on. */
INLINE limb carry_in(const struct team *team, limb makes, limb passes)
{
    limb carry = 0;
    uint round = 1;
    do
        carry = from_below(team, makes | (passes & carry));
    while (++round < team->size);
    return carry;
}

INLINE limb is_zero(limb value)
{
    return (~value & (value - 1)) >> (LIMB_BITS - 1);
}

/* Returns the carry. */
INLINE limb add_limb(limb part[PART], limb addend)
{
#pragma unroll
    for (uint i = 0; i < PART; i++) {
        const double_limb sum = (double_limb)part[i] + addend;
        part[i] = (limb)sum;
        addend = (limb)(sum >> LIMB_BITS);
    }
    return addend;
}

/* Passes on the carries that the members made, and returns the one that leaves this member. */
INLINE limb carry_across(const struct team *team, limb part[PART], limb makes)
{
    limb all = ~0U;
#pragma unroll
    for (uint i = 0; i < PART; i++)
        all &= part[i];
    return makes | add_limb(part, carry_in(team, makes, is_zero(~all)));
}

/* The team's value is below twice the modulus; `excess` is this member's limb above its part. */
INLINE void reduce(const struct team *team, limb value[PART], limb excess, const limb modulus[PART])
{
    limb difference[PART];

    excess += carry_across(team, value, add_limb(value, from_below(team, excess)));

    /* Adding the complement and one carries out of the top unless the modulus is larger. */
    double_limb sum = team->member == 0;
#pragma unroll
    for (uint i = 0; i < PART; i++) {
        sum += (double_limb)value[i] + (limb)~modulus[i];
        difference[i] = (limb)sum;
        sum >>= LIMB_BITS;
    }
    excess |= carry_across(team, difference, (limb)sum);

    const limb keep = mask_if_zero(read_lane(team, excess, lane_of(team, team->size - 1)));
#pragma unroll
    for (uint i = 0; i < PART; i++)
        value[i] = (value[i] & keep) | (difference[i] & ~keep);
}

INLINE void load_part(limb part[PART], number value)
{
#pragma unroll
    for (uint i = 0; i < PART; i++)
        part[i] = AT(value, i);
}

INLINE void store_part(number result, const limb part[PART])
{
#pragma unroll
    for (uint i = 0; i < PART; i++)
        AT(result, i) = part[i];
}

/* Both operands are below the modulus, and either may be the result. */
static void add(const struct ring *ring, number result, number a, number b)
{
    limb value[PART], modulus[PART];
    double_limb sum = 0;

#pragma unroll
    for (uint i = 0; i < PART; i++) {
        sum += (double_limb)AT(a, i) + AT(b, i);
        value[i] = (limb)sum;
        sum >>= LIMB_BITS;
    }
    load_part(modulus, ring->spare);
    reduce(&ring->team, value, (limb)sum, modulus);
    store_part(result, value);
}

/*
 * A member's share of a product is stray + even + odd * 2^32. Products of even and of odd limbs are
 * kept apart so that none overlaps its neighbour, and each is then one wide multiply-add.
 */
struct share {
    limb stray;
    limb even[PART + 1];
    limb odd[PART + 1];
};

/* sum += digit * every second limb. The last limb of a sum only counts a few carries. */
INLINE void add_products(limb sum[PART + 1], const limb *limbs, limb digit, bool first, limb carry)
{
#pragma unroll
    for (uint i = 0; i < PART / 2; i++)
        add_product(&sum[2 * i], limbs[2 * i], digit, first && i == 0, &carry);
    sum[PART] = add_last(sum[PART], carry);
}

/* share = (share + a * digit + a multiple of the modulus) / 2^32, across the team. */
INLINE void add_row(const struct team *team, struct share *share, const limb a[PART], limb digit,
                    const limb modulus[PART], limb factor)
{
    struct share next;
    limb carry = 0;

    share->even[0] = add_first(share->even[0], share->stray, &carry);
    add_products(share->odd, a + 1, digit, false, carry);
    add_products(share->even, a, digit, true, 0);

    const limb multiple = read_lane(team, share->even[0] * factor, lane_of(team, 0));
    add_products(share->even, modulus, multiple, true, 0);
    add_products(share->odd, modulus + 1, multiple, true, 0);

    /* The last member reads the first one's lowest limb, which is now zero. */
    const uint above = team->member + 1 < team->size ? team->member + 1 : 0;
    const limb incoming = read_lane(team, share->even[0], lane_of(team, above));
    next.stray = share->even[1];
#pragma unroll
    for (uint i = 0; i < PART + 1; i++)
        next.even[i] = share->odd[i];
#pragma unroll
    for (uint i = 0; i < PART - 2; i++)
        next.odd[i] = share->even[i + 2];
    next.odd[PART - 2] = add_first(share->even[PART], incoming, &carry);
    next.odd[PART - 1] = add_last(0, carry);
    next.odd[PART] = 0;
    *share = next;
}

/* result = a * b / R, fully reduced. One operand is below the modulus; either may be the result. */
__attribute__((noinline)) static void multiply_if(const struct ring *ring, bool wanted,
                                                  number result, number a, number b)
{
    const struct team team = ring->team;
    const limb factor = ring->factor;
    const uint rows = team.size * PART;
    limb value[PART], modulus[PART];
    struct share share = {0};

    load_part(value, b);
#pragma unroll
    for (uint i = 0; i < PART; i++)
        team.shared[i * LANES + get_local_id(0)] = value[i];
    load_part(value, a);
    load_part(modulus, ring->spare);
    barrier(CLK_LOCAL_MEM_FENCE);

    /* A key shorter than its class starts with b's leading zeros, which leave the share at zero. */
    uint place = ring->limbs;
#ifdef NVIDIA_PTX
#pragma unroll 4
#else
#pragma unroll 1
#endif
    for (uint row = 0; row < rows; row += 2, place += 2) {
        place = place < rows ? place : 0;
        __local const uint *digits =
            team.shared + place % PART * LANES + lane_of(&team, place / PART);
        const limb first = digits[0], second = digits[LANES];
        add_row(&team, &share, value, first, modulus, factor);
        add_row(&team, &share, value, second, modulus, factor);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    double_limb sum = share.stray;
#pragma unroll
    for (uint i = 0; i < PART; i++) {
        sum += share.even[i];
        value[i] = (limb)sum;
        sum = (sum >> LIMB_BITS) + share.odd[i];
    }
    reduce(&team, value, (limb)sum + share.even[PART], modulus);
    if (wanted)
        store_part(result, value);
}

static void multiply(const struct ring *ring, number result, number a, number b)
{
    multiply_if(ring, true, result, a, b);
}

#endif
