// The tensor-core instructions of kernels/cuda/ptx/tensor_ops.cuh, for the host model.
#include <cstring>

#include "kernels/cuda/ptx/tensor_ops.cuh"
#include "tests/cuda/simt.h"

namespace og::cuda {
namespace {

struct Lane {
    u32 *sums;
    Words4 a;
    Words2 b;
    const u8 *shared_b; // in place of b
    size_t columns;
    bool accumulate;
};

thread_local simt::ProductCounts products;

const Lane &lane_at(void *const *lanes, size_t index)
{
    return *static_cast<const Lane *>(lanes[index]);
}

// Sanitizers would spend most of a test here, where the types bound every index and the sum.
__attribute__((no_sanitize("address", "undefined"))) u32 dot_product(const u8 (&row)[32],
                                                                     const u8 (&column)[32])
{
    u32 dot = 0;
    for (size_t k = 0; k < sizeof(row); k++)
        dot += row[k] * column[k];
    return dot;
}

void multiply(void *const *lanes)
{
    const Lane &first = lane_at(lanes, 0);
    u8 a[16][32];
    u8 b[32];
    u32 any = 0;

    for (size_t lane = 0; lane < kWarp; lane++)
        for (size_t word = 0; word < 4; word++)
            memcpy(&a[lane / 4 + word % 2 * 8][lane % 4 * 4 + word / 2 * 16],
                   &lane_at(lanes, lane).a.word[word], 4);

    for (size_t column = 0; column < first.columns; column++) {
        for (size_t k = 0; k < sizeof(b); k += 4) {
            const size_t in_tiles =
                (column / 8 * 2 + k / 16) * kTileBytes + column % 8 * 16 + k % 16;
            if (first.shared_b != nullptr)
                memcpy(b + k, first.shared_b + in_tiles, 4);
            else
                memcpy(b + k, &lane_at(lanes, 4 * column + k % 16 / 4).b.word[k / 16], 4);
        }
        for (size_t row = 0; row < 16; row++) {
            const Lane &owner = lane_at(lanes, row % 8 * 4 + column % 8 / 2);
            u32 &sum = owner.sums[column / 8 * 4 + row / 8 * 2 + column % 2];
            const u32 dot = dot_product(a[row], b);
            sum = first.accumulate ? sum + dot : dot;
            any |= dot;
        }
    }
    products.all++;
    products.blank += any == 0 ? 1 : 0;
}

} // namespace

void warp_mma(u32 (&sums)[4], const Words4 &a, const Words2 &b)
{
    Lane mine = {sums, a, b, nullptr, 8, true};
    simt::across_warp(&mine, multiply);
}

void warp_mma_short(u32 (&sums)[4], const Words4 &a, u32 b)
{
    warp_mma(sums, a, {{b, 0}});
}

Words2 load_transposed(const Words4 *rows)
{
    const unsigned g = thread_index() % kWarp / 4;
    Words2 b = {};
    for (unsigned i = 0; i < 4; i++) {
        const Words4 &row = rows[i / 2 * 8 + thread_index() % 4 * 2 + i % 2];
        b.word[i / 2] |= (row.word[g / 2] >> g % 2 * 16 & 0xffff) << i % 2 * 16;
    }
    return b;
}

// NOLINTNEXTLINE(readability-non-const-parameter): multiply writes through it
void warpgroup_mma(u32 *sums, const Words4 &a, unsigned b_offset, unsigned columns, bool accumulate)
{
    Lane mine = {sums, a, {}, shared_memory() + b_offset, columns, accumulate};
    simt::across_warp(&mine, multiply);
}

} // namespace og::cuda

og::simt::ProductCounts og::simt::products_made()
{
    return cuda::products;
}
