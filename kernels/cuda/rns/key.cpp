#include "kernels/cuda/rns/key.h"

#include <algorithm>
#include <cstring>

#include "kernels/common/constant_time.h"
#include "kernels/cuda/rns/keyed_layout.cuh"

namespace og::cuda {
namespace {

// Montgomery arithmetic on secret values, fully reduced, with a public modulus of the bases' form.
class SecretField {
  public:
    explicit SecretField(PrimeField field) : field_(field), radix_squared_(field.radix(2)) {}

    // x * y / R
    u32 times(u32 x, u32 y) const { return reduce(u64{x} * y); }

    u32 residue(const u32 *words, size_t count) const
    {
        u32 value = 0;
        for (size_t i = 0; i < count; i++)
            value = reduce(u64{value} + words[i]);
        return times(value, field_.radix(count + 1));
    }

    // R / x, or 0 for 0.
    u32 inverse(u32 x) const
    {
        u32 square = times(x, radix_squared_);
        u32 result = field_.radix();
        for (u32 exponent = field_.modulus() - 2; exponent != 0; exponent /= 2) {
            if (exponent % 2 != 0)
                result = times(result, square);
            square = times(square, square);
        }
        return result;
    }

  private:
    u32 reduce(u64 t) const
    {
        const u32 m = field_.modulus();
        const u32 quotient = static_cast<u32>(t) * (m + 2);
        const u64 less = ((t + u64{quotient} * m) >> 32) - m;
        return static_cast<u32>(less) + (m & og_ct_mask_of_bit(static_cast<u32>(less >> 63)));
    }

    PrimeField field_;
    u32 radix_squared_;
};

void fill_residues(u32 *out, const Base &base, const u32 *words, size_t count)
{
    for (size_t i = 0; i < base.size(); i++)
        out[i] = SecretField(base[i]).residue(words, count);
}

void fill_number(u32 *out, const RnsBasis &basis, const u32 *words)
{
    fill_residues(out, basis.a, words, basis.size.prime_words);
    fill_residues(out + basis.size.channels, basis.b, words, basis.size.prime_words);
}

void fill_remainder(u32 *out, const RnsBasis &basis, const std::vector<u32> &dividend,
                    const u32 *prime)
{
    u32 remainder[OG_KEY_WORDS];
    og_ct_divide(nullptr, remainder, dividend.data(), dividend.size(), prime,
                 basis.size.prime_words);
    fill_number(out, basis, remainder);
    explicit_bzero(remainder, sizeof(remainder));
}

// Returns a mask: whether any factor is zero.
u32 fill_quotient_factors(u32 *out, u32 *ratios, const RnsBasis &basis, const u32 *prime)
{
    u32 any_zero = 0;
    for (size_t i = 0; i < basis.a.size(); i++) {
        const PrimeField a = basis.a[i];
        const SecretField field(a);
        const u32 rest = a.negative(a.times(a.radix(), a.inverse(basis.a_cofactors[i])));
        out[i] = field.times(field.inverse(field.residue(prime, basis.size.prime_words)), rest);
        // factor * R less its remainder is an exact multiple of a, so -1 / a mod R divides it.
        ratios[i] = field.times(out[i], a.radix(2)) * (a.modulus() + 2);
        any_zero |= og_ct_mask_if_zero(out[i]);
    }
    return any_zero;
}

// Puts `step` in front of the schedule if `mask` is set. Every word is rewritten either way.
void prepend_step(u32 *schedule, size_t words, u32 step, u32 mask)
{
    for (size_t i = words; i-- > 1;) {
        const u32 moved = schedule[i] << kStepBits | schedule[i - 1] >> (32 - kStepBits);
        schedule[i] = og_ct_select(mask, moved, schedule[i]);
    }
    schedule[0] = og_ct_select(mask, schedule[0] << kStepBits | step, schedule[0]);
}

// Windows start at set bits, counting from the lowest, so there is at most one in kWindowBits bits.
// The schedule is built from its last step, and topped up with squares, which leave one as it is.
void fill_schedule(u32 *schedule, const KeyLayout &layout, const u32 *exponent, unsigned bits)
{
    const size_t words = layout.steps / kStepsPerWord + 1;
    u32 covered = 0; // bit j: exponent bit i + j belongs to an earlier window
    u32 spare_steps = layout.steps - bits;

    for (unsigned i = 0; i < bits; i++, covered >>= 1) {
        const u64 ahead = (u64{exponent[i / 32 + 1]} << 32 | exponent[i / 32]) >> i % 32;
        const u32 window = static_cast<u32>(ahead) % (1U << kWindowBits);
        const u32 starts = og_ct_mask_of_bit(window & ~covered & 1);
        prepend_step(schedule, words, window / 2 + 1, starts);
        prepend_step(schedule, words, 0, ~0U);
        covered |= starts & ((1U << kWindowBits) - 1);
        spare_steps -= starts & 1;
    }
    for (unsigned i = 0; i < layout.steps - bits; i++) {
        const u32 wanted = ~og_ct_mask_if_zero(spare_steps);
        prepend_step(schedule, words, 0, wanted);
        spare_steps -= wanted & 1;
    }
}

// (sum + multiple * prime) / a mod a, where the division is exact and so can go from the lowest
// word up. `sum` has at least one word more than the prime.
u32 exact_quotient(PrimeField a, const std::vector<u32> &sum, u32 multiple, const u32 *prime,
                   size_t prime_words)
{
    const u32 inverse = 0U - (a.modulus() + 2); // mod R
    u32 quotient[OG_KEY_WORDS];                 // the largest MB has 229 words
    u64 carry = 0;
    u64 owed = 0;

    for (size_t i = 0; i < sum.size(); i++, carry >>= 32) {
        carry += u64{i < prime_words ? prime[i] : 0} * multiple + sum[i];
        quotient[i] = static_cast<u32>(carry - owed) * inverse;
        owed = (owed + u64{quotient[i]} * a.modulus()) >> 32;
    }
    const u32 residue = SecretField(a).residue(quotient, sum.size());
    explicit_bzero(quotient, sizeof(quotient));
    return residue;
}

void fill_public_part(u32 *image, const KeyLayout &layout, const og_rsa_words &key)
{
    image[layout.e] = static_cast<u32>(key.e);
    image[layout.e + 1] = static_cast<u32>(key.e >> 32);
    image[layout.serial] = key.serial;
    std::copy_n(key.n, key.modulus_words, image + layout.modulus);

    const u32 *top_word = key.n + key.modulus_words - 1;
    const auto unused_bits = static_cast<unsigned>(__builtin_clz(*top_word));
    const u64 top = (u64{top_word[0]} << 32 | top_word[-1]) >> (64 - unused_bits - kQuotientBits);
    image[layout.top_shift] =
        static_cast<u32>(32 * key.modulus_words) - unused_bits - kQuotientBits;
    image[layout.reciprocal] = static_cast<u32>((u64{1} << (kQuotientBits + 31)) / (top + 1));
}

} // namespace

unsigned private_class(const og_rsa_words &key)
{
    unsigned size_class = 0;
    while (size_class < kPrivateClasses && kSizeClasses[size_class].prime_words < key.prime_words)
        size_class++;
    return size_class;
}

bool private_key_fill(const RnsBasis &basis, const og_rsa_words &key, u32 *image)
{
    const KeyLayout layout(basis.size);
    const unsigned words = basis.size.prime_words;
    u32 unusable = 0;

    std::fill_n(image, layout.words, 0);
    fill_public_part(image, layout, key);
    for (size_t side = 0; side < 2; side++) {
        const og_key_half &half = key.halves[side];
        u32 *out = image + layout.halves + side * layout.half_words;

        unusable |= fill_quotient_factors(out + layout.quotient_factor, out + layout.quotient_ratio,
                                          basis, half.prime);
        fill_residues(out + layout.prime, basis.b, half.prime, words);
        fill_remainder(out + layout.one, basis, basis.radix_words, half.prime);
        fill_remainder(out + layout.cube, basis, basis.radix_cubed_words, half.prime);
        fill_number(out + layout.coefficient, basis, half.coefficient);
        std::copy_n(key.halves[1 - side].prime, words, out + layout.other_prime);
        og_ct_subtract_word(out + layout.exponent, half.exponent, words, 1);
        fill_schedule(out + layout.schedule, layout, out + layout.exponent, 32 * words);
    }
    return unusable == 0;
}

void keyed_seeds_fill(const RnsBasis &basis, const og_rsa_words &key, u32 *seeds)
{
    const SeedLayout layout(basis.size);

    std::fill_n(seeds, 2 * layout.half_words, 0);
    for (size_t side = 0; side < 2; side++) {
        const u32 *prime = key.halves[side].prime;
        u32 *out = seeds + side * layout.half_words;

        fill_number(out + layout.prime, basis, prime);
        for (size_t i = 0; i < basis.a.size(); i++) {
            const PrimeField a = basis.a[i];
            const SecretField field(a);
            const u32 multiple = field.times(field.inverse(out[layout.prime + i]),
                                             a.negative(base_product(basis.b, a)));
            out[layout.multiples + i] = multiple;
            out[layout.diagonal + i] =
                exact_quotient(a, basis.b_words, multiple, prime, basis.size.prime_words);
        }
    }
}

} // namespace og::cuda
