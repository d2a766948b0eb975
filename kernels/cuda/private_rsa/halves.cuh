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
        assign(x, [](unsigned /*share*/) { return Residue{}; });
        // A lone share would wait out each read, so it takes several words at a time.
        constexpr unsigned kStride = kShare == 1 ? 8 : 1;
        OG_NO_UNROLL
        for (unsigned at = 0; at < kSpans * kWords; at += kStride) {
            OG_UNROLL
            for (unsigned step = 0; step < kStride; step++)
                assign(x, [&](unsigned i) { return shift_in(x[i], words(i)[at + step], i); });
        }
        assign(x, [&](unsigned i) {
            const Residue m = engine_.moduli(i);
            Residue value = x[i];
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
        unsigned bit = 63;
        while (bit > 0 && (batch_.blinding_bits >> bit & 1) == 0)
            bit--;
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

    // (sum + word) / R, below m + 2^16.
    OG_DEVICE Residue shift_in(Residue sum, u32 word, unsigned share) const
    {
        const Residue m = engine_.moduli(share);
        return {fold(fold(sum.a + (word & 0xffff), word >> 16, m.a), 0, m.a),
                fold(fold(sum.b + (word & 0xffff), word >> 16, m.b), 0, m.b)};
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
