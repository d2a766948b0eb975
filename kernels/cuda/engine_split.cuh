// Montgomery products with each number's channels split over the block: a thread owns one channel
// of kTiles numbers, and a warp owns the matrix rows of eight channels. All four tensor cores of a
// multiprocessor work on every product, which makes this the quickest way to one answer. It runs on
// sm_80 and later. No address or branch depends on the numbers.
#ifndef OG_CUDA_ENGINE_SPLIT_CUH
#define OG_CUDA_ENGINE_SPLIT_CUH

#include "kernels/cuda/rns_channel.cuh"
#include "kernels/cuda/tensor_ops.cuh"

namespace og::cuda {

// The matrices are A operands. Of a warp's two, the first has bytes 0 and 1 of channel g's entries
// in rows g and g + 8, and the second has bytes 2 and 3. Columns 2t and 2t + 1 of the B operand are
// the low and the high 16 bits of number t's residues.
struct SplitShape {
    unsigned warps;
    unsigned full_steps; // of 16 input channels
    unsigned steps;      // with a last one of 8, if needed

    OG_HOST_DEVICE constexpr explicit SplitShape(SizeClass size)
        : warps((size.channels + 7) / 8), full_steps(warps / 2), steps((warps + 1) / 2)
    {
    }

    // Indexes of a lane's first fragment; the fragment of each further matrix or step is kWarp on.
    OG_HOST_DEVICE constexpr unsigned extension(unsigned to_a, unsigned warp) const
    {
        return (to_a * warps + warp) * steps * 2 * kWarp;
    }
    OG_HOST_DEVICE constexpr unsigned wrap_weights() const { return extension(2, 0); }
    constexpr unsigned fragments() const { return wrap_weights() + steps * kWarp; }
};

// A wrap weight is 2^46 / b in 16 bits, so that their sum over the inputs' high halves is alpha in
// units of 2^-30. The kernel drops the lowest of its three byte products, leaving units of 2^-22.
constexpr unsigned kWrapWeightShift = 46;
constexpr unsigned kWrapFractionBits = 22;

template <unsigned kClass, unsigned kTiles>
class SplitEngine {
  public:
    static constexpr SizeClass kSize = kSizeClasses[kClass];
    static constexpr unsigned kChannels = kSize.channels;
    static constexpr EngineKind kKind = EngineKind::split;
    static constexpr unsigned kRowsPerThread = kTiles;
    static constexpr unsigned kShare = kTiles;
    static constexpr unsigned kRows = 4 * kTiles;
    static constexpr unsigned kThreads = SplitShape(kSize).warps * kWarp;

  private:
    static constexpr unsigned kSteps = SplitShape(kSize).steps;
    static constexpr unsigned kFullSteps = SplitShape(kSize).full_steps;
    // An odd multiple of 32 bytes, so that the columns read together lie on different banks.
    static constexpr unsigned kPitch = 32 * (kSteps | 1);
    static constexpr unsigned kExchangeBytes = 8 * kTiles * kPitch;
    // Larger matrices do not fit in registers, and stream through the cache for each product.
    static constexpr bool kResident = kChannels <= 68;

  public:
    static constexpr unsigned kSharedBytes = 2 * kExchangeBytes;

    OG_DEVICE explicit SplitEngine(const Tables &tables)
    {
        constexpr SplitShape shape(kSize);
        const Channel &constants = tables.channels[channel(0)];
        a_ = constants.a;
        b_ = constants.b;
        product_factor_ = constants.product_factor;
        wrap_ = constants.wrap;

        const Words4 *lane_fragments = tables.matrices + thread_index() % kWarp;
        to_b_.open(lane_fragments + shape.extension(0, thread_index() / kWarp));
        to_a_.open(lane_fragments + shape.extension(1, thread_index() / kWarp));
        wrap_weights_.open(lane_fragments + shape.wrap_weights());
    }

    // Threads past the last channel repeat it, and the matrices ignore what they write.
    static OG_DEVICE unsigned channel(unsigned /*share*/)
    {
        return thread_index() / 4 < kChannels ? thread_index() / 4 : kChannels - 1;
    }
    static OG_DEVICE bool is_repeat() { return thread_index() / 4 >= kChannels; }
    static OG_DEVICE unsigned row(unsigned share) { return 4 * share + thread_index() % 4; }
    static OG_DEVICE unsigned first_coupled_row() { return 0; }
    OG_DEVICE Residue moduli(unsigned /*share*/) const { return {a_, b_}; }

    OG_DEVICE void set_prime(unsigned share, Multiplier quotient_factor, u32 prime_in_b)
    {
        quotient_factor_[share] = quotient_factor;
        prime_[share] = prime_in_b;
    }

    // x = x * y / MA mod N, where y(i) gives share i and may read x. The whole block calls this.
    template <class Factor>
    OG_DEVICE void multiply(Residue (&x)[kShare], Factor y) const
    {
        // Each exchange is rewritten only after the barrier that follows the other's.
        u8 *digits = shared_memory();
        u8 *results = digits + kExchangeBytes;
        u64 in_b[kTiles];
        u32 sums[kTiles][3][4];

        OG_UNROLL
        for (unsigned i = 0; i < kTiles; i++) {
            const Residue factor = y(i);
            post(digits, i, scale(reduce_product(x[i].a, factor.a, a_), quotient_factor_[i], a_));
            in_b[i] = product(reduce_product(x[i].b, factor.b, b_), product_factor_);
        }
        extend<false>(sums, to_b_, digits);

        OG_UNROLL
        for (unsigned i = 0; i < kTiles; i++) {
            const u32 quotient = reduce_halves<kChannels>(half(sums[i], 0), half(sums[i], 1), b_);
            x[i].b = trim(reduce(multiply_add(quotient, prime_[i], in_b[i]), b_), b_);
            post(results, i, x[i].b);
        }
        extend<true>(sums, to_a_, results);

        OG_UNROLL
        for (unsigned i = 0; i < kTiles; i++) {
            const u32 fraction = (sums[i][2][1] << 8) + sums[i][2][3];
            const u32 alpha = (fraction + (1U << (kWrapFractionBits - 1))) >> kWrapFractionBits;
            x[i].a = reduce_halves<kChannels>(half(sums[i], 0), half(sums[i], 1), a_,
                                              alpha * (wrap_ & 0xffff), alpha * (wrap_ >> 16));
        }
    }

  private:
    template <unsigned kCount>
    struct Fragments {
        Words4 held[kResident ? kCount : 1];
        const Words4 *source;

        OG_DEVICE void open(const Words4 *first)
        {
            source = first;
            if constexpr (kResident) {
                OG_UNROLL
                for (size_t i = 0; i < kCount; i++)
                    held[i] = first[i * kWarp];
            }
        }
        OG_DEVICE Words4 operator[](size_t i) const
        {
            if constexpr (kResident)
                return held[i];
            else
                return source[i * kWarp];
        }
    };

    static OG_DEVICE void post(u8 *exchange, unsigned tile, u32 residue)
    {
        u16 *low = reinterpret_cast<u16 *>(exchange + size_t{2} * row(tile) * kPitch);
        low[thread_index() / 4] = static_cast<u16>(residue);
        low[thread_index() / 4 + kPitch / 2] = static_cast<u16>(residue >> 16);
    }

    template <bool kShort>
    static OG_DEVICE void accumulate(u32 (&sums)[4], const Words4 &matrix, const u8 *inputs)
    {
        if constexpr (kShort)
            warp_mma_short(sums, matrix, reinterpret_cast<const u32 *>(inputs)[thread_index() % 4]);
        else
            warp_mma(sums, matrix, reinterpret_cast<const Words2 *>(inputs)[thread_index() % 4]);
    }

    template <bool kWrap, bool kShort>
    OG_DEVICE void extend_step(u32 (&sums)[kTiles][3][4], const Fragments<2 * kSteps> &matrix,
                               const u8 *exchange, size_t step) const
    {
        const Words4 low_bytes = matrix[2 * step];
        const Words4 high_bytes = matrix[2 * step + 1];
        OG_UNROLL
        for (size_t i = 0; i < kTiles; i++) {
            const u8 *inputs = exchange + (8 * i + thread_index() % kWarp / 4) * kPitch + 32 * step;
            if constexpr (kWrap)
                accumulate<kShort>(sums[i][2], wrap_weights_[step], inputs);
            accumulate<kShort>(sums[i][0], low_bytes, inputs);
            accumulate<kShort>(sums[i][1], high_bytes, inputs);
        }
    }

    template <bool kWrap>
    OG_DEVICE void extend(u32 (&sums)[kTiles][3][4], const Fragments<2 * kSteps> &matrix,
                          const u8 *exchange) const
    {
        OG_UNROLL
        for (unsigned i = 0; i < kTiles * 12; i++)
            sums[i / 12][i / 4 % 3][i % 4] = 0;
        sync_block();
        if constexpr (kResident) {
            OG_UNROLL
            for (unsigned step = 0; step < kFullSteps; step++)
                extend_step<kWrap, false>(sums, matrix, exchange, step);
        } else {
            OG_UNROLL_BY_2
            for (unsigned step = 0; step < kFullSteps; step++)
                extend_step<kWrap, false>(sums, matrix, exchange, step);
        }
        if constexpr (kSteps > kFullSteps)
            extend_step<kWrap, true>(sums, matrix, exchange, kFullSteps);
    }

    static OG_DEVICE ByteSums half(const u32 (&sums)[3][4], unsigned upper)
    {
        return {{sums[0][upper], sums[0][2 + upper], sums[1][upper], sums[1][2 + upper]}};
    }

    u32 a_, b_, product_factor_, wrap_;
    Multiplier quotient_factor_[kTiles] = {};
    u32 prime_[kTiles] = {};
    Fragments<2 * kSteps> to_b_, to_a_;
    Fragments<kSteps> wrap_weights_;
};

} // namespace og::cuda

#endif
