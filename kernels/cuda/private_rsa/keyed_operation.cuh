// The exponentiation with the shortest wait. An operation has two blocks, and so two
// multiprocessors. Each raises one half on the keyed engine, and whichever ends last takes both
// halves on. Which one that is depends on the device's load, and on no secret.
#ifndef OG_CUDA_PRIVATE_RSA_KEYED_OPERATION_CUH
#define OG_CUDA_PRIVATE_RSA_KEYED_OPERATION_CUH

#include "kernels/cuda/private_rsa/exponent.cuh"
#include "kernels/cuda/rns/engine_keyed.cuh"
#include "kernels/cuda/rns/keyed_matrix.cuh"

namespace og::cuda {

template <class Plan>
class KeyedChains {
    using Engine = KeyedEngine<Plan>;
    static constexpr unsigned kChannels = Plan::kShape.channels;
    static constexpr SeedLayout kSeeds{kSizeClasses[Plan::kClass]};

    struct Shared {
        typename Engine::Shared engine;
        Fragment matrix[Plan::kShape.fragments()];
        u32 turn;
    };

    // In the stash, which is zero between launches.
    struct Handover {
        u32 turns;
        u32 halves[2][2 * kChannels];
    };

  public:
    static constexpr unsigned kRowsPerHalf = 2;
    static constexpr unsigned kBlocksPerOperation = 2;

    template <class Halves>
    using SpillSlot = RegisterSpillSlot<Halves>;
    template <class Halves>
    static constexpr unsigned kWorkBytes = sizeof(Shared);
    template <class Halves>
    static constexpr unsigned kStashBytes = sizeof(Handover);

    template <class Halves>
    static OG_DEVICE bool raise(Halves &halves, typename Halves::Number &v,
                                const SpillSlot<Halves> &u, u32 *work)
    {
        static_assert(Halves::kShare == 1 && Halves::kThreads >= Engine::kWarps * kWarp);
        Shared &shared = *reinterpret_cast<Shared *>(work);
        const Tables &tables = halves.batch().tables;
        const unsigned side = block_index() % 2;
        const u32 *key = halves.word_stage().key(0);

        // Lanes past the last channel repeat it, and a half has two rows.
        const size_t channel = Halves::channel(0);
        const auto post = [&](u32 *number, Residue x) {
            if (Halves::leads(0) && Halves::half(0) == side) {
                number[channel] = x.a;
                number[kChannels + channel] = x.b;
            }
        };
        post(shared.engine.v, v[0]);
        post(shared.engine.u, u(0));
        post(shared.engine.one, halves.constant(0, Halves::kKey.one));
        if (thread_index() < Halves::kWords)
            shared.engine.exponent[thread_index()] =
                halves.word_stage().key_half(0, side)[Halves::kKey.exponent + thread_index()];
        KeyedMatrix<Plan, Halves::kThreads>::make(
            shared.matrix, tables, key + (Halves::kKey.words + side * kSeeds.half_words));
        sync_block();
        Engine::raise({&shared.engine, tables.keyed_slots, shared.matrix});
        sync_block();

        Handover &handover = reinterpret_cast<Handover *>(halves.batch().stash)[block_index() / 2];
        if (!is_last<Halves::kThreads>(handover, shared))
            return false;
        const u32 *result = handover.halves[Halves::half(0)];
        v[0] = {result[channel], result[kChannels + channel]};
        halves.word_stage().warm_cache();
        halves.restart();
        for (unsigned i = thread_index(); i < sizeof(Handover) / sizeof(u32); i += Halves::kThreads)
            reinterpret_cast<u32 *>(&handover)[i] = 0;
        return true;
    }

  private:
    // The barriers and thread 0's fences order each block's half before the other's reading.
    template <unsigned kThreads>
    static OG_DEVICE bool is_last(Handover &handover, Shared &shared)
    {
        static_assert(2 * kChannels <= kThreads);
        if (thread_index() < 2 * kChannels)
            handover.halves[block_index() % 2][thread_index()] = shared.engine.u[thread_index()];
        sync_block();
        if (thread_index() == 0)
            shared.turn = take_turn(&handover.turns);
        sync_block();
        return shared.turn == 1;
    }
};

} // namespace og::cuda

#endif
