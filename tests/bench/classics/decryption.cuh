// One RSA decryption by right-to-left binary exponentiation, with three forms of parallelism:
//   halves  the exponentiations modulo p and q run in two blocks, not in turn
//   chains  one warp squares while another multiplies
//   lanes   a product is spread over lanes, two words each
// The kernel does the two exponentiations. OpenSSL reduces the ciphertext for it.
#ifndef OG_BENCH_CLASSICS_DECRYPTION_CUH
#define OG_BENCH_CLASSICS_DECRYPTION_CUH

#include <cstring>

#include "tests/bench/classics/experiment.h"

namespace og::classics {

template <unsigned kWords>
struct Half {
    Slice<kWords> prime, exponent;
    Slice<kWords> base; // in Montgomery form
    u32 factor;
};

// A warp's other lanes repeat the work of its first kLanes.
template <unsigned kWords, unsigned kLanes>
struct Decrypt {
    static constexpr unsigned kLaneWords = kWords / kLanes;
    using Number = Slice<kLaneWords>;
    enum Chain : unsigned {
        kMultiplying,
        kSquaring,
    };

    const Half<kWords> *halves;
    Slice<kWords> *results;
    unsigned blocks;
    bool two_warps;

    OG_DEVICE void operator()() const
    {
        for (unsigned half = block_index(); half < 2; half += blocks)
            exponentiate(halves[half], results[half]);
    }

    OG_DEVICE void exponentiate(const Half<kWords> &half, Slice<kWords> &out) const
    {
        const LimbRing<kLanes, kLaneWords> ring(load(half.prime), half.factor);
        const unsigned first = thread_index() / kWarp;
        const unsigned last = two_warps ? first : kSquaring;
        Number square = load(half.base);
        Number result = {{thread_index() % kLanes == 0}};

        for (unsigned bit = 0; bit < 32 * kWords; bit++) {
            const bool is_set = (half.exponent.word[bit / 32] >> bit % 32 & 1) != 0;
            if (two_warps)
                hand_over(square, bit, first);
            OG_NO_UNROLL
            for (unsigned chain = is_set ? first : kSquaring; chain <= last; chain++) {
                const bool squares = chain == kSquaring;
                const Number product = ring.multiply(pick(squares, square, result), square);
                square = pick(squares, product, square);
                result = pick(squares, result, product);
            }
        }
        if (first == kMultiplying)
            store(out, result);
    }

    // Word by word, because a choice between whole numbers would move them out of registers.
    static OG_DEVICE Number pick(bool first, const Number &a, const Number &b)
    {
        Number picked;
        OG_UNROLL
        for (unsigned i = 0; i < kLaneWords; i++)
            picked.word[i] = select(mask_of_bit(first), a.word[i], b.word[i]);
        return picked;
    }

    // Two places take turns, so one barrier a bit is enough.
    static OG_DEVICE void hand_over(Number &square, unsigned bit, unsigned chain)
    {
        Slice<kWords> &place = reinterpret_cast<Slice<kWords> *>(shared_memory())[bit % 2];
        if (chain == kSquaring)
            store(place, square);
        sync_block();
        if (chain == kMultiplying)
            square = load(place);
    }

    static OG_DEVICE Number load(const Slice<kWords> &whole)
    {
        Number part;
        OG_UNROLL
        for (unsigned i = 0; i < kLaneWords; i++)
            part.word[i] = whole.word[thread_index() % kLanes * kLaneWords + i];
        return part;
    }

    static OG_DEVICE void store(Slice<kWords> &whole, const Number &part)
    {
        const unsigned lane = thread_index() % kWarp;
        OG_UNROLL
        for (unsigned i = 0; i < kLaneWords; i++)
            if (lane < kLanes)
                whole.word[lane * kLaneWords + i] = part.word[i];
    }
};

template <int kBits, class Machine>
Trials decryption(Machine &machine)
{
    constexpr unsigned kWords = kBits / 64;
    Reference reference(kBits);
    const RSA *key = reference.key();
    const BIGNUM *message = reference.random_message();
    const BIGNUM *ciphertext = reference.encrypt(message);

    std::vector<Half<kWords>> parts;
    std::vector<Slice<kWords>> expected;
    for (const auto &[prime, exponent] : {std::pair(RSA_get0_p(key), RSA_get0_dmp1(key)),
                                          std::pair(RSA_get0_q(key), RSA_get0_dmq1(key))}) {
        const Slice<kWords> modulus = words_of<kWords>(prime);
        parts.push_back({modulus, words_of<kWords>(exponent),
                         words_of<kWords>(reference.residue(ciphertext, 32 * kWords, prime)),
                         og_montgomery_factor(modulus.word[0])});
        expected.push_back(words_of<kWords>(reference.residue(message, 0, prime)));
    }
    const auto halves = machine.upload(parts);
    const auto results = machine.template array<Slice<kWords>>(2);

    Trials trials;
    for (const std::string name : {"none", "halves", "chains", "lanes", "halves + chains",
                                   "halves + lanes", "chains + lanes", "halves + chains + lanes"}) {
        const auto has = [&](const char *form) { return name.find(form) != std::string::npos; };
        const Grid grid = {has("halves") ? 2U : 1U, has("chains") ? 2 * kWarp : kWarp,
                           2 * sizeof(Slice<kWords>)};
        const auto run = [&](auto kernel) {
            kernel = {halves.get(), results.get(), grid.blocks, has("chains")};
            return median_of_three([&] { return machine.run(kernel, grid); });
        };

        machine.clear(results, 2);
        const double seconds =
            has("lanes") ? run(Decrypt<kWords, kWords / 2>{}) : run(Decrypt<kWords, 1>{});
        const auto got = machine.download(results, 2);
        trials.push_back(
            {name, grid, seconds, memcmp(got.data(), expected.data(), 2 * sizeof(got[0])) == 0});
    }
    return trials;
}

} // namespace og::classics

#endif
