// The split engine's layout, and its arithmetic within one channel.
//
// The matrices are A operands, two for eight channels: the first has bytes 0 and 1 of channel g's
// entries in rows g and g + 8, and the second has bytes 2 and 3. Columns 2t and 2t + 1 of the B
// operand are the low and the high 16 bits of number t's residues. Those pass through an exchange
// in shared memory, which has a row of four words for each channel.
#ifndef OG_CUDA_RNS_SPLIT_CHANNEL_CUH
#define OG_CUDA_RNS_SPLIT_CHANNEL_CUH

#include "kernels/cuda/ptx/tensor_ops.cuh"
#include "kernels/cuda/rns/channel.cuh"

namespace og::cuda {

struct SplitShape {
    unsigned groups;                         // of 8 channels; each has a warp
    unsigned steps;                          // of two groups of inputs, or of one at the end
    static constexpr unsigned kMatrices = 3; // for each warp and step

    OG_HOST_DEVICE constexpr explicit SplitShape(SizeClass size)
        : groups((size.channels + 7) / 8), steps((groups + 1) / 2)
    {
    }

    // Lane 0's fragment; the other lanes' follow.
    OG_HOST_DEVICE constexpr size_t fragment(size_t to_a, size_t warp, size_t step,
                                             size_t matrix) const
    {
        return (((to_a * groups + warp) * steps + step) * kMatrices + matrix) * kWarp;
    }
};

// A third matrix gives alpha. Its weights are 2^46 / b in 16 bits, so that their sum over the
// inputs' high halves is alpha in units of 2^-30. Row g + 8 has the byte products worth 2^16 and
// row g those worth 2^8; the lowest is dropped, which leaves units of 2^-22.
constexpr unsigned kWrapWeightShift = 46;
constexpr unsigned kWrapFractionBits = 22;

OG_DEVICE u32 rounded_alpha(const u32 (&sums)[4])
{
    return (sums[1] + (sums[3] << 8) + (1U << (kWrapFractionBits - 1))) >> kWrapFractionBits;
}

template <unsigned kChannels>
OG_DEVICE HalfSums<kChannels> half_sums(const u32 (&first)[4], const u32 (&second)[4])
{
    return {{{first[0], first[2], second[0], second[2]}},
            {{first[1], first[3], second[1], second[3]}}};
}

// The steps of a product in one channel of each base.
class SplitChannel {
  public:
    OG_DEVICE explicit SplitChannel(const Channel &constants)
        : a_(constants.a), b_(constants.b), product_factor_(constants.product_factor),
          wrap_(constants.wrap)
    {
    }

    OG_DEVICE Residue moduli() const { return {a_, b_}; }

    OG_DEVICE u32 digit(Residue x, Residue y, Multiplier quotient_factor) const
    {
        return scale(reduce_product(x.a, y.a, a_), quotient_factor, a_);
    }
    OG_DEVICE u64 product_in_b(Residue x, Residue y) const
    {
        return product(reduce_product(x.b, y.b, b_), product_factor_);
    }
    // Good for the exchange as it is, and for the next product once trimmed.
    template <class Sums>
    OG_DEVICE u32 result_in_b(const Sums &quotient, u32 prime, u64 product) const
    {
        return reduce(multiply_add(quotient.reduced(b_), prime, product), b_);
    }
    template <class Sums>
    OG_DEVICE u32 result_in_a(const Sums &sums, u32 alpha) const
    {
        return sums.reduced(a_, alpha * (wrap_ & 0xffff), alpha * (wrap_ >> 16));
    }

  private:
    u32 a_, b_, product_factor_, wrap_;
};

// Adds one step's product. `inputs` came from load_transposed.
template <bool kLastGroupAlone>
OG_DEVICE void accumulate(u32 (&sums)[4], const Words4 &matrix, const Words2 &inputs)
{
    if constexpr (kLastGroupAlone)
        warp_mma_short(sums, matrix, inputs.word[0]);
    else
        warp_mma(sums, matrix, inputs);
}

} // namespace og::cuda

#endif
