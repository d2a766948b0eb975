// One block's RSA private operations, from bytes to checked bytes.
#ifndef OG_CUDA_RSA_PRIVATE_CUH
#define OG_CUDA_RSA_PRIVATE_CUH

#include "kernels/cuda/rsa_exponent.cuh"
#include "kernels/cuda/rsa_halves.cuh"

namespace og::cuda {

template <unsigned kClass, class Engine, class Exponentiation, unsigned kBlocksPerMultiprocessor>
class PrivateKernel {
  public:
    static constexpr unsigned kSizeClass = kClass;
    static constexpr unsigned kThreads = Engine::kThreads;
    static constexpr unsigned kResidentBlocks = kBlocksPerMultiprocessor;
    static constexpr unsigned kOperations = Engine::kRows / (2 * Exponentiation::kRowsPerHalf);

  private:
    using Bench = Workbench<kClass, kOperations, kThreads>;
    using BlockHalves = Halves<Engine, Bench, Exponentiation::kRowsPerHalf>;
    using Number = typename BlockHalves::Number;

    static constexpr KeyLayout kKey = Bench::kKey;
    static constexpr unsigned kNumberBytes = kThreads * sizeof(Number);
    static constexpr unsigned kTableBytes = Exponentiation::kTableNumbers * kNumberBytes;
    static constexpr unsigned kPlaceBytes = kOperations * sizeof(typename Bench::Place);
    static constexpr unsigned kRosterAt = Engine::kSharedBytes;
    static constexpr unsigned kPlacesAt =
        (kRosterAt + sizeof(typename Bench::Roster) + 127) / 128 * 128;
    // Two numbers in range differ by fewer multiples of N than this.
    static constexpr u32 kMultiples = 512;
    static_assert(2 * Bench::kChannels + 1 < kMultiples);

  public:
    static constexpr unsigned kSharedBytes =
        (kPlacesAt + (kTableBytes > kPlaceBytes ? kTableBytes : kPlaceBytes) + 15) / 16 * 16;
    static constexpr unsigned kStashBytes = Exponentiation::kStashNumbers * kNumberBytes;

    static OG_DEVICE void run(const PrivateBatch &batch)
    {
        u8 *places = shared_memory() + kPlacesAt;
        const Bench bench(batch, shared_memory() + kRosterAt, places);
        bench.read_keys();
        bench.read_operands();
        BlockHalves halves(batch, bench);
        bench.draw_blinding();
        sync_block();
        halves.set_primes();

        Number u;
        Number v;
        blind(halves, u, v);
        sync_block();
        Exponentiation::raise(halves, v, u, reinterpret_cast<u32 *>(places), batch.stash);
        halves.multiply_by_constant(v, kKey.coefficient);
        sync_block();

        halves.post_digits(v);
        bench.read_operands();
        bench.recombine();
        sync_block();

        check(halves);
        bench.judge(2 * kMultiples);
        bench.template release<kSharedBytes>();
    }

  private:
    static OG_DEVICE void load_operand(const BlockHalves &halves, Number &x)
    {
        halves.template load<2>(x, [&](unsigned i) { return halves.place(i).operand; });
    }

    // u = x * r^(e - 1) and v = u * r, so that u * v^(d - 1) = x^d, in Montgomery form.
    static OG_DEVICE void blind(const BlockHalves &halves, Number &u, Number &v)
    {
        halves.template load<1>(
            v, [&](unsigned i) { return halves.place(i).half[BlockHalves::half(i)]; });
        halves.raise_to_public(u, v);

        Number x;
        load_operand(halves, x);
        halves.multiply_by(u, x);
        halves.multiply_by_constant(u, kKey.cube);
        halves.multiply_by(v, u);
    }

    // Compares result^e with a fresh copy of the operand, modulo each prime. The operand's side
    // uses none of the key's constants but the prime, so damage to them cannot cancel out.
    static OG_DEVICE void check(const BlockHalves &halves)
    {
        Number result;
        Number power;
        halves.template load<2>(result, [&](unsigned i) { return halves.place(i).result; });
        Number base;
        BlockHalves::assign(base, [&](unsigned i) { return result[i]; });
        halves.multiply_by_constant(base, kKey.cube);
        halves.raise_to_public(power, base);
        halves.multiply_by(power, result);

        Number operand;
        load_operand(halves, operand);
        halves.post_difference(power, operand, kMultiples);
    }
};

} // namespace og::cuda

#endif
