#include "kernels/cuda/rns/tables.h"

#include <algorithm>

#include "kernels/cuda/rns/engine_warpgroup.cuh"
#include "kernels/cuda/rns/split_channel.cuh"

namespace og::cuda {
namespace {

Weights byte_weights(PrimeField field, u32 weight)
{
    return {weight, field.times(weight, 1U << 8), field.times(weight, 1U << 16),
            field.times(weight, 1U << 24)};
}

// What an engine divides an extension's sum by as it reduces it.
u32 sum_divisor(PrimeField field, EngineKind engine)
{
    return engine == EngineKind::words ? 1U << 16 : field.radix();
}

// The split engine keeps x / (MB / b), which is its own digit for the exact extension. The
// warpgroup engine keeps x * R / MA, which needs no factor after a product.
u32 scale_in_b(const RnsBasis &basis, EngineKind engine, size_t j)
{
    const PrimeField b = basis.b[j];
    if (engine == EngineKind::split)
        return b.inverse(basis.b_cofactors[j]);
    return b.times(b.radix(), b.inverse(base_product(basis.a, b)));
}

Channel channel_constants(const RnsBasis &basis, EngineKind engine, size_t i)
{
    const PrimeField a = basis.a[i];
    const PrimeField b = basis.b[i];
    Channel channel = {};
    channel.a = a.modulus();
    channel.b = b.modulus();
    channel.word_shift_a = a.radix(basis.size.prime_words + 1);
    channel.word_shift_b = b.radix(basis.size.prime_words + 1);
    channel.cofactor = basis.a_cofactors[i];
    channel.cofactor_inverse = a.times(a.radix(), a.inverse(basis.a_cofactors[i]));
    channel.b_scale = b.times(b.radix(), scale_in_b(basis, engine, i));
    channel.product_factor =
        b.times(b.times(b.radix(2), basis.b_cofactors[i]), b.inverse(base_product(basis.a, b)));
    channel.wrap = a.negative(a.times(sum_divisor(a, engine), base_product(basis.b, a)));
    channel.entry_shift = b.radix(2);
    return channel;
}

// Reduced, this gives q * scale * R / MA, and a product with the prime then q * N * scale / MA.
MatrixRow row_to_b(const RnsBasis &basis, EngineKind engine, size_t j)
{
    const PrimeField b = basis.b[j];
    const u32 factor =
        b.times(b.times(scale_in_b(basis, engine, j), b.times(b.radix(), sum_divisor(b, engine))),
                b.inverse(base_product(basis.a, b)));
    MatrixRow row;
    for (const u32 cofactor : base_cofactors(basis.a, b))
        row.push_back(byte_weights(b, b.times(cofactor, factor)));
    return row;
}

// Each byte of an input stands for some multiple of MB / b; `digits` lists those multiples.
MatrixRow row_to_a(const RnsBasis &basis, EngineKind engine, const MatrixRow &digits, size_t i)
{
    const PrimeField a = basis.a[i];
    const u32 divisor = sum_divisor(a, engine);
    const std::vector<u32> cofactors = base_cofactors(basis.b, a);
    MatrixRow row = digits;
    for (size_t j = 0; j < row.size(); j++)
        for (u32 &weight : row[j])
            weight = a.times(a.times(cofactors[j], divisor), weight);
    return row;
}

Extensions list_extensions(const RnsBasis &basis, EngineKind engine,
                           const std::vector<Channel> &channels)
{
    Extensions extensions;
    MatrixRow &digits = extensions.digits;
    for (size_t j = 0; j < channels.size(); j++) {
        const PrimeField b = basis.b[j];
        const u32 digit = b.inverse(b.times(scale_in_b(basis, engine, j), basis.b_cofactors[j]));
        digits.push_back(byte_weights(b, digit));
        Weights &fractions = extensions.alpha.emplace_back();
        const unsigned unused_bits = engine == EngineKind::words ? 16 : 0;
        if (engine == EngineKind::split)
            fractions[0] = rounded_quotient(u64{1} << kWrapWeightShift, b.modulus());
        else
            for (size_t k = 0; k < fractions.size(); k++)
                fractions[k] =
                    rounded_quotient(u64{digits[j][k]} << (32 - unused_bits), b.modulus())
                    << unused_bits;
    }
    for (size_t i = 0; i < channels.size(); i++) {
        extensions.to_b.push_back(row_to_b(basis, engine, i));
        extensions.to_a.push_back(row_to_a(basis, engine, digits, i));
        if (engine != EngineKind::split)
            extensions.to_a[i].push_back(byte_weights(basis.a[i], channels[i].wrap));
    }
    return extensions;
}

u8 entry_byte(const MatrixRow &row, size_t input, size_t input_byte, size_t byte)
{
    return input < row.size() ? static_cast<u8>(row[input][input_byte] >> 8 * byte) : 0;
}

// byte_at(upper, input, input_byte) gives the entry in row g, or with `upper` in row g + 8.
template <class Entry>
Words4 split_fragment(size_t step, size_t lane, Entry byte_at)
{
    Words4 fragment = {};
    for (size_t word = 0; word < 4; word++) {
        for (size_t i = 0; i < 4; i++) {
            const size_t k = 32 * step + word / 2 * 16 + lane % 4 * 4 + i;
            fragment.word[word] |= u32{byte_at(word % 2, k / 2, k % 2)} << 8 * i;
        }
    }
    return fragment;
}

Words4 row_fragment(const MatrixRow &row, size_t byte_pair, size_t step, size_t lane)
{
    return split_fragment(step, lane, [&](size_t upper, size_t input, size_t input_byte) {
        return entry_byte(row, input, input_byte, 2 * byte_pair + upper);
    });
}

Words4 alpha_fragment(const MatrixRow &weights, size_t step, size_t lane)
{
    return split_fragment(step, lane, [&](size_t upper, size_t input, size_t input_byte) {
        return entry_byte(weights, input, 0, 1 + upper - input_byte);
    });
}

std::vector<Words4> lay_out_split(SizeClass size, const Extensions &extensions)
{
    const SplitShape shape(size);
    std::vector<Words4> fragments;
    for (const auto *rows : {&extensions.to_b, &extensions.to_a}) {
        for (size_t i = 0; i < shape.fragment(1, 0, 0, 0); i++) {
            const size_t lane = i % kWarp;
            const size_t matrix = i / kWarp % SplitShape::kMatrices;
            const size_t step = i / kWarp / SplitShape::kMatrices % shape.steps;
            const size_t warp = i / kWarp / SplitShape::kMatrices / shape.steps;
            const size_t channel = std::min<size_t>(8 * warp + lane / 4, size.channels - 1);
            fragments.push_back(matrix < 2 ? row_fragment((*rows)[channel], matrix, step, lane)
                                           : alpha_fragment(extensions.alpha, step, lane));
        }
    }
    return fragments;
}

// The 16 columns of one quad in one step; rows[t] is lane t's output.
void lay_out_quad(u8 *tiles, const std::array<const MatrixRow *, 4> &rows, size_t step,
                  size_t width)
{
    for (size_t column = 0; column < 16; column++) {
        for (size_t k = 0; k < kColumnBytes; k++) {
            // Lane k % 16 / 4 supplies this byte, as the position-th of all that it holds.
            const size_t position = 8 * step + k / 16 * 4 + k % 4;
            tiles[(column / 8 * 2 + k / 16) * kTileBytes + column % 8 * 16 + k % 16] =
                entry_byte(*rows[column % 8 / 2], position / width * 4 + k % 16 / 4,
                           position % width, column / 8 * 2 + column % 2);
        }
    }
}

std::vector<Words4> lay_out_warpgroup(SizeClass size, EngineKind form, const Extensions &extensions)
{
    const WarpgroupShape shape(size, form);
    std::vector<Words4> image(shape.bytes() / sizeof(Words4));
    u8 *bytes = reinterpret_cast<u8 *>(image.data());
    const MatrixRow *alpha = &extensions.alpha;

    for (unsigned step = 0; step < shape.steps; step++) {
        for (unsigned to_a = 0; to_a < 2; to_a++) {
            const MatrixRow *rows = (to_a != 0 ? extensions.to_a : extensions.to_b).data();
            for (unsigned quad = 0; quad < shape.quads; quad++, rows += 4)
                lay_out_quad(bytes + shape.offset(to_a, quad, step),
                             {rows, rows + 1, rows + 2, rows + 3}, step, input_bytes(form));
        }
        lay_out_quad(bytes + shape.offset(1, shape.quads, step), {alpha, alpha, alpha, alpha}, step,
                     input_bytes(form));
    }
    return image;
}

} // namespace

EngineTables::EngineTables(const RnsBasis &basis, EngineKind engine)
{
    for (size_t i = 0; i < basis.size.channels; i++)
        channels.push_back(channel_constants(basis, engine, i));
    extensions = list_extensions(basis, engine, channels);
    matrices = engine == EngineKind::split ? lay_out_split(basis.size, extensions)
                                           : lay_out_warpgroup(basis.size, engine, extensions);
}

} // namespace og::cuda
