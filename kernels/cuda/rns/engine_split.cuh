// Montgomery products with each number's channels split over the block: a thread owns one channel
// of kTiles numbers, and a warp owns the matrix rows of eight channels. All four tensor cores of a
// multiprocessor work on every product, which makes this the quickest way to one answer. It runs on
// sm_80 and later. No address or branch depends on the numbers.
#ifndef OG_CUDA_RNS_ENGINE_SPLIT_CUH
#define OG_CUDA_RNS_ENGINE_SPLIT_CUH

#include "kernels/cuda/rns/split_channel.cuh"

namespace og::cuda {

template <unsigned kClass, unsigned kTiles>
class SplitEngine {
    static constexpr SizeClass kSize = kSizeClasses[kClass];
    static constexpr unsigned kChannels = kSize.channels;
    static constexpr unsigned kGroups = SplitShape(kSize).groups;
    static constexpr unsigned kSteps = SplitShape(kSize).steps;
    static constexpr unsigned kExchangeRows = 16 * kSteps; // for each tile
    // Larger matrices do not fit in registers, and stream through the cache for each product.
    static constexpr bool kResident = kChannels <= 69;

  public:
    static constexpr EngineKind kKind = EngineKind::split;
    static constexpr unsigned kRowsPerThread = kTiles;
    static constexpr unsigned kTeams = 1;
    static constexpr unsigned kShare = kTiles;
    static constexpr unsigned kRows = 4 * kTiles;
    static constexpr unsigned kThreads = kGroups * kWarp;
    static constexpr unsigned kSharedBytes = sizeof(Words4) * 2 * kTiles * kExchangeRows;

    OG_DEVICE explicit SplitEngine(const Tables &tables)
        : channel_(tables.channels[channel(0)]), matrices_(tables.matrices + thread_index() % kWarp)
    {
        if constexpr (kResident) {
            OG_UNROLL
            for (unsigned i = 0; i < kSteps * 3; i++) {
                if (i % 3 < 2)
                    held_[0][i / 3][i % 3] = fetch(0, i / 3, i % 3);
                held_[1][i / 3][i % 3] = fetch(1, i / 3, i % 3);
            }
        }
    }

    // Threads past the last channel repeat it, and the matrices ignore what they write.
    static OG_DEVICE unsigned channel(unsigned share)
    {
        return is_repeat(share) ? kChannels - 1 : thread_index() / 4;
    }
    static OG_DEVICE bool is_repeat(unsigned /*share*/) { return thread_index() / 4 >= kChannels; }
    static OG_DEVICE unsigned row(unsigned share) { return 4 * share + thread_index() % 4; }
    OG_DEVICE Residue moduli(unsigned /*share*/) const { return channel_.moduli(); }

    OG_DEVICE void set_prime(unsigned share, Multiplier quotient_factor, u32 prime_in_b)
    {
        quotient_factor_[share] = quotient_factor;
        prime_[share] = prime_in_b;
    }

    // x = x * y / MA mod N, where y(i) gives share i and may read x. The whole block calls this.
    template <class Factor>
    OG_DEVICE void multiply(Residue (&x)[kShare], Factor y) const
    {
        u64 in_b[kTiles];
        u32 sums[kTiles][3][4];

        OG_UNROLL
        for (unsigned i = 0; i < kTiles; i++) {
            const Residue factor = y(i);
            post(0, i, channel_.digit(x[i], factor, quotient_factor_[i]));
            in_b[i] = channel_.product_in_b(x[i], factor);
        }
        extend<0>(sums);

        OG_UNROLL
        for (unsigned i = 0; i < kTiles; i++) {
            const u32 result = channel_.result_in_b(half_sums<kChannels>(sums[i][0], sums[i][1]),
                                                    prime_[i], in_b[i]);
            post(1, i, result);
            x[i].b = trim(result, moduli(i).b);
        }
        extend<1>(sums);

        OG_UNROLL
        for (unsigned i = 0; i < kTiles; i++)
            x[i].a = channel_.result_in_a(half_sums<kChannels>(sums[i][0], sums[i][1]),
                                          rounded_alpha(sums[i][2]));
    }

  private:
    // Each of the two exchanges is rewritten only after the barrier that follows the other's.
    static OG_DEVICE Words4 *exchange(size_t to_a, size_t tile)
    {
        return reinterpret_cast<Words4 *>(shared_memory()) + (to_a * kTiles + tile) * kExchangeRows;
    }

    static OG_DEVICE void post(unsigned to_a, unsigned tile, u32 residue)
    {
        exchange(to_a, tile)[thread_index() / 4].word[thread_index() % 4] = residue;
    }

    // Alpha's weights are the same for every warp, so all share the first one's cache lines.
    OG_DEVICE Words4 fetch(unsigned to_a, unsigned step, unsigned matrix) const
    {
        constexpr SplitShape shape(kSize);
        return matrices_[shape.fragment(to_a, matrix == 2 ? 0 : thread_index() / kWarp, step,
                                        matrix)];
    }

    template <unsigned kToA, bool kLastGroupAlone>
    OG_DEVICE void extend_step(u32 (&sums)[kTiles][3][4], unsigned step) const
    {
        Words2 inputs[kTiles];
        OG_UNROLL
        for (unsigned i = 0; i < kTiles; i++)
            inputs[i] = load_transposed(exchange(kToA, i) + size_t{16} * step);
        OG_UNROLL
        for (int matrix = kToA + 1; matrix >= 0; matrix--) {
            const Words4 fragment =
                kResident ? held_[kToA][kResident ? step : 0][matrix] : fetch(kToA, step, matrix);
            OG_UNROLL
            for (unsigned i = 0; i < kTiles; i++)
                accumulate<kLastGroupAlone>(sums[i][matrix], fragment, inputs[i]);
        }
    }

    template <unsigned kToA>
    OG_DEVICE void extend(u32 (&sums)[kTiles][3][4]) const
    {
        OG_UNROLL
        for (unsigned i = 0; i < kTiles * 12; i++)
            sums[i / 12][i / 4 % 3][i % 4] = 0;
        sync_block();
        // NOLINTNEXTLINE(bugprone-branch-clone): the branches differ in their unrolling
        if constexpr (kResident) {
            OG_UNROLL
            for (unsigned step = 0; step < kGroups / 2; step++)
                extend_step<kToA, false>(sums, step);
        } else {
            OG_UNROLL_BY_2
            for (unsigned step = 0; step < kGroups / 2; step++)
                extend_step<kToA, false>(sums, step);
        }
        if constexpr (kGroups % 2 != 0)
            extend_step<kToA, true>(sums, kSteps - 1);
    }

    SplitChannel channel_;
    const Words4 *matrices_;
    Multiplier quotient_factor_[kTiles] = {};
    u32 prime_[kTiles] = {};
    Words4 held_[2][kResident ? kSteps : 1][3] = {};
};

} // namespace og::cuda

#endif
