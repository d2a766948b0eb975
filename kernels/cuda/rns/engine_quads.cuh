// Montgomery products for the highest rate on any card. The arithmetic and the matrices are the
// warpgroup engine's, but the matrices stay in registers, divided among the warps by quads of
// channels, which leaves shared memory to the window's table. The warps pass each extension's
// inputs to one another through shared memory. No address or branch depends on the numbers.
#ifndef OG_CUDA_RNS_ENGINE_QUADS_CUH
#define OG_CUDA_RNS_ENGINE_QUADS_CUH

#include "kernels/cuda/rns/engine_warpgroup.cuh"

namespace og::cuda {

// A tile is the 16 rows of one A operand: 16 numbers as words, or 8 as halves. If the warps leave a
// quad over, each also takes that quad for one tile, which it counts as its first. Warps beyond the
// number of tiles then only repeat another's work on it.
template <unsigned kClass, EngineKind kForm, unsigned kWarps, unsigned kTiles>
class QuadEngine {
    static constexpr SizeClass kSize = kSizeClasses[kClass];
    static constexpr unsigned kQuads = WarpgroupShape(kSize, kForm).quads;
    static constexpr unsigned kSteps = WarpgroupShape(kSize, kForm).steps;
    static constexpr bool kWords = kForm == EngineKind::words;
    static constexpr unsigned kWholeQuads = kQuads / kWarps;
    static constexpr unsigned kOwnQuads = kWholeQuads + kQuads % kWarps;
    static constexpr unsigned kTileRows = kWords ? 2 : 1; // in each thread
    // The words of a tile's A operands that hold residues. The last step has one quad.
    static constexpr unsigned kInputs = 4 * kSteps - 2;
    static constexpr unsigned kExchangeWords = kInputs * kWarp;

    static_assert(kQuads % (kWords ? 2 : 4) == 1 && kSize.channels <= kNarrowSumChannels);
    static_assert(kQuads % kWarps <= 1 && kTiles <= kWarps);

  public:
    static constexpr EngineKind kKind = kForm;
    static constexpr unsigned kRowsPerThread = kTiles * kTileRows;
    static constexpr unsigned kShare = kWholeQuads * kRowsPerThread + kQuads % kWarps * kTileRows;
    static constexpr unsigned kThreads = kWarps * kWarp;
    static constexpr unsigned kRows = 8 * kRowsPerThread;
    static constexpr unsigned kTeams = 1;
    static constexpr unsigned kSharedBytes = sizeof(u32) * 2 * kTiles * kExchangeWords;

    OG_DEVICE explicit QuadEngine(const Tables &tables)
    {
        OG_UNROLL
        for (unsigned i = 0; i < kOwnQuads; i++) {
            const size_t own = channel(i * kRowsPerThread);
            moduli_[i] = {tables.channels[own].a, tables.channels[own].b};
            matrices_[0][i].fetch(tables, 0, own / 4);
            matrices_[1][i].fetch(tables, 1, own / 4);
        }
        alpha_.fetch(tables, 1, kQuads);
    }

    static OG_DEVICE size_t channel(unsigned share) { return 4 * quad(share) + thread_index() % 4; }
    static OG_DEVICE bool is_repeat(unsigned share)
    {
        return is_left_over(share) && thread_index() / kWarp >= kTiles;
    }
    static OG_DEVICE unsigned row(unsigned share)
    {
        return (tile(share) * 8 + thread_index() % kWarp / 4) * kTileRows + share % kTileRows;
    }
    OG_DEVICE Residue moduli(unsigned share) const { return moduli_[share / kRowsPerThread]; }

    OG_DEVICE void set_prime(unsigned share, Multiplier quotient_factor, u32 prime_in_b)
    {
        prime_.set(share, quotient_factor, prime_in_b);
    }

    // x = x * y / MA mod N, where y(i) gives share i and may read x. The whole block calls this.
    template <class Factor>
    OG_DEVICE void multiply(Residue (&x)[kShare], Factor y) const
    {
        OG_UNROLL
        for (unsigned i = 0; i < kShare; i++) {
            const u32 a = moduli(i).a;
            post(0, i, prime_.quotient_digit(i, x[i].a, y(i).a, a));
        }
        extend<0>([&](unsigned i, u32 quotient) {
            const u32 b = moduli(i).b;
            x[i].b = prime_.result_in_b(i, x[i].b, y(i).b, quotient, b);
            post(1, i, x[i].b);
        });
        extend<1>([&](unsigned i, u32 residue) { x[i].a = residue; });
    }

  private:
    using Inputs = u32[4 * kSteps];

    // The 16 columns of one quad of outputs.
    class Columns {
      public:
        OG_DEVICE void fetch(const Tables &tables, unsigned to_a, unsigned quad)
        {
            constexpr WarpgroupShape shape(kSize, kForm);
            const u32 *words = tables.matrices->word + thread_index() % kWarp;
            OG_UNROLL
            for (unsigned i = 0; i < 4 * kSteps; i++)
                operands_[i / 4][i / 2 % 2].word[i % 2] =
                    words[shape.offset(to_a, quad, i / 4) / sizeof(u32) + i % 4 * kWarp];
        }

        // The last step is half as long, unless it has a quad of words and alpha.
        template <bool kWithAlpha, unsigned kFirst = 0>
        OG_DEVICE void multiply(u32 (&sums)[2][4], const Inputs &inputs) const
        {
            OG_UNROLL
            for (unsigned i = 0; i < 8; i++)
                sums[i / 4][i % 4] = 0;
            OG_UNROLL
            for (unsigned step = 0; step < kSteps; step++) {
                const u32 *from = inputs + size_t{4} * step;
                const Words4 a = {{from[0], from[1], from[2], from[3]}};
                OG_UNROLL
                for (unsigned h = kFirst; h < 2; h++) {
                    if (step + 1 < kSteps || (kWithAlpha && kWords))
                        warp_mma(sums[h], a, operands_[step][h]);
                    else
                        warp_mma_short(sums[h], a, operands_[step][h].word[0]);
                }
            }
        }

      private:
        Words2 operands_[kSteps][2] = {};
    };

    static OG_DEVICE bool is_left_over(unsigned share)
    {
        return share / kRowsPerThread == kWholeQuads;
    }
    static OG_DEVICE size_t quad(unsigned share)
    {
        return is_left_over(share) ? kQuads - 1
                                   : share / kRowsPerThread * kWarps + thread_index() / kWarp;
    }
    static OG_DEVICE unsigned tile(unsigned share)
    {
        return (share / kTileRows + thread_index() / kWarp) % kTiles;
    }

    // Each of the two exchanges is rewritten only after the barrier that follows the other's.
    static OG_DEVICE u32 *exchange(size_t to_a, unsigned share)
    {
        return reinterpret_cast<u32 *>(shared_memory()) +
               (to_a * kTiles + tile(share)) * kExchangeWords;
    }

    static OG_DEVICE void post(unsigned to_a, unsigned share, u32 residue)
    {
        u32 *words = exchange(to_a, share) + thread_index() % kWarp;
        const size_t at = quad(share);
        if (is_repeat(share))
            return;
        if constexpr (kWords) {
            words[(2 * at + share % 2) * kWarp] = residue;
        } else {
            store_half(words + at / 2 * 2 * kWarp, at % 2, residue);
            store_half(words + (at / 2 * 2 + 1) * kWarp, at % 2, residue >> 16);
        }
    }

    static OG_DEVICE void store_half(u32 *word, size_t half, u32 value)
    {
        using Half [[gnu::may_alias]] = u16;
        reinterpret_cast<Half *>(word)[half] = static_cast<u16>(value);
    }

    static OG_DEVICE ByteSums collect(const u32 (&sums)[2][4], size_t upper)
    {
        return {{sums[0][2 * upper], sums[0][2 * upper + 1], sums[1][2 * upper],
                 sums[1][2 * upper + 1]}};
    }

    OG_DEVICE void append_alpha(Inputs &inputs) const
    {
        u32 sums[2][4];
        alpha_.template multiply<false, kWords ? 1 : 0>(sums, inputs);
        const u32 alpha = rounded_alpha<kForm>(collect(sums, 0), collect(sums, 1));
        if constexpr (kWords) {
            inputs[kInputs] = alpha;
            inputs[kInputs + 1] = rounded_alpha<kForm>(collect(sums, 1), {});
        } else {
            inputs[kInputs - 2] = permute_bytes(inputs[kInputs - 2], alpha, 0x5410);
            inputs[kInputs - 1] = permute_bytes(inputs[kInputs - 1], alpha, 0x7610);
        }
    }

    template <unsigned kToA, class Consumer>
    OG_DEVICE void extend(Consumer consume) const
    {
        sync_block();
        OG_UNROLL
        for (unsigned first = 0; first < kRowsPerThread; first += kTileRows) {
            Inputs inputs = {};
            load_rows<kInputs>(inputs, exchange(kToA, first));
            if constexpr (kToA != 0)
                append_alpha(inputs);
            OG_UNROLL
            for (unsigned share = first; share < kShare; share += kRowsPerThread) {
                const unsigned i = share / kRowsPerThread;
                const u32 m = kToA != 0 ? moduli_[i].a : moduli_[i].b;
                u32 sums[2][4];
                matrices_[kToA][i].template multiply<kToA != 0>(sums, inputs);
                OG_UNROLL
                for (unsigned row = 0; row < kTileRows; row++)
                    consume(share + row,
                            reduced_sums<kForm>(collect(sums, row), collect(sums, 1), m));
            }
        }
    }

    Residue moduli_[kOwnQuads];
    Columns matrices_[2][kOwnQuads];
    Columns alpha_;
    PrimeSteps<kShare> prime_;
};

} // namespace og::cuda

#endif
