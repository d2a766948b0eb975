// After Sakai, Nakano and Ito: many RSA encryptions with e = 65537, one to a thread. The operands
// stay in global memory and are read at every use; only the running sum is in registers.
#ifndef OG_BENCH_CLASSICS_ENCRYPTIONS_CUH
#define OG_BENCH_CLASSICS_ENCRYPTIONS_CUH

#include "tests/bench/classics/experiment.h"

namespace og::classics {

// A cached load that the compiler may not move out of a loop.
OG_DEVICE u32 read_again(const u32 *global)
{
#ifdef __CUDA_ARCH__
    u32 word;
    asm volatile("ld.relaxed.cta.global.u32 %0, [%1];"
                 : "=r"(word)
                 : "l"(__cvta_generic_to_global(global))
                 : "memory");
    return word;
#else
    return *global;
#endif
}

// Both sums offer a round, sum = (sum + a * multiplier + some multiple of the modulus) / 2^32, and
// merge, which writes the sum out and returns its top word.
template <unsigned kWords>
class PlainSum {
  public:
    static constexpr const char *kName = "plain C";

    OG_DEVICE void round(const Slice<kWords> &a, u32 multiplier, const Slice<kWords> &modulus,
                         u32 factor)
    {
        u64 product = u64{a.word[0]} * multiplier + low_.word[0];
        const u32 multiple = static_cast<u32>(product) * factor;
        u64 reduced = u64{modulus.word[0]} * multiple + static_cast<u32>(product);
        OG_UNROLL
        for (unsigned i = 1; i < kWords; i++) {
            product = u64{a.word[i]} * multiplier + low_.word[i] + (product >> 32);
            reduced = u64{modulus.word[i]} * multiple + static_cast<u32>(product) + (reduced >> 32);
            low_.word[i - 1] = static_cast<u32>(reduced);
        }
        const u64 high = top_ + (product >> 32) + (reduced >> 32);
        low_.word[kWords - 1] = static_cast<u32>(high);
        top_ = static_cast<u32>(high >> 32);
    }

    OG_DEVICE u32 merge(Slice<kWords> &sum) const
    {
        sum = low_;
        return top_;
    }

  private:
    Slice<kWords> low_ = {};
    u32 top_ = 0;
};

template <unsigned kWords>
struct ChainedSum : RunningSum<kWords> {
    static constexpr const char *kName = "PTX";

    OG_DEVICE void round(const Slice<kWords> &a, u32 multiplier, const Slice<kWords> &modulus,
                         u32 factor)
    {
        CarryChain first, second;
        this->even[0] = first.add(this->even[0], this->stray);
        this->add_products(first, a, multiplier);
        this->add_products(second, modulus, this->even[0] * factor);
        this->shift_down(0);
    }
};

// A number's words lie kStep apart. With 1, a warp's accesses are strided; with kWarp, they fall
// on neighbouring words.
template <unsigned kWords, unsigned kStep>
struct Operands {
    u32 *messages;
    u32 *powers;
    unsigned threads;

    OG_DEVICE unsigned index() const { return block_index() * threads + thread_index(); }
    OG_DEVICE size_t start() const
    {
        return size_t{index()} / kStep * kStep * kWords + index() % kStep;
    }
};

// Message i is entry i mod kKnownPairs. A prime, so that a misplaced result is a wrong one.
constexpr unsigned kKnownPairs = 1021;

template <unsigned kWords>
struct KnownPair {
    Slice<kWords> message, ciphertext;
};

template <unsigned kWords, unsigned kStep>
struct Spread {
    Operands<kWords, kStep> operands;
    const KnownPair<kWords> *pairs;
    const Slice<kWords> *radix_squared;

    OG_DEVICE void operator()() const
    {
        for (unsigned i = 0; i < kWords; i++) {
            const size_t at = operands.start() + i * kStep;
            operands.messages[at] = pairs[operands.index() % kKnownPairs].message.word[i];
            operands.powers[at] = radix_squared->word[i];
        }
    }
};

template <unsigned kWords, unsigned kStep>
struct Compare {
    Operands<kWords, kStep> operands;
    const KnownPair<kWords> *pairs;
    u8 *matches;

    OG_DEVICE void operator()() const
    {
        const Slice<kWords> &expected = pairs[operands.index() % kKnownPairs].ciphertext;
        u32 difference = 0;
        for (unsigned i = 0; i < kWords; i++)
            difference |= operands.powers[operands.start() + i * kStep] ^ expected.word[i];
        matches[operands.index()] = difference == 0;
    }
};

template <unsigned kWords, unsigned kStep, class Sum>
struct Encrypt {
    Operands<kWords, kStep> operands;
    Slice<kWords> modulus;
    u32 factor;

    // The power starts as R^2, so the first product enters Montgomery form and the last leaves it.
    OG_DEVICE void operator()() const
    {
        constexpr unsigned kSquarings = 16;
        const u32 *message = operands.messages + operands.start();
        u32 *power = operands.powers + operands.start();
        OG_NO_UNROLL
        for (unsigned step = 0; step <= kSquarings + 1; step++)
            multiply(power, step == 0 || step > kSquarings ? message : power);
    }

    OG_DEVICE void multiply(u32 *power, const u32 *other) const
    {
        Sum sum;
        Slice<kWords> number;
        OG_UNROLL_BY_2
        for (unsigned row = 0; row < kWords; row++) {
            const u32 multiplier = read_again(other + row * kStep);
            OG_UNROLL
            for (unsigned i = 0; i < kWords; i++)
                number.word[i] = read_again(power + i * kStep);
            sum.round(number, multiplier, modulus, factor);
        }

        const u32 top = sum.merge(number);
        Slice<kWords> reduced;
        u32 borrow = 0;
        OG_UNROLL
        for (unsigned i = 0; i < kWords; i++) {
            const u64 difference = u64{number.word[i]} - modulus.word[i] - borrow;
            reduced.word[i] = static_cast<u32>(difference);
            borrow = static_cast<u32>(difference >> 63);
        }
        OG_UNROLL
        for (unsigned i = 0; i < kWords; i++)
            power[i * kStep] = borrow > top ? number.word[i] : reduced.word[i];
    }
};

template <unsigned kWords, unsigned kStep, class Sum, class Machine>
void time_encryptions(Machine &machine, Reference &reference, const KnownPair<kWords> *pairs,
                      unsigned count, Trials &trials)
{
    const BIGNUM *n = RSA_get0_n(reference.key());
    const Slice<kWords> modulus = words_of<kWords>(n);
    const auto radix_squared = machine.upload(
        std::vector{words_of<kWords>(reference.residue(BN_value_one(), 64 * kWords, n))});
    const auto messages = machine.template array<u32>(size_t{count} * kWords);
    const auto powers = machine.template array<u32>(size_t{count} * kWords);
    const auto matches = machine.template array<u8>(count);
    const std::string name = std::string(kStep == 1 ? "strided, " : "coalesced, ") + Sum::kName;

    for (const unsigned threads : {32, 64, 128, 256}) {
        const Grid grid = {count / threads, threads};
        const Operands<kWords, kStep> operands = {messages.get(), powers.get(), threads};
        machine.run(Spread<kWords, kStep>{operands, pairs, radix_squared.get()}, grid);
        const double seconds = machine.run(
            Encrypt<kWords, kStep, Sum>{operands, modulus, og_montgomery_factor(modulus.word[0])},
            grid);

        machine.clear(matches, count);
        machine.run(Compare<kWords, kStep>{operands, pairs, matches.get()}, grid);
        const bool correct = machine.download(matches, count) == std::vector<u8>(count, 1);
        trials.push_back({name, grid, seconds, correct});
    }
}

// `count` is a multiple of 256.
template <int kBits, class Machine>
Trials encryptions(Machine &machine, unsigned count)
{
    constexpr unsigned kWords = kBits / 32;
    Reference reference(kBits);
    std::vector<KnownPair<kWords>> known(kKnownPairs);
    for (KnownPair<kWords> &pair : known) {
        const BIGNUM *message = reference.random_message();
        pair = {words_of<kWords>(message), words_of<kWords>(reference.encrypt(message))};
    }

    const auto pairs = machine.upload(known);
    using Plain = PlainSum<kWords>;
    using Chained = ChainedSum<kWords>;
    Trials trials;
    time_encryptions<kWords, 1, Plain>(machine, reference, pairs.get(), count, trials);
    time_encryptions<kWords, 1, Chained>(machine, reference, pairs.get(), count, trials);
    time_encryptions<kWords, kWarp, Plain>(machine, reference, pairs.get(), count, trials);
    time_encryptions<kWords, kWarp, Chained>(machine, reference, pairs.get(), count, trials);
    return trials;
}

} // namespace og::classics

#endif
