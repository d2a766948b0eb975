// The tensor-core instructions, all on unsigned bytes with 32-bit sums. Lane 4g + t of a warp
// holds:
//   A (16 x 32): word 0 is row g, k = 4t...4t+3; word 1 is row g + 8; words 2 and 3 add 16 to k.
//   B (32 x 8):  word 0 is column g, k = 4t...4t+3; word 1 adds 16 to k.
//   sums:        words 0 and 1 are row g, columns 2t and 2t + 1; words 2 and 3 are row g + 8.
// Outside nvcc these are declarations, which the tests define.
#ifndef OG_CUDA_PTX_TENSOR_OPS_CUH
#define OG_CUDA_PTX_TENSOR_OPS_CUH

#include "kernels/cuda/ptx/device_ops.cuh"

namespace og::cuda {

// A warpgroup's B lies in shared memory as tiles of 8 columns by 16 values of k, column by column.
// The two tiles of a group of 8 columns are adjacent, and the next group follows.
constexpr unsigned kTileBytes = 128;
constexpr unsigned kColumnBytes = 32;

#ifdef __CUDACC__

OG_DEVICE void warp_mma(u32 (&sums)[4], const Words4 &a, const Words2 &b)
{
    asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b.word[0]),
          "r"(b.word[1]));
}

// The same for k below 16.
OG_DEVICE void warp_mma_short(u32 (&sums)[4], const Words4 &a, u32 b)
{
    asm("mma.sync.aligned.m16n8k16.row.col.s32.u8.u8.s32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a.word[0]), "r"(a.word[1]), "r"(b));
}

// Reads 16 rows of eight 16-bit values from shared memory, as a B operand: value g of rows 2t and
// 2t + 1 is word 0, and word 1 is eight rows on.
OG_DEVICE Words2 load_transposed(const Words4 *rows)
{
    Words2 b;
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                 : "=r"(b.word[0]), "=r"(b.word[1])
                 : "r"(static_cast<u32>(__cvta_generic_to_shared(rows + thread_index() % 16)))
                 : "memory");
    return b;
}

// Gives each lane its own word from each of kRows rows of 32 words in shared memory.
template <unsigned kRows>
OG_DEVICE void load_rows(u32 *words, const u32 *rows)
{
    const unsigned lane = thread_index() % kWarp;
    const auto address = static_cast<u32>(__cvta_generic_to_shared(rows + 4 * lane));
    if constexpr (kRows >= 4) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                     : "r"(address)
                     : "memory");
        load_rows<kRows - 4>(words + 4, rows + 4 * kWarp);
    } else if constexpr (kRows >= 2) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                     : "=r"(words[0]), "=r"(words[1])
                     : "r"(address)
                     : "memory");
        load_rows<kRows - 2>(words + 2, rows + 2 * kWarp);
    } else if constexpr (kRows == 1) {
        words[0] = rows[lane];
    }
}

// The rest needs sm_90a.

// Dynamic shared memory follows the KiB that the system reserves. As a constant this makes every
// matrix descriptor an immediate; otherwise each would take two registers.
constexpr unsigned kSharedStart = 1024;

// Makes this thread's stores to shared memory visible to warpgroup_mma, after the next barrier.
OG_DEVICE void publish_to_tensor_cores()
{
    if (__cvta_generic_to_shared(shared_memory()) % (1U << 18) != kSharedStart)
        __trap();
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

OG_DEVICE void warpgroup_begin()
{
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

OG_DEVICE void warpgroup_commit()
{
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Returns once all but the last kPending commits are done.
template <unsigned kPending>
OG_DEVICE void warpgroup_wait()
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving a register's use across the calls above.
OG_DEVICE void pin(u32 &word)
{
    asm volatile("" : "+r"(word)::"memory");
}

// clang-format off
#define OG_SUMS_AT(c, i) c(sums[i]), c(sums[(i) + 1]), c(sums[(i) + 2]), c(sums[(i) + 3]), \
                         c(sums[(i) + 4]), c(sums[(i) + 5]), c(sums[(i) + 6]), c(sums[(i) + 7])
#define OG_SUMS_16(c) OG_SUMS_AT(c, 0)
#define OG_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define OG_SUMS_32(c) OG_SUMS_16(c), OG_SUMS_AT(c, 8)
#define OG_NAMES_32 OG_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define OG_SUMS_48(c) OG_SUMS_32(c), OG_SUMS_AT(c, 16)
#define OG_NAMES_48 OG_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define OG_SUMS_64(c) OG_SUMS_48(c), OG_SUMS_AT(c, 24)
#define OG_NAMES_64 OG_NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define OG_SUMS_80(c) OG_SUMS_64(c), OG_SUMS_AT(c, 32)
#define OG_NAMES_80 OG_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define OG_WGMMA_AS(columns, inputs, constraint, accumulate)                                \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k32.s32.u8.u8 {"             \
                 OG_NAMES_##columns "}, " inputs ", " accumulate ";"                        \
                 : OG_SUMS_##columns(constraint)                                            \
                 : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "l"(descriptor))
#define OG_WGMMA(columns, inputs)                                                           \
    if constexpr (kColumns == (columns) && kAccumulate)                                     \
        OG_WGMMA_AS(columns, inputs, "+r", "1");                                            \
    else if constexpr (kColumns == (columns))                                               \
        OG_WGMMA_AS(columns, inputs, "=r", "0")
// clang-format on

// Starts a product for each of four warps, with B at b_base + b_offset in shared memory. Each group
// of 8 columns has four words of `sums`.
template <unsigned kColumns, bool kAccumulate>
OG_DEVICE void warpgroup_mma(u32 *sums, const Words4 &a, unsigned b_base, unsigned b_offset)
{
    static_assert(kColumns % 16 == 0 && kColumns <= 80);
    // Three fields in units of 16 bytes: the start, the next tile in k, and the next 8 columns.
    const u64 descriptor = u64{2 * kTileBytes / 16} << 32 |
                           (b_base / 16 + (kTileBytes / 16 << 16 | (kSharedStart + b_offset) / 16));

    OG_WGMMA(16, "{%8, %9, %10, %11}, %12");
    OG_WGMMA(32, "{%16, %17, %18, %19}, %20");
    OG_WGMMA(48, "{%24, %25, %26, %27}, %28");
    OG_WGMMA(64, "{%32, %33, %34, %35}, %36");
    OG_WGMMA(80, "{%40, %41, %42, %43}, %44");
}

#else

void warp_mma(u32 (&sums)[4], const Words4 &a, const Words2 &b);
void warp_mma_short(u32 (&sums)[4], const Words4 &a, u32 b);
Words2 load_transposed(const Words4 *rows);
void warpgroup_mma(u32 *sums, const Words4 &a, unsigned b_offset, unsigned columns,
                   bool accumulate);

template <unsigned kRows>
void load_rows(u32 *words, const u32 *rows)
{
    for (size_t i = 0; i < kRows; i++)
        words[i] = rows[i * kWarp + thread_index() % kWarp];
}

inline void publish_to_tensor_cores() {}
inline void warpgroup_begin() {}
inline void warpgroup_commit() {}
inline void pin(u32 & /*word*/) {}

template <unsigned kPending>
void warpgroup_wait()
{
}

template <unsigned kColumns, bool kAccumulate>
void warpgroup_mma(u32 *sums, const Words4 &a, unsigned b_base, unsigned b_offset)
{
    warpgroup_mma(sums, a, b_base + b_offset, kColumns, kAccumulate);
}

#endif

} // namespace og::cuda

#endif
