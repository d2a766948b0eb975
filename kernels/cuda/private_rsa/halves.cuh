// A thread's view of the CRT halves in its block: numbers modulo p or q as residues, on any engine.
// Every number stays below (2 * channels + 1) * N. Only e is public.
#ifndef OG_CUDA_PRIVATE_RSA_HALVES_CUH
#define OG_CUDA_PRIVATE_RSA_HALVES_CUH

#include "kernels/cuda/private_rsa/word_stage.cuh"

namespace og::cuda {

template <class Engine, class Stage, unsigned kRowsPerHalf>
class Halves {
  public:
    static constexpr KeyLayout kKey = Stage::kKey;
    static constexpr unsigned kWords = Stage::kWords;
    static constexpr unsigned kChannels = Stage::kChannels;
    static constexpr unsigned kShare = Engine::kShare;
    static constexpr unsigned kThreads = Engine::kThreads;
    // Share i belongs to the same row as share i % kRowsPerThread.
    static constexpr unsigned kRowsPerThread = Engine::kRowsPerThread;

    using Number = Residue[kShare];

    OG_DEVICE Halves(const PrivateBatch &batch, const Stage &word_stage)
        : batch_(batch), word_stage_(word_stage), engine_(batch.tables)
    {
    }

    // Follows the barrier after Stage::read_keys.
    OG_DEVICE void set_primes()
    {
        OG_UNROLL
        for (unsigned i = 0; i < kShare; i++)
            engine_.set_prime(i, quotient_factor(i),
                              (key_half(i) + kKey.prime)[Engine::channel(i)]);
    }

    // Sets the engine up anew, after other work has had its registers or its shared memory. The
    // whole block calls this.
    OG_DEVICE void restart()
    {
        engine_ = Engine(batch_.tables);
        set_primes();
        sync_block();
    }

    OG_DEVICE const PrivateBatch &batch() const { return batch_; }
    OG_DEVICE const Stage &word_stage() const { return word_stage_; }
    OG_DEVICE Engine &engine() { return engine_; }

    // False where only spare places would take part in this thread's products.
    OG_DEVICE bool is_needed() const
    {
        constexpr unsigned kTeamOperations = Engine::kRows / Engine::kTeams / (2 * kRowsPerHalf);
        return word_stage_.is_real(operation(0) / kTeamOperations * kTeamOperations);
    }

    OG_DEVICE const u32 *key_half(unsigned share) const
    {
        return word_stage_.key_half(operation(share), half(share));
    }
    OG_DEVICE typename Stage::OperandScratch &place(unsigned share) const
    {
        return word_stage_.place(operation(share));
    }
    static OG_DEVICE unsigned half(unsigned share) { return Engine::row(share) / kRowsPerHalf % 2; }

    static OG_DEVICE size_t channel(unsigned share) { return Engine::channel(share); }
    // Of the shares that hold the same residue, this is true of one.
    static OG_DEVICE bool leads(unsigned share)
    {
        return !Engine::is_repeat(share) && Engine::row(share) % kRowsPerHalf == 0;
    }

    template <class Source>
    static OG_DEVICE void assign(Number &x, Source source)
    {
        OG_UNROLL
        for (unsigned i = 0; i < kShare; i++)
            x[i] = source(i);
    }

    OG_DEVICE Residue constant(unsigned share, unsigned offset) const
    {
        const u32 *residues = key_half(share) + offset + Engine::channel(share);
        return adopt(share, {residues[0], residues[kChannels]});
    }

    template <class Factor>
    OG_DEVICE void multiply(Number &x, Factor y) const
    {
        engine_.multiply(x, y);
    }
    OG_DEVICE void square(Number &x) const
    {
        multiply(x, [&](unsigned i) { return x[i]; });
    }
    OG_DEVICE void multiply_by_constant(Number &x, unsigned offset) const
    {
        multiply(x, [&](unsigned i) { return constant(i, offset); });
    }
    OG_DEVICE void divide_by_radix(Number &x) const
    {
        multiply(x, [&](unsigned i) { return adopt(i, {1, 1}); });
    }

    // x = w / MA mod N, for the kSpans * kWords words that words(share) points to. w may exceed MA,
    // since it enters as if it were a product.
    template <unsigned kSpans, class Words>
    OG_DEVICE void load(Number &x, Words words) const
    {
        shift_in<kSpans * kWords>(x, words);
        assign(x, [&](unsigned i) {
            const Residue m = engine_.moduli(i);
            Residue value = {fold(x[i].a, 0, m.a), fold(x[i].b, 0, m.b)};
            OG_UNROLL
            for (unsigned span = 0; span < kSpans; span++)
                value = {reduce_product(value.a, constants(i).word_shift_a, m.a),
                         reduce_product(value.b, constants(i).word_shift_b, m.b)};
            return adopt(i, value);
        });
        divide_by_radix(x);
    }

    // x = base^(e - 1), both in Montgomery form. Keys with other exponents share the loop.
    template <class SpillSlot>
    OG_DEVICE void raise_to_public(Number &x, const SpillSlot &base) const
    {
        unsigned bit = 63 - __builtin_clzll(batch_.blinding_bits | 1);
        const auto base_or_one = [&](unsigned i) {
            const u32 wanted = word_stage_.key(operation(i))[kKey.e + bit / 32] >> bit % 32 & 1;
            return select(mask_of_bit(wanted), base(i), constant(i, kKey.one));
        };

        assign(x, base_or_one);
        OG_NO_UNROLL
        while (bit-- > 0) {
            square(x);
            if ((batch_.blinding_bits >> bit & 1) != 0)
                multiply(x, base_or_one);
        }
    }

    // For Stage::recombine: x = sum of digit * MA / a, less a multiple of MA.
    OG_DEVICE void post_digits(const Number &x) const
    {
        OG_UNROLL
        for (unsigned i = 0; i < kShare; i++) {
            const u32 a = engine_.moduli(i).a;
            post(i, trim(reduce_product(x[i].a, constants(i).cofactor_inverse, a), a));
        }
    }

    // For Stage::judge: offset + (y + unit - x - 1) / N in each channel of A. They agree on a
    // number below twice the offset exactly when that difference is a multiple of N.
    template <class SpillSlot>
    OG_DEVICE void post_difference(const Number &x, const SpillSlot &y, const SpillSlot &unit,
                                   u32 offset) const
    {
        OG_UNROLL
        for (unsigned i = 0; i < kShare; i++) {
            const u32 a = engine_.moduli(i).a;
            const Multiplier factor = quotient_factor(i);
            const u32 sum = trim(trim(y(i).a, a) + trim(unit(i).a, a), a);
            const u32 difference = trim(x[i].a, a) + 1 + a - sum;
            const u32 multiple =
                reduce_product(scale(difference, factor, a), constants(i).cofactor, a);
            post(i, trim(trim(multiple, a) + offset, a));
            // A wiped key would make every difference look like zero.
            if (factor.value == 0)
                word_stage_.fail_if(1, operation(i));
        }
    }

  private:
    static OG_DEVICE unsigned operation(unsigned share)
    {
        return Engine::row(share) / (2 * kRowsPerHalf);
    }

    OG_DEVICE Multiplier quotient_factor(unsigned share) const
    {
        const u32 *words = key_half(share) + Engine::channel(share);
        return {words[kKey.quotient_factor], words[kKey.quotient_ratio]};
    }

    OG_DEVICE const Channel &constants(unsigned share) const
    {
        return batch_.tables.channels[Engine::channel(share)];
    }

    // sum / R + word / 2^16, below m + 2^17.
    static OG_DEVICE u32 shift_in(u32 sum, u32 word, u32 m)
    {
        return fold(fold(sum, word & 0xffff, m), word >> 16, m);
    }

    // x = w * 2^16 / R^kCount in each channel, for the words of w that words(share) points to.
    template <unsigned kCount, class Words>
    OG_DEVICE void shift_in(Number &x, Words words) const
    {
        if constexpr (kRowsPerHalf == 2) {
            // Neighbouring lanes hold the same number, so each takes one base.
            static_assert(kShare == 1);
            const unsigned lane = thread_index() % kWarp;
            const u32 m = lane % 2 == 0 ? engine_.moduli(0).a : engine_.moduli(0).b;
            u32 sum = 0;
            // Without opaque, nvcc's optimiser all but hangs on this chain of folds.
            OG_UNROLL_BY_16
            for (unsigned at = 0; at < kCount; at++)
                sum = opaque(shift_in(sum, words(0)[at], m));
            x[0] = {shuffle(sum, lane & ~1U), shuffle(sum, lane | 1)};
        } else {
            assign(x, [](unsigned /*share*/) { return Residue{}; });
            OG_NO_UNROLL
            for (unsigned at = 0; at < kCount; at++)
                assign(x, [&](unsigned i) {
                    const Residue m = engine_.moduli(i);
                    const u32 word = words(i)[at];
                    return Residue{shift_in(x[i].a, word, m.a), shift_in(x[i].b, word, m.b)};
                });
        }
    }

    // From plain residues below twice their moduli to the engine's form.
    OG_DEVICE Residue adopt(unsigned share, Residue plain) const
    {
        const u32 b = engine_.moduli(share).b;
        return {plain.a, trim(reduce_product(plain.b, constants(share).b_scale, b), b)};
    }

    OG_DEVICE void post(unsigned share, u32 digit) const
    {
        if (leads(share))
            place(share).digits[half(share)][Engine::channel(share)] = digit;
    }

    const PrivateBatch &batch_;
    const Stage &word_stage_;
    Engine engine_;
};

} // namespace og::cuda

#endif
