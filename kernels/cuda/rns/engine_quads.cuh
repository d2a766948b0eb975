// Montgomery products for the highest rate on any card. The arithmetic and the matrices are the
// warpgroup engine's, but the matrices stay in registers, divided among the warps by quads of
// channels, which leaves shared memory to the window's table. The warps pass each extension's
// inputs to one another through shared memory. No address or branch depends on the numbers.
#ifndef OG_CUDA_RNS_ENGINE_QUADS_CUH
#define OG_CUDA_RNS_ENGINE_QUADS_CUH

#include "kernels/cuda/rns/engine_warpgroup.cuh"

namespace og::cuda {

// A tile is the 16 rows of one A operand: 16 numbers as words, or 8 as halves.
//
// The warps leave the last quad over, so each also takes a pair of its channels for one tile, which
// it counts as its first. A pair is 8 columns: even lanes get the sums for the two high bytes of a
// channel's entries, and odd lanes those for the low bytes. As words, each of the two lanes then
// finishes one of their two numbers. As halves there is one number, and the odd lane's share is
// meaningless. Warps beyond twice the number of tiles only repeat another's work on a pair.
template <unsigned kClass, EngineKind kForm, unsigned kWarps, unsigned kTiles>
class QuadEngine {
    static constexpr SizeClass kSize = kSizeClasses[kClass];
    static constexpr unsigned kQuads = WarpgroupShape(kSize, kForm).quads;
    static constexpr unsigned kSteps = WarpgroupShape(kSize, kForm).steps;
    static constexpr bool kWords = kForm == EngineKind::words;
    static constexpr unsigned kOwnQuads = kQuads / kWarps;
    static constexpr unsigned kTileRows = kWords ? 2 : 1; // in each thread
    static constexpr unsigned kQuadRows = kTiles * kTileRows;
    // The words of a tile's A operands that hold residues. The last step has one quad.
    static constexpr unsigned kInputs = 4 * kSteps - 2;
    static constexpr unsigned kExchangeWords = kInputs * kWarp;

    static_assert(kQuads % (kWords ? 2 : 4) == 1 && kSize.channels <= kNarrowSumChannels);
    static_assert(kQuads % kWarps == 1 && 2 * kTiles <= kWarps);

  public:
    static constexpr EngineKind kKind = kForm;
    // As words, the pair's row differs from lane to lane, so it counts as one more.
    static constexpr unsigned kRowsPerThread = kQuadRows + (kWords ? 1 : 0);
    static constexpr unsigned kShare = kOwnQuads * kQuadRows + 1;
    static constexpr unsigned kThreads = kWarps * kWarp;
    static constexpr unsigned kRows = 8 * kQuadRows;
    static constexpr unsigned kTeams = 1;
    static constexpr unsigned kSharedBytes = sizeof(u32) * 2 * kTiles * kExchangeWords;

    OG_DEVICE explicit QuadEngine(const Tables &tables)
    {
        OG_UNROLL
        for (unsigned i = 0; i <= kOwnQuads; i++) {
            const size_t own = channel(i < kOwnQuads ? i * kRowsPerThread : kPairShare);
            moduli_[i] = {tables.channels[own].a, tables.channels[own].b};
        }
        OG_UNROLL
        for (unsigned to_a = 0; to_a < 2; to_a++) {
            OG_UNROLL
            for (unsigned i = 0; i < 2 * kOwnQuads; i++)
                quads_[to_a][i / 2][i % 2].fetch(tables, to_a, quad(i / 2 * kRowsPerThread),
                                                 i % 2 * 8 + lane() / 4);
            pair_[to_a].fetch(tables, to_a, kQuads - 1, pair_column(pair()));
        }
        if constexpr (kWords)
            alpha_.fetch(tables, 1, kQuads, 8 + lane() / 4);
        else
            alpha_.fetch(tables, 1, kQuads, pair_column(0));
    }

    static OG_DEVICE size_t channel(unsigned share) { return 4 * quad(share) + in_quad(share); }
    static OG_DEVICE bool is_repeat(unsigned share)
    {
        return share == kPairShare &&
               ((kWarps > 2 * kTiles && warp() >= 2 * kTiles) || (!kWords && lane() % 2 != 0));
    }
    static OG_DEVICE unsigned row(unsigned share)
    {
        return (tile(share) * 8 + lane() / 4) * kTileRows + in_tile(share);
    }
    OG_DEVICE Residue moduli(unsigned share) const
    {
        return moduli_[share == kPairShare ? kOwnQuads : share / kRowsPerThread];
    }

    OG_DEVICE void set_prime(unsigned share, Multiplier quotient_factor, u32 prime_in_b)
    {
        prime_.set(share, quotient_factor, prime_in_b);
    }

    // x = x * y / MA mod N, where y(i) gives share i and may read x. The whole block calls this.
    template <class Factor>
    OG_DEVICE void multiply(Residue (&x)[kShare], Factor y) const
    {
        u32 digits[kShare];

        // The compiler moves no read of shared memory above a write to it, so a share that was
        // posted at once would hold up the next. Posting last gains a fifth in rate on an H100.
        OG_UNROLL
        for (unsigned i = 0; i < kShare; i++)
            digits[i] = prime_.quotient_digit(i, x[i].a, y(i).a, moduli(i).a);
        OG_UNROLL
        for (unsigned i = 0; i < kShare; i++)
            post(0, i, digits[i]);

        extend<0>([&](unsigned i, u32 quotient) {
            x[i].b = prime_.result_in_b(i, x[i].b, y(i).b, quotient, moduli(i).b);
        });
        OG_UNROLL
        for (unsigned i = 0; i < kShare; i++)
            post(1, i, x[i].b);

        extend<1>([&](unsigned i, u32 residue) { x[i].a = residue; });
    }

  private:
    // Share i is in the same row as share i % kRowsPerThread.
    static constexpr unsigned kPairShare = kWords ? kQuadRows : kShare - 1;
    static_assert(!kWords || kOwnQuads <= 2);

    using Inputs = u32[4 * kSteps];

    // A lane's two columns, which are neighbouring bytes of the entries, in rows g and g + 8.
    struct Sums {
        u32 word[4];

        OG_DEVICE u32 row(size_t upper) const
        {
            return word[2 * upper] + (word[2 * upper + 1] << 8);
        }
    };

    // Eight of the 16 columns of one quad of outputs.
    class Columns {
      public:
        // Each group of four lanes names its own column.
        OG_DEVICE void fetch(const Tables &tables, unsigned to_a, unsigned quad, unsigned column)
        {
            constexpr WarpgroupShape shape(kSize, kForm);
            const u32 *words =
                tables.matrices->word + (column / 8 * 2 * kWarp + column % 8 * 4 + lane() % 4);
            OG_UNROLL
            for (unsigned i = 0; i < 2 * kSteps; i++)
                operands_[i / 2].word[i % 2] =
                    words[shape.offset(to_a, quad, i / 2) / sizeof(u32) + i % 2 * kWarp];
        }

        // The last step is half as long, unless it has a quad of words and alpha.
        template <bool kWithAlpha>
        OG_DEVICE Sums multiply(const Inputs &inputs) const
        {
            Sums sums = {};
            OG_UNROLL
            for (unsigned step = 0; step < kSteps; step++) {
                const u32 *from = inputs + size_t{4} * step;
                const Words4 a = {{from[0], from[1], from[2], from[3]}};
                if (step + 1 < kSteps || (kWithAlpha && kWords))
                    warp_mma(sums.word, a, operands_[step]);
                else
                    warp_mma_short(sums.word, a, operands_[step].word[0]);
            }
            return sums;
        }

      private:
        Words2 operands_[kSteps] = {};
    };

    static OG_DEVICE unsigned lane() { return thread_index() % kWarp; }
    static OG_DEVICE unsigned warp() { return thread_index() / kWarp; }
    static OG_DEVICE unsigned pair() { return warp() / kTiles % 2; }
    static OG_DEVICE unsigned pair_column(unsigned which)
    {
        const unsigned reader = lane() / 8; // of each four lanes, the one that gets the sums
        return (1 - reader % 2) * 8 + (2 * which + reader / 2) * 2 + lane() / 4 % 2;
    }

    static OG_DEVICE size_t quad(unsigned share)
    {
        return share == kPairShare ? kQuads - 1 : share / kRowsPerThread * kWarps + warp();
    }
    static OG_DEVICE unsigned in_quad(unsigned share)
    {
        return share == kPairShare ? 2 * pair() + lane() % 4 / 2 : lane() % 4;
    }
    static OG_DEVICE unsigned tile(unsigned share)
    {
        return (share % kRowsPerThread / kTileRows + warp()) % kTiles;
    }
    static OG_DEVICE unsigned in_tile(unsigned share)
    {
        return (share == kPairShare ? lane() : share % kRowsPerThread) % kTileRows;
    }

    // Each of the two exchanges is rewritten only after the barrier that follows the other's.
    static OG_DEVICE u32 *exchange(size_t to_a, unsigned share)
    {
        return reinterpret_cast<u32 *>(shared_memory()) +
               (to_a * kTiles + tile(share)) * kExchangeWords;
    }

    static OG_DEVICE void post(unsigned to_a, unsigned share, u32 residue)
    {
        u32 *words = exchange(to_a, share) + (lane() / 4 * 4 + in_quad(share));
        const size_t at = quad(share);
        if (is_repeat(share))
            return;
        if constexpr (kWords) {
            words[(2 * at + in_tile(share)) * kWarp] = residue;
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

    static OG_DEVICE u32 from_neighbour(u32 value) { return shuffle(value, lane() ^ 1); }

    static OG_DEVICE ByteSums collect(const Sums &low, const Sums &high, size_t upper)
    {
        return {{low.word[2 * upper], low.word[2 * upper + 1], high.word[2 * upper],
                 high.word[2 * upper + 1]}};
    }

    // What reduced_sums gives, from sums that two lanes hold.
    static OG_DEVICE u32 reduced_pair(const Sums &own, u32 m)
    {
        if constexpr (kWords) {
            const bool odd = lane() % 2 != 0;
            const u32 other = from_neighbour(odd ? own.row(0) : own.row(1));
            return fold(odd ? own.row(1) : other, odd ? other : own.row(0), m);
        }
        return fold(from_neighbour(fold(own.row(0), own.row(1), m)) + own.row(0), own.row(1), m);
    }

    // As halves, alpha's columns are a pair's, so only even lanes get the right value. That is
    // enough: the matrices take it from the first lane of each four, and have zeros for the rest.
    OG_DEVICE void append_alpha(Inputs &inputs) const
    {
        const Sums own = alpha_.template multiply<false>(inputs);
        if constexpr (kWords) {
            inputs[kInputs] = rounded_alpha<kForm>(collect({}, own, 0), {});
            inputs[kInputs + 1] = rounded_alpha<kForm>(collect({}, own, 1), {});
        } else {
            const u32 low = from_neighbour(own.row(1) + (own.row(0) >> 16));
            const u32 alpha = own.row(1) + ((own.row(0) + (1U << 15) + low) >> 16);
            inputs[kInputs - 2] = permute_bytes(inputs[kInputs - 2], alpha, 0x5410);
            inputs[kInputs - 1] = permute_bytes(inputs[kInputs - 1], alpha, 0x7610);
        }
    }

    template <unsigned kToA, class Consumer>
    OG_DEVICE void extend(Consumer consume) const
    {
        const auto modulus = [&](unsigned i) { return kToA != 0 ? moduli_[i].a : moduli_[i].b; };

        sync_block();
        OG_UNROLL
        for (unsigned first = 0; first < kQuadRows; first += kTileRows) {
            Inputs inputs = {};
            load_rows<kInputs>(inputs, exchange(kToA, first));
            if constexpr (kToA != 0)
                append_alpha(inputs);
            if (first == 0)
                consume(kPairShare, reduced_pair(pair_[kToA].template multiply<kToA != 0>(inputs),
                                                 modulus(kOwnQuads)));
            OG_UNROLL
            for (unsigned i = 0; i < kOwnQuads; i++) {
                const Sums low = quads_[kToA][i][0].template multiply<kToA != 0>(inputs);
                const Sums high = quads_[kToA][i][1].template multiply<kToA != 0>(inputs);
                OG_UNROLL
                for (unsigned row = 0; row < kTileRows; row++)
                    consume(i * kRowsPerThread + first + row,
                            reduced_sums<kForm>(collect(low, high, row), collect(low, high, 1),
                                                modulus(i)));
            }
        }
    }

    Residue moduli_[kOwnQuads + 1]; // the pair's are last
    Columns quads_[2][kOwnQuads][2];
    Columns pair_[2];
    Columns alpha_;
    PrimeSteps<kShare> prime_;
};

} // namespace og::cuda

#endif
