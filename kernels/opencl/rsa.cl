/*
 * The RSA kernels. Each takes the buffer that struct og_cl_job describes, which the host fills with
 * zeros afterwards. Only that structure's sizes and the heads of the key images are public.
 */

typedef __global const struct og_cl_job *job_pointer;
typedef __global const struct og_cl_key *key_pointer;
typedef __global const struct og_cl_key_reference *reference_pointer;

#define KERNEL __kernel __attribute__((reqd_work_group_size(LANES, 1, 1))) void

static reference_pointer reference_of(__global uchar *memory, uint operation)
{
    return (reference_pointer)((job_pointer)memory + 1) + operation;
}

static key_pointer key_of(__global uchar *memory, uint operation)
{
    return (key_pointer)(memory + reference_of(memory, operation)->offset);
}

static packed_number half_number(key_pointer key, uint side, uint which)
{
    uint words = OG_CL_MODULUS_NUMBERS * key->modulus_words +
                 (side * OG_CL_HALF_NUMBERS + which) * key->prime_words;
    return (packed_number)(key + 1) + words / LIMB_WORDS;
}

/* Where one half of an operation waits to be recombined. */
static __global limb *half_result(__global uchar *memory, uint operation, uint side)
{
    job_pointer job = (job_pointer)memory;
    return (__global limb *)(memory + job->halves + (2 * operation + side) * job->prime_words * 4);
}

static number own_scratch(__global uchar *memory, struct team team, uint team_bytes)
{
    uint bytes_each = team_bytes / team.size;
    size_t offset = ((job_pointer)memory)->scratch + get_group_id(0) * LANES * bytes_each;
    return (number)(memory + offset) + get_local_id(0);
}

static struct ring modulus_ring(__global uchar *memory, key_pointer key, struct team team)
{
    number scratch =
        own_scratch(memory, team, OG_CL_MODULUS_SCRATCH * ((job_pointer)memory)->stride);
    return ring_of((packed_number)(key + 1), key->modulus_words / LIMB_WORDS, scratch, team);
}

/* The spare number is number 0. */
static number scratch_number(const struct ring *ring, uint index)
{
    return &AT(ring->spare, index * OWN_LIMBS(ring));
}

static limb swap_bytes(limb value)
{
    limb swapped = 0;
    for (uint i = 0; i < LIMB_BYTES; i++)
        swapped = swapped << 8 | (value >> 8 * i & 0xff);
    return swapped;
}

/* Reads this operation's number in the array at `offset`, from limb `first` upwards. */
static void read_number(const struct ring *ring, number result, __global uchar *memory, uint offset,
                        uint operation, uint first)
{
    job_pointer job = (job_pointer)memory;
    packed_number input = (packed_number)(memory + offset + operation * job->stride);
    uint limbs = job->stride / LIMB_BYTES;
    uint end = min(limbs, first + ring->limbs);

    for (uint i = 0, place = first + FIRST_LIMB(ring); i < OWN_LIMBS(ring); i++, place++)
        AT(result, i) = place < end ? swap_bytes(input[limbs - 1 - place]) : 0;
}

/* Leading zeros are in place already. */
static void write_output(const struct ring *ring, number value, __global uchar *memory,
                         uint operation)
{
    job_pointer job = (job_pointer)memory;
    __global limb *output = (__global limb *)(memory + job->output + operation * job->stride);
    uint limbs = job->stride / LIMB_BYTES;

    if (!ring->team.has_task)
        return;
    OG_FAULT_SITE(OG_SITE_RSA_OUTPUT, key_of(memory, operation)->e, AT(value, 0));
    for (uint i = 0, place = FIRST_LIMB(ring); i < OWN_LIMBS(ring) && place < limbs; i++, place++)
        output[limbs - 1 - place] = swap_bytes(AT(value, i));
}

/* Every bit that is set in a public exponent of this work-group. */
static ulong exponent_steps(job_pointer job, key_pointer key)
{
    return LANES == 1 ? key->e : job->exponent_bits;
}

static limb mask_if_all_zero(const struct ring *ring, number value)
{
    limb any = 0;
    for (uint i = 0; i < OWN_LIMBS(ring); i++)
        any |= AT(value, i);
    return mask_if_zero(or_across_team(ring, any));
}

/* Of this work-item's part. */
static limb differing_bits(const struct ring *ring, number a, number b)
{
    limb bits = 0;
    for (uint i = 0; i < OWN_LIMBS(ring); i++)
        bits |= AT(a, i) ^ AT(b, i);
    return bits;
}

/* Turns zero into one, and returns a mask of whether it did. */
static limb replace_zero(const struct ring *ring, number value)
{
    limb was_zero = mask_if_all_zero(ring, value);
    AT(value, 0) |= was_zero & (FIRST_LIMB(ring) == 0);
    return was_zero;
}

/* A fresh factor for this team, in Montgomery form and never zero. */
static void draw_blinding(const struct ring *ring, number r, job_pointer job, number temporary)
{
    const uint block_limbs = CHACHA_WORDS / LIMB_WORDS;
    uint block[CHACHA_WORDS];

    for (uint counter = 0; counter < OWN_LIMBS(ring) / block_limbs; counter++) {
        chacha_block(block, job->seed, FIRST_LIMB(ring) / block_limbs + counter, ring->team.task);
        for (uint i = 0; i < block_limbs; i++) {
            limb value = 0;
            for (uint word = 0; word < LIMB_WORDS; word++)
                value |= (limb)block[i * LIMB_WORDS + word] << 32 * word;
            AT(r, counter * block_limbs + i) = FIRST_LIMB(ring) < ring->limbs ? value : 0;
        }
    }
    times_radix(ring, r, temporary);

    /* Zero has a real chance when one of the primes is tiny. */
    replace_zero(ring, r);
}

/* Two teams per operation. Each leaves x^exponent * coefficient modulo its prime. */
KERNEL private_halves(__global uchar *memory)
{
    __local uint shared[SHARED_WORDS];
    job_pointer job = (job_pointer)memory;
    struct team team;
    if (!join_team(&team, 2 * job->count, job->prime_words, shared))
        return;

    uint operation = team.task / 2;
    uint side = team.task % 2;
    key_pointer key = key_of(memory, operation);
    struct ring ring =
        ring_of(half_number(key, side, OG_CL_PRIME), key->prime_words / LIMB_WORDS,
                own_scratch(memory, team, OG_CL_PRIME_SCRATCH * job->prime_words * 4), team);
    number u = scratch_number(&ring, 1);
    number value = scratch_number(&ring, 2);
    number temporary = scratch_number(&ring, 3);
    number table = scratch_number(&ring, 4);

    /* The operand is at most twice as long as the prime: x = high * R + low. */
    read_number(&ring, u, memory, job->input, operation, ring.limbs);
    times_radix(&ring, u, temporary);
    times_radix(&ring, u, temporary);
    read_number(&ring, value, memory, job->input, operation, 0);
    times_radix(&ring, value, temporary);
    add(&ring, u, u, value);
    /* Blinding would leave zero as it is, and a chip may run faster on zeros. */
    limb was_zero = replace_zero(&ring, u);

    /* With u = x * r^(e - 1), (u * r)^(exponent - 1) * u = x^exponent, and no inverse is needed. */
    draw_blinding(&ring, value, job, temporary);
    power_public(&ring, temporary, value, key->e - 1, exponent_steps(job, key) - 1);
    multiply(&ring, u, u, temporary);
    multiply(&ring, value, value, u);
    power_secret(&ring, value, half_number(key, side, OG_CL_EXPONENT_LESS_ONE), table, temporary);
    OG_FAULT_SITE(OG_SITE_RSA_PRODUCT, key->e, AT(value, 0));
    multiply(&ring, value, value, u);

    unpack(&ring, temporary, half_number(key, side, OG_CL_COEFFICIENT), ring.limbs);
    multiply(&ring, value, value, temporary);
    __global limb *result = half_result(memory, operation, side);
    for (uint i = 0; i < OWN_LIMBS(&ring) && team.has_task; i++)
        result[FIRST_LIMB(&ring) + i] = AT(value, i) & ~was_zero;
    leave_team(&team);
}

/* Recombines the halves. */
KERNEL private_finish(__global uchar *memory)
{
    __local uint shared[SHARED_WORDS];
    job_pointer job = (job_pointer)memory;
    struct team team;
    if (!join_team(&team, job->count, job->stride / 4, shared))
        return;

    uint operation = team.task;
    key_pointer key = key_of(memory, operation);
    struct ring ring = modulus_ring(memory, key, team);
    uint prime_limbs = key->prime_words / LIMB_WORDS;
    number result = scratch_number(&ring, 1);
    number a = scratch_number(&ring, 2);
    number b = scratch_number(&ring, 3);

    for (uint side = 0; side < 2; side++) {
        unpack(&ring, a, half_result(memory, operation, side), prime_limbs);
        unpack(&ring, b, half_number(key, 1 - side, OG_CL_PRIME), prime_limbs);
        multiply(&ring, side == 0 ? result : a, a, b);
    }
    add(&ring, result, result, a);
    times_radix(&ring, result, a);
    write_output(&ring, result, memory, operation);
    leave_team(&team);
}

KERNEL public_power(__global uchar *memory)
{
    __local uint shared[SHARED_WORDS];
    job_pointer job = (job_pointer)memory;
    struct team team;
    if (!join_team(&team, job->count, job->stride / 4, shared))
        return;

    uint operation = team.task;
    key_pointer key = key_of(memory, operation);
    struct ring ring = modulus_ring(memory, key, team);
    number result = scratch_number(&ring, 1);
    number value = scratch_number(&ring, 2);

    read_number(&ring, value, memory, job->input, operation, 0);
    times_radix(&ring, value, result);
    power_public(&ring, result, value, key->e, exponent_steps(job, key));
    OG_FAULT_SITE(OG_SITE_RSA_PRODUCT, key->e, AT(result, 0));
    set_one(&ring, value);
    multiply(&ring, result, result, value);
    write_output(&ring, result, memory, operation);
    leave_team(&team);
}

/*
 * Gives the verdicts of either kind: whether the output's e-th power is the operand, or the other
 * way round. It computes (root / R)^e * R^e, with R^e from the host. No intermediate value of
 * public_power recurs in that, so a unit that always errs in the same way does not pass, and nor
 * does a damaged key image.
 */
KERNEL rsa_check(__global uchar *memory)
{
    __local uint shared[SHARED_WORDS];
    job_pointer job = (job_pointer)memory;
    struct team team;
    if (!join_team(&team, job->count, job->stride / 4, shared))
        return;

    uint operation = team.task;
    bool is_private = job->prime_words != 0;
    key_pointer key = key_of(memory, operation);
    struct ring ring = modulus_ring(memory, key, team);
    number root = scratch_number(&ring, 1);
    number power = scratch_number(&ring, 2);
    number other = scratch_number(&ring, 3);
    limb wrong = ring.limbs == 0; /* a damaged length must not leave nothing to compare */
    wrong |= key->serial ^ reference_of(memory, operation)->serial;

    /* A root that is too large by the modulus would have the right power. Adding 0 reduces it. */
    read_number(&ring, root, memory, is_private ? job->output : job->input_again, operation, 0);
    unpack(&ring, other, ring.modulus, 0);
    add(&ring, other, root, other);
    wrong |= differing_bits(&ring, other, root);

    unpack(&ring, other, ring.modulus + OG_CL_MODULUS_RADIX_TO_E * ring.limbs, ring.limbs);
    multiply(&ring, other, other, root);
    /* Products that are always zero, as under a wiped key image, would pass otherwise. */
    wrong |= mask_if_all_zero(&ring, other) ^ mask_if_all_zero(&ring, root);
    power_public(&ring, power, root, key->e - 1, exponent_steps(job, key) - 1);
    multiply(&ring, power, power, other);

    read_number(&ring, other, memory, is_private ? job->input_again : job->output, operation, 0);
    wrong |= differing_bits(&ring, power, other);
    limb good = mask_if_zero(or_across_team(&ring, wrong));
    if (team.has_task && team.member == 0)
        memory[job->verdicts + operation] =
            (uchar)((good & OG_CL_GOOD) | (~good & OG_CL_CHECK_FAILED));
    leave_team(&team);
}
