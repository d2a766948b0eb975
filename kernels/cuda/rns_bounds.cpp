#include "kernels/cuda/rns_bounds.h"

#include <algorithm>
#include <cmath>

#include "kernels/cuda/engine_split.cuh"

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
static_assert(reduced(reduced(kLimitInA * kLimitInA)) <= kLimitInA, "a quotient digit");
static_assert(kLimitAfterExtension <= kLimitInA);
static_assert(reduced(reduced(kLimitInB * kLimitInB) + kLimitAfterExtension) <= kLimitInB + 1,
              "the split engine's result in B, before it is trimmed");
static_assert(reduced(kLimitInB * kLimitInB + kLimitAfterExtension) <= kLimitInB + 1,
              "the warpgroup engine's result in B, before it is trimmed");
static_assert(fits_in_word(kLimitInB + 1));

// Every input of an extension, alpha too, is below this.
constexpr double kInputLimit = kLimitInA * kModulusCeiling;
constexpr double kTopByteLimit = kInputLimit / (1U << 24);

// The most that the inputs can make of one weight each.
template <class Weight>
double largest_sum(const MatrixRow &row, bool high_half, Weight weight)
{
    double sum = 0;
    for (size_t j = 0; j < row.size(); j++)
        sum += 255.0 * weight(j, 0) + (high_half ? kTopByteLimit : 255) * weight(j, 1);
    return sum;
}

template <class Weight>
double largest_total(const MatrixRow &row, Weight weight)
{
    return largest_sum(row, false, weight) + 65536 * largest_sum(row, true, weight);
}

double largest_total(const MatrixRow &row)
{
    return largest_total(row, [&](size_t j, size_t k) { return row[j][k]; });
}

// Follows combine().
bool partial_sums_fit(const MatrixRow &row, unsigned channels)
{
    const auto sum = [&](bool high_half, unsigned byte) {
        return largest_sum(row, high_half,
                           [&](size_t j, size_t k) { return row[j][k] >> 8 * byte & 255; });
    };
    const double low = sum(false, 0) + 256 * sum(false, 1);
    const double middle = sum(false, 2) + sum(true, 0) + 256 * (sum(false, 3) + sum(true, 1));
    const double high = sum(true, 2) + 256 * sum(true, 3);
    return high < kRadix && (channels > kNarrowSumChannels || std::max(low, middle) < kRadix);
}

const char *broken_by_extension(const std::vector<MatrixRow> &rows, const Base &base)
{
    for (size_t i = 0; i < rows.size(); i++) {
        // The split engine adds alpha * wrap, with alpha below twice the number of channels.
        const double m = base[i].modulus();
        const double total = largest_total(rows[i]) + 2.0 * static_cast<double>(base.size()) * m;
        if (total / kRadix + m > kLimitAfterExtension * m)
            return "an extension's sum is too large to reduce";
        if (!partial_sums_fit(rows[i], static_cast<unsigned>(base.size())))
            return "an extension's partial sums overflow";
    }
    return nullptr;
}

// Per channel: the input's low half is ignored, the product of two low bytes is dropped, and the
// weight is rounded. The weighted sum must also fit its word.
double split_alpha_error(const Base &b)
{
    const auto channels = static_cast<double>(b.size());
    const double largest_high_half = kLimitInB * kModulusCeiling / 65536;
    if (kLimitInB * channels + 1 >= 1U << (32 - kWrapFractionBits))
        return 1;
    return channels * (65536.0 + 255 * 255 + largest_high_half / 2) / kModulusFloor;
}

// A fraction f stands for some integer over b, so its own rounding error can be recovered.
double warpgroup_alpha_error(const Base &b, const MatrixRow &fractions)
{
    if (!partial_sums_fit(fractions, static_cast<unsigned>(b.size())) ||
        largest_total(fractions) / kRadix + 1 >= kInputLimit)
        return 1;
    return largest_total(fractions, [&](size_t j, size_t k) {
        const auto excess = static_cast<std::int32_t>(fractions[j][k] * b[j].modulus());
        return std::abs(static_cast<double>(excess)) / b[j].modulus() / kRadix;
    });
}

double bits_of(const Base &base)
{
    double bits = 0;
    for (const PrimeField &field : base)
        bits += std::log2(field.modulus());
    return bits;
}

} // namespace

const char *broken_bound(const RnsBasis &basis, EngineKind engine, const Extensions &extensions)
{
    if (basis.b.back().modulus() <= kModulusFloor)
        return "a modulus is below the floor";

    // Numbers stay below growth * N provided that a product of two, over MA, is at most N. Then a
    // number over MA or MB is at most 1 / growth, which the rounding of alpha must also absorb.
    const double growth = kLimitInA * basis.size.channels + 1;
    if (std::min(bits_of(basis.a), bits_of(basis.b)) <
        32.0 * basis.size.prime_words + 2 * std::log2(growth))
        return "a base is too small for the prime";

    const double error = engine == EngineKind::split
                             ? split_alpha_error(basis.b)
                             : warpgroup_alpha_error(basis.b, extensions.alpha);
    if (error + 1 / growth >= 0.5)
        return "alpha may be rounded wrongly";

    const char *broken = broken_by_extension(extensions.to_b, basis.b);
    return broken != nullptr ? broken : broken_by_extension(extensions.to_a, basis.a);
}

} // namespace og::cuda
