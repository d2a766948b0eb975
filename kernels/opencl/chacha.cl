/* The ChaCha20 block function of RFC 8439, as the source of blinding factors. */

#define CHACHA_WORDS 16

static void quarter_round(uint *x, uint a, uint b, uint c, uint d)
{
    x[a] += x[b];
    x[d] = rotate(x[d] ^ x[a], 16U);
    x[c] += x[d];
    x[b] = rotate(x[b] ^ x[c], 12U);
    x[a] += x[b];
    x[d] = rotate(x[d] ^ x[a], 8U);
    x[c] += x[d];
    x[b] = rotate(x[b] ^ x[c], 7U);
}

/* `nonce` is the first of the three nonce words; the others are zero. */
static void chacha_block(uint *block, __global const uint *key, uint counter, uint nonce)
{
    uint start[CHACHA_WORDS] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574, key[0], key[1],
                                key[2],     key[3],     key[4],     key[5],     key[6], key[7],
                                counter,    nonce,      0,          0};

    for (uint i = 0; i < CHACHA_WORDS; i++)
        block[i] = start[i];
    for (uint rounds = 0; rounds < 20; rounds += 2) {
        for (uint i = 0; i < 4; i++)
            quarter_round(block, i, 4 + i, 8 + i, 12 + i);
        for (uint i = 0; i < 4; i++)
            quarter_round(block, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
    }
    for (uint i = 0; i < CHACHA_WORDS; i++)
        block[i] += start[i];
}
