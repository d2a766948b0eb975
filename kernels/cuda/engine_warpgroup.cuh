// Montgomery products with each number held by four lanes of one warp, and the matrices in shared
// memory. A sum lands in the lane that needs it as the next input, so a product takes no barrier
// and no shuffle. This is the highest rate, and needs sm_90a. No address or branch depends on the
// numbers.
#ifndef OG_CUDA_ENGINE_WARPGROUP_CUH
#define OG_CUDA_ENGINE_WARPGROUP_CUH

#include "kernels/cuda/rns_channel.cuh"
#include "kernels/cuda/tensor_ops.cuh"

namespace og::cuda {

// Lane t holds channel 4i + t as its share i. Rows g and g + 8 of the A operand are the low and the
// high 16 bits of number g's residues, four shares to a step. The matrices are B operands with 16
// columns to a share: byte 2h + e of lane t's entry is column 8h + 2t + e.
//
// The extension to A has one share more on each side: an output that gives alpha, and an input
// that takes it.
struct WarpgroupShape {
    unsigned shares;
    unsigned steps;

    OG_HOST_DEVICE constexpr explicit WarpgroupShape(SizeClass size)
        : shares(size.channels / 4), steps(shares / 4 + 1)
    {
    }

    OG_HOST_DEVICE constexpr unsigned offset(unsigned to_a, unsigned share, unsigned step) const
    {
        return (to_a * steps * shares + step * (shares + to_a) + share) * 16 * kColumnBytes;
    }
    constexpr unsigned bytes() const { return offset(1, 0, steps); }
};

// The shares go through the tensor cores kChunk at a time. With kOverlap the next chunk is started
// before this one's sums are reduced, at the cost of a second set of registers.
template <unsigned kClass, unsigned kWarpgroups, unsigned kChunk, bool kOverlap>
class WarpgroupEngine {
  public:
    static constexpr SizeClass kSize = kSizeClasses[kClass];
    static constexpr unsigned kChannels = kSize.channels;
    static constexpr unsigned kShare = WarpgroupShape(kSize).shares;
    static constexpr unsigned kThreads = kWarpgroups * 4 * kWarp;
    static constexpr unsigned kRows = kThreads / 4;
    static constexpr unsigned kSharedBytes = WarpgroupShape(kSize).bytes();

    static_assert(kChannels % 4 == 0 && kChannels <= kNarrowSumChannels);

    OG_DEVICE explicit WarpgroupEngine(const Tables &tables)
    {
        auto *matrices = reinterpret_cast<Words4 *>(shared_memory());
        for (unsigned i = thread_index(); i < kSharedBytes / sizeof(Words4); i += kThreads)
            matrices[i] = tables.matrices[i];
        publish_to_tensor_cores();

        OG_UNROLL
        for (unsigned i = 0; i < kShare; i++)
            moduli_[i] = {tables.channels[channel(i)].a, tables.channels[channel(i)].b};
    }

    static OG_DEVICE unsigned channel(unsigned share) { return 4 * share + thread_index() % 4; }
    static OG_DEVICE bool is_repeat() { return false; }
    static OG_DEVICE unsigned row(unsigned /*share*/) { return thread_index() / 4; }
    OG_DEVICE Residue moduli(unsigned share) const { return moduli_[share]; }

    OG_DEVICE void set_prime(unsigned share, u32 quotient_factor, u32 prime_in_b)
    {
        quotient_factor_[share] = quotient_factor;
        prime_[share] = prime_in_b;
    }

    // x = x * y / MA mod N, where y(i) gives share i and may read x. Whole warpgroups call this.
    template <class Factor>
    OG_DEVICE void multiply(Residue (&x)[kShare], Factor y) const
    {
        u32 inputs[4 * kSteps] = {};
        Words4 packed[kSteps];

        OG_UNROLL
        for (unsigned i = 0; i < kShare; i++)
            inputs[i] = quotient_digit(x[i].a, y(i).a, quotient_factor_[i], moduli_[i].a);
        pack<0>(packed, inputs);

        extend<0>(packed, [&](unsigned i, u64 sum) {
            const u32 b = moduli_[i].b;
            const u64 in_b = multiply_add(reduce(sum, b), prime_[i], product(x[i].b, y(i).b));
            inputs[i] = x[i].b = trim(reduce(in_b, b), b);
        });
        pack<0>(packed, inputs);

        u32 fraction[8];
        start<1, kShare, 1>(fraction, packed);
        warpgroup_wait<0>();
        inputs[kShare] = static_cast<u32>((total(fraction) + (1U << 31)) >> 32);
        pack<kSteps - 1>(packed, inputs);

        extend<1>(packed, [&](unsigned i, u64 sum) { x[i].a = reduce(sum, moduli_[i].a); });
    }

  private:
    static constexpr unsigned kSteps = WarpgroupShape(kSize).steps;

    template <unsigned kFirstStep>
    static OG_DEVICE void pack(Words4 (&packed)[kSteps], const u32 (&inputs)[4 * kSteps])
    {
        OG_UNROLL
        for (unsigned i = 4 * kFirstStep; i < 4 * kSteps; i++) {
            u32 &word = packed[i / 4].word[i % 4];
            word = permute_bytes(inputs[i & ~1U], inputs[i | 1], i % 2 == 0 ? 0x5410 : 0x7632);
            pin(word);
        }
    }

    template <unsigned kToA, unsigned kFirst, unsigned kCount>
    static OG_DEVICE void start(u32 *sums, const Words4 (&packed)[kSteps])
    {
        constexpr WarpgroupShape shape(kSize);
        warpgroup_begin();
        warpgroup_mma<16 * kCount, false>(sums, packed[0], shape.offset(kToA, kFirst, 0));
        OG_UNROLL
        for (unsigned step = 1; step < kSteps; step++)
            warpgroup_mma<16 * kCount, true>(sums, packed[step], shape.offset(kToA, kFirst, step));
        warpgroup_commit();
    }

    static OG_DEVICE u64 total(u32 *sums)
    {
        OG_UNROLL
        for (unsigned i = 0; i < 8; i++)
            pin(sums[i]);
        return combine<kChannels>(
            {{sums[0], sums[1], sums[4], sums[5]}, {sums[2], sums[3], sums[6], sums[7]}});
    }

    template <unsigned kFirst>
    static constexpr unsigned kChunkAt = kShare - kFirst < kChunk ? kShare - kFirst : kChunk;

    // `sums` is the chunk at kFirst, already started.
    template <unsigned kToA, unsigned kFirst, class Consumer>
    static OG_DEVICE void finish(u32 *sums, const Words4 (&packed)[kSteps], Consumer consume)
    {
        constexpr unsigned kNext = kFirst + kChunkAt<kFirst>;
        constexpr bool kStartEarly = kOverlap && kNext < kShare;
        [[maybe_unused]] u32 next[8 * kChunk];

        if constexpr (kStartEarly)
            start<kToA, kNext, kChunkAt<kNext>>(next, packed);
        warpgroup_wait<kStartEarly ? 1 : 0>();
        OG_UNROLL
        for (unsigned i = 0; i < kChunkAt<kFirst>; i++)
            consume(kFirst + i, total(sums + size_t{8} * i));

        if constexpr (kNext < kShare) {
            if constexpr (!kStartEarly)
                start<kToA, kNext, kChunkAt<kNext>>(next, packed);
            finish<kToA, kNext>(next, packed, consume);
        }
    }

    template <unsigned kToA, class Consumer>
    static OG_DEVICE void extend(const Words4 (&packed)[kSteps], Consumer consume)
    {
        u32 sums[8 * kChunk];
        start<kToA, 0, kChunkAt<0>>(sums, packed);
        finish<kToA, 0>(sums, packed, consume);
    }

    Residue moduli_[kShare];
    u32 quotient_factor_[kShare] = {};
    u32 prime_[kShare] = {};
};

} // namespace og::cuda

#endif
