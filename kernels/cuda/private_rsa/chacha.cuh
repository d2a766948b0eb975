// The ChaCha20 block function, as the source of blinding values.
#ifndef OG_CUDA_PRIVATE_RSA_CHACHA_CUH
#define OG_CUDA_PRIVATE_RSA_CHACHA_CUH

#include "kernels/cuda/ptx/device_ops.cuh"

namespace og::cuda {

constexpr unsigned kChachaWords = 16;

OG_DEVICE void chacha_mix(u32 &sum, u32 addend, u32 &rotated, unsigned bits)
{
    sum += addend;
    rotated ^= sum;
    rotated = rotated << bits | rotated >> (32 - bits);
}

OG_DEVICE void chacha_quarter_round(u32 &a, u32 &b, u32 &c, u32 &d)
{
    chacha_mix(a, b, d, 16);
    chacha_mix(c, d, b, 12);
    chacha_mix(a, b, d, 8);
    chacha_mix(c, d, b, 7);
}

OG_DEVICE void chacha_block(u32 *out, const u32 (&key)[8], u64 nonce, u32 counter)
{
    u32 start[kChachaWords] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
    u32 x[kChachaWords];

    OG_UNROLL
    for (unsigned i = 0; i < 8; i++)
        start[4 + i] = key[i];
    start[12] = counter;
    start[14] = static_cast<u32>(nonce);
    start[15] = static_cast<u32>(nonce >> 32);

    OG_UNROLL
    for (unsigned i = 0; i < kChachaWords; i++)
        x[i] = start[i];
    OG_NO_UNROLL
    for (unsigned round = 0; round < 20; round += 2) {
        OG_UNROLL
        for (unsigned i = 0; i < 4; i++)
            chacha_quarter_round(x[i], x[4 + i], x[8 + i], x[12 + i]);
        OG_UNROLL
        for (unsigned i = 0; i < 4; i++)
            chacha_quarter_round(x[i], x[4 + (i + 1) % 4], x[8 + (i + 2) % 4], x[12 + (i + 3) % 4]);
    }
    OG_UNROLL
    for (unsigned i = 0; i < kChachaWords; i++)
        out[i] = x[i] + start[i];
}

} // namespace og::cuda

#endif
