// Montgomery products with each number held by four lanes of one warp, and the matrices in shared
// memory. A sum lands in the lane that needs it as the next input, so a product takes no barrier
// and no shuffle. This is the highest rate, and needs sm_90a. No address or branch depends on the
// numbers.
#ifndef OG_CUDA_RNS_ENGINE_WARPGROUP_CUH
#define OG_CUDA_RNS_ENGINE_WARPGROUP_CUH

#include "kernels/cuda/ptx/tensor_ops.cuh"
#include "kernels/cuda/rns/channel.cuh"

namespace og::cuda {

// Lane t holds channel 4i + t of each quad i. The matrices are B operands with 16 columns to a
// quad: byte 2h + e of lane t's entry is column 8h + 2t + e. The numbers are the A operand, in two
// forms:
//   words:  rows g and g + 8 are two numbers, and a step takes two quads. This is less work.
//   halves: they are the low and the high 16 bits of one number, and a step takes four quads. The
//           matrices, and a thread's share of the numbers, are half the size.
//
// The extension to A has one quad more on each side: an output that gives alpha, and an input that
// takes it.
struct WarpgroupShape {
    unsigned quads;
    unsigned steps;

    OG_HOST_DEVICE constexpr WarpgroupShape(SizeClass size, EngineKind form)
        : quads(size.channels / 4), steps(quads * input_bytes(form) / 8 + 1)
    {
    }

    OG_HOST_DEVICE constexpr unsigned offset(unsigned to_a, unsigned quad, unsigned step) const
    {
        return (to_a * steps * quads + step * (quads + to_a) + quad) * 16 * kColumnBytes;
    }
    constexpr unsigned bytes() const { return offset(1, 0, steps); }
};

// The sums are alpha in units of 2^-32; what they hold below 2^-16 is dropped. Words have no upper
// sums, and their weights no low half.
template <EngineKind kForm>
OG_DEVICE u32 rounded_alpha(const ByteSums &lower, const ByteSums &upper)
{
    const u32 middle = lower.high() + (1U << 15);
    if constexpr (kForm == EngineKind::words)
        return middle >> 16;
    return upper.high() + ((middle + upper.low() + (lower.low() >> 16)) >> 16);
}

// One output of an extension, reduced.
template <EngineKind kForm>
OG_DEVICE u32 reduced_sums(const ByteSums &lower, const ByteSums &upper, u32 m)
{
    if constexpr (kForm == EngineKind::words)
        return fold(lower.low(), lower.high(), m);
    return HalfSums<kNarrowSumChannels>{lower, upper}.reduced(m);
}

// The two steps of a product in which N appears, for each of a thread's shares. N is secret.
template <unsigned kShare>
class PrimeSteps {
  public:
    OG_DEVICE void set(unsigned share, Multiplier quotient_factor, u32 prime_in_b)
    {
        quotient_factor_[share] = quotient_factor;
        prime_[share] = prime_in_b;
    }

    // The input of the extension to B.
    OG_DEVICE u32 quotient_digit(unsigned share, u32 x, u32 y, u32 a) const
    {
        return scale(reduce_product(x, y, a), quotient_factor_[share], a);
    }

    // `quotient` is that extension's output.
    OG_DEVICE u32 result_in_b(unsigned share, u32 x, u32 y, u32 quotient, u32 b) const
    {
        return trim(reduce(multiply_add(quotient, prime_[share], product(x, y)), b), b);
    }

  private:
    Multiplier quotient_factor_[kShare] = {};
    u32 prime_[kShare] = {};
};

// The quads go through the tensor cores kChunk at a time. With kOverlap the next chunk is started
// before this one's sums are reduced, at the cost of a second set of registers.
template <unsigned kClass, EngineKind kForm, unsigned kWarpgroups, unsigned kChunk, bool kOverlap>
class WarpgroupEngine {
    static constexpr SizeClass kSize = kSizeClasses[kClass];
    static constexpr unsigned kQuads = WarpgroupShape(kSize, kForm).quads;
    static constexpr unsigned kSteps = WarpgroupShape(kSize, kForm).steps;
    static constexpr bool kWords = kForm == EngineKind::words;

    static_assert(kSize.channels % 4 == 0 && kSize.channels <= kNarrowSumChannels);

  public:
    static constexpr EngineKind kKind = kForm;
    static constexpr unsigned kRowsPerThread = kWords ? 2 : 1;
    static constexpr unsigned kShare = kQuads * kRowsPerThread;
    static constexpr unsigned kThreads = kWarpgroups * 4 * kWarp;
    static constexpr unsigned kRows = kThreads / 4 * kRowsPerThread;
    static constexpr unsigned kTeams = kWarpgroups; // parts of a block that multiply independently
    static constexpr unsigned kSharedBytes = WarpgroupShape(kSize, kForm).bytes();

    OG_DEVICE explicit WarpgroupEngine(const Tables &tables)
    {
        auto *matrices = reinterpret_cast<Words4 *>(shared_memory());
        for (unsigned i = thread_index(); i < kSharedBytes / sizeof(Words4); i += kThreads)
            matrices[i] = tables.matrices[i];
        publish_to_tensor_cores();

        OG_UNROLL
        for (unsigned i = 0; i < kQuads; i++) {
            const Channel &constants = tables.channels[channel(i * kRowsPerThread)];
            moduli_[i] = {constants.a, constants.b};
        }
    }

    static OG_DEVICE size_t channel(size_t share)
    {
        return share / kRowsPerThread * 4 + thread_index() % 4;
    }
    static OG_DEVICE bool is_repeat(unsigned /*share*/) { return false; }
    static OG_DEVICE unsigned row(unsigned share)
    {
        return thread_index() / 4 * kRowsPerThread + share % kRowsPerThread;
    }
    OG_DEVICE Residue moduli(unsigned share) const { return moduli_[share / kRowsPerThread]; }

    OG_DEVICE void set_prime(unsigned share, Multiplier quotient_factor, u32 prime_in_b)
    {
        prime_.set(share, quotient_factor, prime_in_b);
    }

    // x = x * y / MA mod N, where y(i) gives share i and may read x. Whole warpgroups call this.
    template <class Factor>
    OG_DEVICE void multiply(Residue (&x)[kShare], Factor y) const
    {
        Inputs inputs = {};

        OG_UNROLL
        for (unsigned i = 0; i < kShare; i++) {
            const u32 a = moduli(i).a;
            inputs[i] = prime_.quotient_digit(i, x[i].a, y(i).a, a);
        }
        extend<0>(inputs, 0, [&](unsigned i, const ByteSums &lower, const ByteSums &upper) {
            const u32 b = moduli(i).b;
            const u32 quotient = reduced_sums<kForm>(lower, upper, b);
            x[i].b = prime_.result_in_b(i, x[i].b, y(i).b, quotient, b);
        });
        extend_to_a(x);
    }

  protected:
    using Inputs = u32[4 * kSteps];

    // Calls consume(share, lower, upper) with each share's sums. The matrices start at `base`.
    template <unsigned kToA, class Consumer>
    OG_DEVICE void extend(const Inputs &inputs, unsigned base, Consumer consume) const
    {
        Words4 packed[kSteps];
        pack<0>(packed, inputs);
        extend<kToA>(packed, base, consume);
    }

    OG_DEVICE void extend_to_a(Residue (&x)[kShare]) const
    {
        Inputs inputs = {};
        Words4 packed[kSteps];
        u32 fractions[8];

        OG_UNROLL
        for (unsigned i = 0; i < kShare; i++)
            inputs[i] = x[i].b;
        pack<0>(packed, inputs);
        start<1, kQuads, 1>(fractions, packed, 0);
        warpgroup_wait<0>();
        OG_UNROLL
        for (unsigned row = 0; row < kRowsPerThread; row++)
            inputs[kShare + row] =
                rounded_alpha<kForm>(collect(fractions, row), collect(fractions, 1));
        pack<kSteps - 1>(packed, inputs);

        extend<1>(packed, 0, [&](unsigned i, const ByteSums &lower, const ByteSums &upper) {
            x[i].a = reduced_sums<kForm>(lower, upper, moduli(i).a);
        });
    }

  private:
    template <unsigned kFirstStep>
    static OG_DEVICE void pack(Words4 (&packed)[kSteps], const Inputs &inputs)
    {
        OG_UNROLL
        for (unsigned i = 4 * kFirstStep; i < 4 * kSteps; i++) {
            u32 &word = packed[i / 4].word[i % 4];
            word = kWords ? inputs[i]
                          : permute_bytes(inputs[i & ~1U], inputs[i | 1],
                                          i % 2 == 0 ? 0x5410 : 0x7632);
            pin(word);
        }
    }

    template <unsigned kToA, unsigned kFirst, unsigned kCount>
    static OG_DEVICE void start(u32 *sums, const Words4 (&packed)[kSteps], unsigned base)
    {
        constexpr WarpgroupShape shape(kSize, kForm);
        warpgroup_begin();
        warpgroup_mma<16 * kCount, false>(sums, packed[0], base, shape.offset(kToA, kFirst, 0));
        OG_UNROLL
        for (unsigned step = 1; step < kSteps; step++)
            warpgroup_mma<16 * kCount, true>(sums, packed[step], base,
                                             shape.offset(kToA, kFirst, step));
        warpgroup_commit();
    }

    // Row g or g + 8 of a quad's eight sums, once they have been waited for.
    static OG_DEVICE ByteSums collect(u32 *sums, size_t upper)
    {
        ByteSums row = {};
        OG_UNROLL
        for (size_t i = 0; i < 4; i++) {
            u32 &sum = sums[i / 2 * 4 + 2 * upper + i % 2];
            pin(sum);
            row.byte[i] = sum;
        }
        return row;
    }

    template <unsigned kFirst>
    static constexpr unsigned kChunkAt = kQuads - kFirst < kChunk ? kQuads - kFirst : kChunk;

    // `sums` is the chunk at kFirst, already started.
    template <unsigned kToA, unsigned kFirst, class Consumer>
    OG_DEVICE void finish(u32 *sums, const Words4 (&packed)[kSteps], unsigned base,
                          Consumer consume) const
    {
        constexpr unsigned kNext = kFirst + kChunkAt<kFirst>;
        constexpr bool kStartEarly = kOverlap && kNext < kQuads;
        [[maybe_unused]] u32 next[8 * kChunk];

        if constexpr (kStartEarly)
            start<kToA, kNext, kChunkAt<kNext>>(next, packed, base);
        warpgroup_wait<kStartEarly ? 1 : 0>();
        OG_UNROLL
        for (unsigned i = 0; i < kChunkAt<kFirst> * kRowsPerThread; i++) {
            u32 *quad = sums + size_t{i / kRowsPerThread} * 8;
            const ByteSums lower = collect(quad, i % kRowsPerThread);
            consume(kFirst * kRowsPerThread + i, lower, kWords ? ByteSums{} : collect(quad, 1));
        }

        if constexpr (kNext < kQuads) {
            if constexpr (!kStartEarly)
                start<kToA, kNext, kChunkAt<kNext>>(next, packed, base);
            finish<kToA, kNext>(next, packed, base, consume);
        }
    }

    template <unsigned kToA, class Consumer>
    OG_DEVICE void extend(const Words4 (&packed)[kSteps], unsigned base, Consumer consume) const
    {
        u32 sums[8 * kChunk];
        start<kToA, 0, kChunkAt<0>>(sums, packed, base);
        finish<kToA, 0>(sums, packed, base, consume);
    }

    Residue moduli_[kQuads];
    PrimeSteps<kShare> prime_;
};

} // namespace og::cuda

#endif
