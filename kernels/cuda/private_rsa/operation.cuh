// One block's RSA private operations, from bytes to checked bytes.
#ifndef OG_CUDA_PRIVATE_RSA_OPERATION_CUH
#define OG_CUDA_PRIVATE_RSA_OPERATION_CUH

#include "kernels/cuda/private_rsa/exponent.cuh"
#include "kernels/cuda/private_rsa/halves.cuh"

namespace og::cuda {

template <unsigned kClass, class Engine, class Exponentiation, unsigned kBlocksPerMultiprocessor>
class PrivateKernel {
  public:
    static constexpr unsigned kSizeClass = kClass;
    static constexpr EngineKind kEngine = Engine::kKind;
    static constexpr unsigned kThreads = Engine::kThreads;
    static constexpr unsigned kResidentBlocks = kBlocksPerMultiprocessor;
    static constexpr unsigned kOperations = Engine::kRows / (2 * Exponentiation::kRowsPerHalf);
    static constexpr unsigned kTeamOperations = kOperations / Engine::kTeams;
    static constexpr unsigned kBlocksPerOperation = Exponentiation::kBlocksPerOperation;

  private:
    using Stage = WordStage<kClass, kOperations, kThreads, kBlocksPerOperation>;
    using BlockHalves = Halves<Engine, Stage, Exponentiation::kRowsPerHalf>;
    using Number = typename BlockHalves::Number;
    using SpillSlot = typename Exponentiation::template SpillSlot<BlockHalves>;

    static constexpr KeyLayout kKey = Stage::kKey;
    static constexpr unsigned kWorkBytes = Exponentiation::template kWorkBytes<BlockHalves>;
    static constexpr unsigned kPlaceBytes = kOperations * sizeof(typename Stage::OperandScratch);
    static constexpr unsigned kBlockStateAt = Engine::kSharedBytes;
    static constexpr unsigned kPlacesAt =
        (kBlockStateAt + sizeof(typename Stage::BlockState) + 127) / 128 * 128;
    // The sum of two numbers in range is less than this many multiples of N.
    static constexpr u32 kMultiples = 1024;
    static_assert(2 * (2 * Stage::kChannels + 1) < kMultiples);

  public:
    static constexpr unsigned kSharedBytes =
        (kPlacesAt + (kWorkBytes > kPlaceBytes ? kWorkBytes : kPlaceBytes) + 15) / 16 * 16;
    static constexpr unsigned kStashBytes = Exponentiation::template kStashBytes<BlockHalves>;

    static OG_DEVICE void run(const PrivateBatch &batch)
    {
        u8 *places = shared_memory() + kPlacesAt;
        const Stage word_stage(batch, shared_memory() + kBlockStateAt, places);
        word_stage.read_keys();
        word_stage.read_operands();
        BlockHalves halves(batch, word_stage);
        word_stage.draw_blinding();
        sync_block();
        word_stage.warm_cache();
        halves.set_primes();
        word_stage.replace_zero_operands();
        sync_block();

        // One number at a time is in registers: more would spill to memory that nothing wipes.
        Number x;
        SpillSlot spare(batch.stash, 2 * block_index());
        SpillSlot u(batch.stash, 2 * block_index() + 1);
        blind(halves, x, u, spare);
        sync_block();
        if (halves.is_needed() &&
            !Exponentiation::raise(halves, x, u, reinterpret_cast<u32 *>(places))) {
            Stage::template wipe<kSharedBytes>();
            return;
        }
        halves.multiply_by_constant(x, kKey.coefficient);
        sync_block();

        halves.post_digits(x);
        word_stage.read_operands_during([&] { word_stage.recombine(); });
        sync_block();

        check(halves, x, u, spare);
        const Number zero = {};
        u.store(zero);
        spare.store(zero);
        word_stage.judge(2 * kMultiples);
        word_stage.template release<kSharedBytes>();
    }

  private:
    static OG_DEVICE void load_operand(const BlockHalves &halves, Number &x)
    {
        halves.template load<2>(x, [&](unsigned i) { return halves.place(i).operand; });
    }

    // u = x * r^(e - 1) and v = u * r, so that u * v^(d - 1) = x^d, in Montgomery form.
    static OG_DEVICE void blind(const BlockHalves &halves, Number &v, SpillSlot &u, SpillSlot &r)
    {
        halves.template load<1>(
            v, [&](unsigned i) { return halves.place(i).half[BlockHalves::half(i)]; });
        r.store(v);
        halves.raise_to_public(v, r);
        u.store(v);

        load_operand(halves, v);
        halves.multiply(v, u);
        halves.multiply_by_constant(v, kKey.cube);
        u.store(v);
        halves.multiply(v, r);
    }

    // Compares result^e with a fresh copy of the operand, modulo each prime. The operand's side
    // uses none of the key's constants but the prime, so damage to them cannot cancel out.
    static OG_DEVICE void check(const BlockHalves &halves, Number &x, SpillSlot &result,
                                SpillSlot &power)
    {
        halves.template load<2>(x, [&](unsigned i) { return halves.place(i).result; });
        result.store(x);
        halves.multiply_by_constant(x, kKey.cube);
        power.store(x);
        halves.raise_to_public(x, power);
        halves.multiply(x, result);
        power.store(x);

        // Products that ignore their inputs, as after a wild write over the matrices, would make
        // the two sides equal. So one side adds MA / MA as a product, and the other adds a plain 1.
        SpillSlot &unit = result;
        BlockHalves::assign(x, [&](unsigned i) { return halves.constant(i, kKey.one); });
        halves.divide_by_radix(x);
        unit.store(x);

        load_operand(halves, x);
        halves.post_difference(x, power, unit, kMultiples);
    }
};

} // namespace og::cuda

#endif
