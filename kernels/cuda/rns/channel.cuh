// Arithmetic in one channel. Nothing here branches; operands may be secret, moduli are public.
//
// A multiplication with a 64-bit result occupies a warp scheduler for four cycles, during which the
// tensor core stands still as well. Everything else takes one. Hence the care to avoid them.
#ifndef OG_CUDA_RNS_CHANNEL_CUH
#define OG_CUDA_RNS_CHANNEL_CUH

#include "kernels/cuda/rns/layout.cuh"

namespace og::cuda {

// Between products a < 2 * its modulus and b < 1.25 * its modulus.
struct Residue {
    u32 a, b;
};

OG_DEVICE Residue select(u32 mask, Residue if_set, Residue if_clear)
{
    return {select(mask, if_set.a, if_clear.a), select(mask, if_set.b, if_clear.b)};
}

// t / 2^32 mod m, below t / 2^32 + m. For m = -1 mod 2^16, -1 / m is m + 2 mod 2^32.
OG_DEVICE u32 reduce(u64 t, u32 m)
{
    return static_cast<u32>(multiply_add(static_cast<u32>(t) * (m + 2), m, t) >> 32);
}

OG_DEVICE u32 reduce_product(u32 x, u32 y, u32 m)
{
    return reduce(product(x, y), m);
}

// high + low / 2^16 mod m, below high + low / 2^16 + m. 1 / 2^16 is (m + 1) / 2^16.
OG_DEVICE u32 fold(u32 low, u32 high, u32 m)
{
    return (low & 0xffff) * ((m + 2) >> 16) + (high + (low >> 16));
}

// x - m if that is not negative, else x. Compilers make this a minimum, not a branch.
OG_DEVICE u32 trim(u32 x, u32 m)
{
    const u32 less = x - m;
    return less < x ? less : x;
}

// A constant c with floor(c * 2^32 / m), for Shoup's multiplication.
struct Multiplier {
    u32 value, ratio;
};

// x * c mod m, below 2m for any x.
OG_DEVICE u32 scale(u32 x, Multiplier c, u32 m)
{
    return x * c.value - multiply_high(x, c.ratio) * m;
}

// What the tensor cores leave for one channel: a sum for each byte of the matrix entries.
struct ByteSums {
    u32 byte[4];

    OG_DEVICE u32 low() const { return byte[0] + (byte[1] << 8); }
    OG_DEVICE u32 high() const { return byte[2] + (byte[3] << 8); }
};

// With inputs split into 16-bit halves there are two sets of sums.
template <unsigned kChannels>
struct HalfSums {
    ByteSums lower, upper;

    // Their total plus extra_low + extra_middle * 2^16, over 2^32 mod m.
    OG_DEVICE u32 reduced(u32 m, u32 extra_low = 0, u32 extra_middle = 0) const
    {
        if constexpr (kChannels <= kNarrowSumChannels)
            return fold(fold(lower.low() + extra_low, lower.high() + upper.low() + extra_middle, m),
                        upper.high(), m);
        else
            return reduce((u64{upper.high()} << 32 | (lower.byte[0] + extra_low)) +
                              (u64{lower.byte[1]} << 8) +
                              (u64{lower.byte[2] + upper.byte[0] + extra_middle} << 16) +
                              (u64{lower.byte[3] + upper.byte[1]} << 24),
                          m);
    }
};

} // namespace og::cuda

#endif
