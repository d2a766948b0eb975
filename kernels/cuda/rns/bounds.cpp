#include "kernels/cuda/rns/bounds.h"

#include <algorithm>
#include <cmath>

#include "kernels/cuda/rns/split_channel.cuh"

namespace og::cuda {
namespace {

// Bounds on residues are multiples of their modulus m. Reducing t * m^2 leaves reduced(t) * m.
constexpr double kRadix = 4294967296.0;
constexpr double kFill = kModulusCeiling / kRadix;
constexpr double kLimitInA = 2;
constexpr double kLimitInB = 1.25;
constexpr double kLimitAfterExtension = 1.95;

constexpr double reduced(double t)
{
    return t * kFill + 1;
}

constexpr bool fits_in_word(double residue)
{
    return residue * kFill <= 1;
}

static_assert(fits_in_word(reduced(kLimitInA * kLimitInA)));
static_assert(kLimitAfterExtension <= kLimitInA);
static_assert(reduced(reduced(kLimitInB * kLimitInB) + kLimitAfterExtension) <= kLimitInB + 1,
              "the split engine's result in B, before it is trimmed");
static_assert(reduced(kLimitInB * kLimitInB + kLimitAfterExtension) <= kLimitInB + 1,
              "the warpgroup engine's result in B, before it is trimmed");
static_assert(fits_in_word(kLimitInB + 1));

// Every input of an extension, alpha too, is below this: a result in B may enter untrimmed.
constexpr double kInputLimit = (kLimitInB + 1) * kModulusCeiling;
constexpr double kTopByteLimit = kInputLimit / (1U << 24);

// The most that the inputs can make of weight(input, byte), with each output byte's sums apart.
class LargestSums {
  public:
    template <class Weight>
    LargestSums(size_t inputs, EngineKind engine, Weight weight)
    {
        const size_t width = input_bytes(engine);
        for (size_t j = 0; j < inputs; j++)
            for (size_t k = 0; k < 4; k++)
                of_half_[k / width] += (k == 3 ? kTopByteLimit : 255) * weight(j, k % width);
    }

    double lower() const { return of_half_[0]; }
    double upper() const { return of_half_[1]; } // zero where inputs enter whole
    double total() const { return lower() + 65536 * upper(); }

  private:
    double of_half_[2] = {};
};

// The three 32-bit words that hold a row's sums, worth 1, 2^16 and 2^32.
struct PartialSums {
    PartialSums(const MatrixRow &row, EngineKind engine)
    {
        const LargestSums of_low(row.size(), engine,
                                 [&](size_t j, size_t k) { return row[j][k] & 0xffff; });
        const LargestSums of_high(row.size(), engine,
                                  [&](size_t j, size_t k) { return row[j][k] >> 16; });
        low = of_low.lower();
        middle = of_high.lower() + of_low.upper();
        high = of_high.upper();
    }

    double total() const { return low + 65536 * (middle + 65536 * high); }

    double low, middle, high;
};

const char *broken_by_extension(const std::vector<MatrixRow> &rows, const Base &base,
                                EngineKind engine)
{
    const double divisor = engine == EngineKind::words ? 65536 : kRadix;
    for (size_t i = 0; i < rows.size(); i++) {
        const double m = base[i].modulus();
        PartialSums sums(rows[i], engine);
        if (engine == EngineKind::split) {
            // Room for alpha, which is below three times the number of channels, times a 16-bit
            // half.
            sums.low += 3.0 * static_cast<double>(base.size()) * 65536;
            sums.middle += 3.0 * static_cast<double>(base.size()) * 65536;
        }
        if (sums.total() / divisor + m + 65536 > kLimitAfterExtension * m)
            return "an extension's sum is too large to reduce";
        if (base.size() <= kNarrowSumChannels &&
            std::max(sums.low, sums.middle + 65536 + m) >= kRadix)
            return "an extension's partial sums overflow";
    }
    return nullptr;
}

// Per channel: the input's low half is ignored, the product of two low bytes is dropped, and the
// weight is rounded. The weighted sum must also fit its word.
double split_alpha_error(const Base &b)
{
    const auto channels = static_cast<double>(b.size());
    const double largest_high_half = kInputLimit / 65536;
    if ((kLimitInB + 1) * channels + 1 >= 1U << (32 - kWrapFractionBits))
        return 1;
    return channels * (65536.0 + 255 * 255 + largest_high_half / 2) / kModulusFloor;
}

// A weight that was rounded up to a whole one and wrapped round would show here too.
double warpgroup_alpha_error(const Base &b, const Extensions &extensions, EngineKind engine)
{
    const MatrixRow &fractions = extensions.alpha;
    const PartialSums sums(fractions, engine);
    if (std::max(sums.low, sums.middle + 2 * 65536) >= kRadix ||
        sums.total() / kRadix + 1 >= kInputLimit)
        return 1;
    const LargestSums error(b.size(), engine, [&](size_t j, size_t k) {
        const double exact = static_cast<double>(extensions.digits[j][k]) / b[j].modulus();
        return std::abs(fractions[j][k] / kRadix - exact);
    });
    return error.total() + 1.0 / 65536;
}

double bits_of(const Base &base)
{
    double bits = 0;
    for (const PrimeField &field : base)
        bits += std::log2(field.modulus());
    return bits;
}

// How many bits the smaller base has beyond the prime's.
double spare_bits(const RnsBasis &basis)
{
    return std::min(bits_of(basis.a), bits_of(basis.b)) - 32.0 * basis.size.prime_words;
}

// The keyed engine's residues are signed, and its digits are their products plus 2^31 * m, reduced.
constexpr double kKeyedLimit = 1.02;
constexpr double kKeyedDigitLimit = 1.875;

static_assert(fits_in_word(2 * kKeyedLimit),
              "a residue fits a signed word, and the bias covers it");
static_assert(reduced(kKeyedLimit * kKeyedLimit) + 0.5 <= kKeyedDigitLimit);
static_assert(reduced(kLimitInA) - 1 <= kKeyedLimit, "a residue as it enters");
static_assert(reduced(kKeyedLimit + 1) <= 2, "a residue as it leaves, before it is trimmed");
static_assert(reduced(reduced(1 + 1.0 / kModulusFloor)) <= 2, "an entry, before it is trimmed");

// The largest entry below m, byte by byte.
u32 worst_entry(u32 m)
{
    return m | 0xffffff;
}

const char *broken_by_keyed_row(std::vector<u32> row, u32 m, size_t secret_inputs)
{
    if (m != 0)
        std::fill_n(row.begin(), secret_inputs, worst_entry(m));
    double bytes[4] = {};
    for (const u32 entry : row)
        for (size_t i = 0; i < 4; i++)
            bytes[i] += entry >> 8 * i & 0xff;

    // A lane multiplies them by two bytes of each digit. Each fold adds less than m + 2^16.
    const double low = 255 * (bytes[0] + 256 * (bytes[0] + bytes[1]));
    const double middle = 255 * (bytes[1] + bytes[2] + 256 * (bytes[2] + bytes[3])) + 32768;
    if (std::max(low, middle + m + 65536) >= kRadix)
        return "the keyed engine's partial sums overflow";
    const double part = m + 65536 + 255 * bytes[3];
    const double alpha = kKeyedDigitLimit * static_cast<double>(row.size()) + 1;
    const double low_part = part + alpha * 65536;
    if (m != 0 && (low_part >= kRadix || part + (alpha * m + low_part) / 65536 > kKeyedLimit * m))
        return "the keyed engine's residue is too large";
    return nullptr;
}

} // namespace

const char *broken_bound(const RnsBasis &basis, EngineKind engine, const Extensions &extensions)
{
    if (basis.b.back().modulus() <= kModulusFloor)
        return "a modulus is below the floor";

    // Numbers stay below growth * N provided that a product of two, over MA, is at most N. Then a
    // number over MA or MB is at most 1 / growth, which the rounding of alpha must also absorb.
    const double growth = kLimitInA * basis.size.channels + 1;
    if (spare_bits(basis) < 2 * std::log2(growth))
        return "a base is too small for the prime";

    const double error = engine == EngineKind::split
                             ? split_alpha_error(basis.b)
                             : warpgroup_alpha_error(basis.b, extensions, engine);
    if (error + 1 / growth >= 0.5)
        return "alpha may be rounded wrongly";

    const char *broken = broken_by_extension(extensions.to_b, basis.b, engine);
    return broken != nullptr ? broken : broken_by_extension(extensions.to_a, basis.a, engine);
}

const char *broken_keyed_bound(const RnsBasis &basis, const KeyedShape &shape,
                               const KeyedTables &tables)
{
    // The multiples of N come to less than kKeyedDigitLimit / 2 of growth * N. So numbers stay
    // below growth * N if that is at most a sixteenth of either base, and then x * y / M is at most
    // 1 / 256.
    static_assert(kKeyedDigitLimit / 2 + 1.0 / 16 <= 1);
    const double growth = 2.0 * basis.size.channels * kModulusCeiling;
    if (spare_bits(basis) < std::log2(16 * growth))
        return "a base is too small for the keyed engine";

    // Per digit: its low half is ignored, and its weight is rounded.
    const double error_each = 65536.0 / kModulusFloor + 65536 / 2.0 / kRadix;
    if (2.0 * basis.size.channels * error_each + 1.0 / 256 >= 0.5)
        return "the keyed engine's alpha may be rounded wrongly";

    for (size_t i = 0; i < tables.slots.size(); i++)
        if (const char *broken = broken_by_keyed_row(tables.rows[i], tables.slots[i].modulus,
                                                     shape.first_input_of_b()))
            return broken;
    return nullptr;
}

const char *broken_one_key_bound(const RnsBasis &basis)
{
    // Each byte of each input stands for a multiple of MA / a that is below MA.
    const double bytes = 4.0 * 255 * basis.size.channels;
    if (spare_bits(basis) < 2 * std::log2(bytes + 1))
        return "a base is too small for the one-key engine";

    // Each fold adds less than m + 2^16.
    static_assert(fits_in_word(reduced(kLimitInA * kLimitInA) + 65536.0 / kModulusFloor),
                  "an input of the extension to B");
    for (const PrimeField &field : basis.b) {
        const double m = field.modulus();
        const u32 entry = worst_entry(field.modulus());
        if (bytes * (entry & 0xffff) + m + 65536 >= kRadix)
            return "the one-key engine's partial sums overflow";
        const double untrimmed = reduced(kLimitInB * kLimitInB) * m + bytes * (entry >> 16) + 65536;
        if (untrimmed > (kLimitInB + 1) * m)
            return "the one-key engine's result in B is too large";
    }
    return nullptr;
}

} // namespace og::cuda
