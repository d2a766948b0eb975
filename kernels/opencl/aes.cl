/*
 * AES-256-CTR, bitsliced: OpenCL promises nothing about banks, and on a CPU any table would leak
 * through the cache. No branch or address depends on a key, on data or on keystream.
 *
 * The state is a slice for each row and bit. Each word of a slice carries eight blocks: bit b of
 * its byte c belongs to block b and column c.
 */
#define SLICE_WORDS (sizeof(og_aes_slice) / sizeof(uint))
#define ITEM_BLOCKS (8 * SLICE_WORDS)

union aes_state {
    og_aes_slice slices[4][8];
    uint words[4][8][SLICE_WORDS];
};

/* Turns four columns into four rows, and back. */
static uint4 transpose_bytes(uint4 words)
{
    return as_uint4(as_uchar16(words).s048c159d26ae37bf);
}

/* Within each byte, swaps the index of the slice with the index of the bit. */
static void transpose_bits(og_aes_slice slices[8])
{
#pragma unroll
    for (uint step = 1; step < 8; step *= 2) {
        const uint mask = step == 1 ? 0x55555555U : step == 2 ? 0x33333333U : 0x0f0f0f0fU;
#pragma unroll
        for (uint i = 0; i < 8; i++) {
            if ((i & step) != 0)
                continue;
            const og_aes_slice differ = (slices[i] >> step ^ slices[i | step]) & mask;
            slices[i | step] ^= differ;
            slices[i] ^= differ << step;
        }
    }
}

static void transpose_rows(union aes_state *state)
{
#pragma unroll
    for (uint row = 0; row < 4; row++)
        transpose_bits(state->slices[row]);
}

static void add_round_key(og_aes_slice state[4][8], __global const uint *columns)
{
    const uint4 transposed = transpose_bytes(vload4(0, columns));
    const uint rows[4] = {transposed.s0, transposed.s1, transposed.s2, transposed.s3};

#pragma unroll
    for (uint row = 0; row < 4; row++)
#pragma unroll
        for (uint bit = 0; bit < 8; bit++)
            state[row][bit] ^= (rows[row] >> bit & 0x01010101U) * 0xff;
}

static void substitute_and_shift(og_aes_slice state[4][8])
{
#pragma unroll
    for (uint row = 0; row < 4; row++) {
        og_aes_sbox(state[row]);
#pragma unroll
        for (uint bit = 0; bit < 8; bit++)
            state[row][bit] = rotate(state[row][bit], (og_aes_slice)(32 - 8 * row));
    }
}

/* Each row gains the sum of all four, and twice the sum of itself and the next. */
static void mix_columns(og_aes_slice state[4][8])
{
    og_aes_slice pairs[4][8];

#pragma unroll
    for (uint row = 0; row < 4; row++)
#pragma unroll
        for (uint bit = 0; bit < 8; bit++)
            pairs[row][bit] = state[row][bit] ^ state[(row + 1) % 4][bit];
#pragma unroll
    for (uint row = 0; row < 4; row++) {
#pragma unroll
        for (uint bit = 0; bit < 8; bit++) {
            state[row][bit] ^= pairs[0][bit] ^ pairs[2][bit] ^ pairs[row][(bit + 7) % 8];
            if ((0x1a >> bit & 1) != 0)
                state[row][bit] ^= pairs[row][7];
        }
    }
}

static void load_counters(union aes_state *state, __global const struct og_cl_aes_job *job,
                          ulong first_block)
{
    for (uint word = 0; word < SLICE_WORDS; word++) {
#pragma unroll
        for (uint block = 0; block < 8; block++) {
            const ulong low = job->counter_low + first_block + 8 * word + block;
            const ulong high = job->counter_high + (low < job->counter_low ? 1 : 0);
            const uchar16 bytes = as_uchar16((ulong2)(low, high)).sfedcba9876543210;
            const uint4 rows = transpose_bytes(as_uint4(bytes));
            state->words[0][block][word] = rows.s0;
            state->words[1][block][word] = rows.s1;
            state->words[2][block][word] = rows.s2;
            state->words[3][block][word] = rows.s3;
        }
    }
}

static uint4 keystream_block(const union aes_state *state, uint word, uint block)
{
    return transpose_bytes((uint4)(state->words[0][block][word], state->words[1][block][word],
                                   state->words[2][block][word], state->words[3][block][word]));
}

static void apply_keystream(const union aes_state *state, __global uint4 *blocks)
{
    for (uint word = 0; word < SLICE_WORDS; word++)
#pragma unroll
        for (uint block = 0; block < 8; block++)
            blocks[8 * word + block] ^= keystream_block(state, word, block);
}

/* Only the answer is public. */
static bool is_applied(const union aes_state *state, __global const uint4 *inputs,
                       __global const uint4 *outputs)
{
    uint4 wrong = 0;

    for (uint word = 0; word < SLICE_WORDS; word++)
#pragma unroll
        for (uint block = 0; block < 8; block++)
            wrong |= inputs[8 * word + block] ^ outputs[8 * word + block] ^
                     keystream_block(state, word, block);
    return (wrong.s0 | wrong.s1 | wrong.s2 | wrong.s3) == 0;
}

static __global uint4 *blocks_of(__global struct og_cl_aes_launch *head, uint item)
{
    return (__global uint4 *)(head + 1) + item * ITEM_BLOCKS;
}

static __global struct og_cl_aes_job *job_of(__global struct og_cl_aes_launch *head, uint item)
{
    uint index = 0;

    for (uint step = OG_CL_AES_JOBS / 2; step > 0; step /= 2)
        if (index + step < head->job_count && head->jobs[index + step].first_item <= item)
            index += step;
    return &head->jobs[index];
}

/*
 * With an offset of 0, this encrypts. Otherwise it checks that result, from the copy of the launch
 * at that offset. OpenCL gives no choice of compute unit, so another work-group has to do.
 */
__kernel void aes_ctr(__global uchar *memory, uint copy_offset)
{
    __global struct og_cl_aes_launch *first = (__global struct og_cl_aes_launch *)memory;
    __global struct og_cl_aes_launch *head =
        (__global struct og_cl_aes_launch *)(memory + copy_offset);
    const bool checking = copy_offset != 0;
    const uint item = (uint)get_global_id(0) - (checking ? OG_CL_AES_CHECK_SHIFT : 0);
    if (item >= head->items)
        return;

    __global struct og_cl_aes_job *job = job_of(head, item);
    const ulong first_block = (item - job->first_item) * ITEM_BLOCKS;
    union aes_state state;

    load_counters(&state, job, first_block);
    transpose_rows(&state);
    add_round_key(state.slices, job->round_keys);
    OG_FAULT_SITE(OG_SITE_AES_ROUND, job->counter_low + first_block, state.words[0][0][0]);
#pragma unroll 1
    for (uint round = 1; round < OG_CL_AES_ROUND_KEYS; round++) {
        substitute_and_shift(state.slices);
        if (round + 1 < OG_CL_AES_ROUND_KEYS)
            mix_columns(state.slices);
        add_round_key(state.slices, job->round_keys + 4 * round);
    }
    transpose_rows(&state);

    if (checking) {
        const bool agrees = is_applied(&state, blocks_of(head, item), blocks_of(first, item));
        atomic_inc(agrees ? &head->agreed : &head->disagreed);
    } else {
        apply_keystream(&state, blocks_of(head, item));
        OG_FAULT_SITE(OG_SITE_AES_OUTPUT, job->counter_low + first_block,
                      blocks_of(head, item)->s0);
    }
}
