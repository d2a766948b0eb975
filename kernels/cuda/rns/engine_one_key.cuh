// The warpgroup engine for a block whose operations all have one key. Warpgroup 0 holds the halves
// modulo p and warpgroup 1 those modulo q, so each can have its prime in its first matrix, which
// leaves a channel only its two products to multiply and reduce. That matrix is secret, as are the
// numbers, and no address or branch depends on them.
#ifndef OG_CUDA_RNS_ENGINE_ONE_KEY_CUH
#define OG_CUDA_RNS_ENGINE_ONE_KEY_CUH

#include "kernels/cuda/rns/engine_warpgroup.cuh"

namespace og::cuda {

template <unsigned kClass, unsigned kChunk, bool kOverlap>
class OneKeyEngine : public WarpgroupEngine<kClass, EngineKind::words, 2, kChunk, kOverlap> {
    using General = WarpgroupEngine<kClass, EngineKind::words, 2, kChunk, kOverlap>;
    static constexpr WarpgroupShape kShape{kSizeClasses[kClass], EngineKind::words};
    static constexpr KeyLayout kKey{kSizeClasses[kClass]};
    static constexpr unsigned kChannels = kSizeClasses[kClass].channels;
    static constexpr unsigned kGroupThreads = 4 * kWarp;

  public:
    using General::kShare;
    static constexpr unsigned kTeams = 1;
    // The matrix for p takes the place of the public one, and that for q follows the rest.
    static constexpr unsigned kSharedBytes = General::kSharedBytes + kShape.offset(1, 0, 0);

    using General::General;

    static OG_DEVICE unsigned row(unsigned share)
    {
        return (thread_index() % kGroupThreads / 4 * 2 + share % 2) * 2 +
               thread_index() / kGroupThreads;
    }

    // From here on only multiply_keyed works. The whole block calls this, between barriers, with
    // the words of its warpgroup's half of the key.
    OG_DEVICE void take_in_prime(const Tables &tables, const u32 *half)
    {
        constexpr WarpgroupShape shape = kShape;
        // The shuffle tells the compiler that a warp's lanes agree.
        own_matrix_ = shuffle(thread_index() / kGroupThreads, 0) * General::kSharedBytes;

        for (unsigned item = thread_index() % kGroupThreads; item < kChannels * kChannels;
             item += kGroupThreads) {
            const unsigned i = item % kChannels;
            const unsigned j = item / kChannels;
            const unsigned first =
                shape.offset(0, j / 4, i / 8) / sizeof(u32) + i % 8 / 4 * kWarp + j % 4 * 8 + i % 4;
            const auto place = [&](size_t byte) {
                return first + byte / 2 * 2 * kWarp + byte % 2 * 4;
            };
            const u32 a = tables.channels[i].a;
            const u32 b = tables.channels[j].b;
            const Multiplier factor = {half[kKey.quotient_factor + i],
                                       half[kKey.quotient_ratio + i]};

            // The public entry for input i's lowest byte is MA / a, scaled. Each byte's new entry
            // is that times N, and times the multiple of MA / a that the byte stands for.
            Words4 entries;
            OG_UNROLL
            for (unsigned byte = 0; byte < 4; byte++)
                entries.word[byte] = reinterpret_cast<const u32 *>(tables.matrices)[place(byte)];
            const u32 weight = reduce_product(
                reduce_product(transposed(entries).word[0], tables.channels[j].entry_shift, b),
                half[kKey.prime + j], b);
            OG_UNROLL
            for (unsigned byte = 0; byte < 4; byte++) {
                const u32 digit = trim(scale(1U << 8 * byte, factor, a), a);
                entries.word[byte] = trim(reduce_product(weight, digit, b), b);
            }
            entries = transposed(entries);
            OG_UNROLL
            for (unsigned byte = 0; byte < 4; byte++)
                reinterpret_cast<u32 *>(shared_memory() + own_matrix_)[place(byte)] =
                    entries.word[byte];
        }
        publish_to_tensor_cores();
    }

    // As multiply, but numbers grow to (4 * 255 * channels + 1) * N.
    template <class Factor>
    OG_DEVICE void multiply_keyed(Residue (&x)[kShare], Factor y) const
    {
        typename General::Inputs inputs = {};

        OG_UNROLL
        for (unsigned i = 0; i < kShare; i++)
            inputs[i] = folded_product(x[i].a, y(i).a, {}, this->moduli(i).a);
        const auto finish_in_b = [&](unsigned i, const ByteSums &sums, const ByteSums & /*upper*/) {
            const u32 b = this->moduli(i).b;
            x[i].b = trim(folded_product(x[i].b, y(i).b, sums, b), b);
        };
        this->template extend<0>(inputs, own_matrix_, finish_in_b);
        this->extend_to_a(x);
    }

  private:
    // x * y / 2^32 + sums / 2^16 mod m, below x * y / 2^32 + sums.high() + m + 2^16. Two folds take
    // the place of reduce's long multiplication, which gains 5% in rate on an H100.
    static OG_DEVICE u32 folded_product(u32 x, u32 y, const ByteSums &sums, u32 m)
    {
        const u64 wide = product(x, y);
        return fold(fold(static_cast<u32>(wide), sums.low(), m),
                    static_cast<u32>(wide >> 32) + sums.high(), m);
    }

    unsigned own_matrix_ = 0;
};

} // namespace og::cuda

#endif
