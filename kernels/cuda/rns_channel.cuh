// Arithmetic in one channel. Nothing here branches; operands may be secret, moduli are public.
#ifndef OG_CUDA_RNS_CHANNEL_CUH
#define OG_CUDA_RNS_CHANNEL_CUH

#include "kernels/cuda/rns_layout.cuh"

namespace og::cuda {

// Between products a < 2 * its modulus and b < 1.25 * its modulus.
struct Residue {
    u32 a, b;
};

OG_DEVICE Residue select(u32 mask, Residue if_set, Residue if_clear)
{
    return {select(mask, if_set.a, if_clear.a), select(mask, if_set.b, if_clear.b)};
}

// t / 2^32 mod m, below t / 2^32 + m. For m = 1 mod 2^16, -1 / m is m - 2 mod 2^32.
OG_DEVICE u32 reduce(u64 t, u32 m)
{
    return static_cast<u32>(multiply_add(static_cast<u32>(t) * (m - 2), m, t) >> 32);
}

OG_DEVICE u32 reduce_product(u32 x, u32 y, u32 m)
{
    return reduce(product(x, y), m);
}

// x - m if that is not negative, else x. Compilers make this a minimum, not a branch.
OG_DEVICE u32 trim(u32 x, u32 m)
{
    const u32 less = x - m;
    return less < x ? less : x;
}

// Step 1 of a product: this channel's digit of the Montgomery quotient, below 2a.
OG_DEVICE u32 quotient_digit(u32 x, u32 y, u32 quotient_factor, u32 a)
{
    return reduce_product(reduce_product(x, y, a), quotient_factor, a);
}

// What the tensor cores leave for one channel: for the low and the high 16 bits of the inputs, one
// sum per byte of the matrix entries.
struct ByteSums {
    u32 low[4], high[4];
};

template <unsigned kChannels>
OG_DEVICE u64 combine(const ByteSums &sums)
{
    const u32 *low = sums.low;
    const u32 *high = sums.high;
    if constexpr (kChannels <= kNarrowSumChannels) {
        const u32 bottom = low[0] + (low[1] << 8);
        const u32 middle = low[2] + high[0] + ((low[3] + high[1]) << 8);
        const u32 top = high[2] + (high[3] << 8);
#if JH == 2
        const u32 carried = middle + (bottom >> 16);
        return u64{top + (carried >> 16)} << 32 | permute_bytes(bottom, carried, 0x5410);
#else
        return multiply_add(middle, 1U << 16, u64{top} << 32 | bottom);
#endif
    } else {
        return (static_cast<u64>(high[2] + (high[3] << 8)) << 32 | low[0]) + (u64{low[1]} << 8) +
               (u64{low[2] + high[0]} << 16) + (u64{low[3] + high[1]} << 24);
    }
}

} // namespace og::cuda

#endif
