// The two AES kernels, and how work is divided between their blocks.
#ifndef OG_CUDA_AES_KERNELS_CUH
#define OG_CUDA_AES_KERNELS_CUH

#include <cstring>

#include "kernels/cuda/aes_cipher.cuh"

namespace og::cuda::aes {

constexpr u64 divide_up(u64 value, u64 divisor)
{
    return value / divisor + (value % divisor != 0 ? 1 : 0);
}

// One stream, whose key is in device memory, in equal shares.
struct StreamKernel {
    static constexpr unsigned kSharedBytes = kTableBytes;
    // Other kernels wait for a block to end, so none runs for more than about half a millisecond.
    static constexpr u64 kLargestShare = u64{1} << 20;

    const u32 *key;
    Span span;
    u64 share;

    // Returns the number of blocks: whole waves of `resident` ones, where there is enough work.
    u64 divide(u64 resident)
    {
        const u64 waves = divide_up(span.length, resident * kLargestShare);
        share = divide_up(span.length, waves * resident * kSweepBytes) * kSweepBytes;
        return divide_up(span.length, share);
    }

    OG_DEVICE void run() const
    {
        fill_tables();
        sync_block();
        Cipher(key).apply(span.part(block_index() * share, share));
    }
};

struct Piece {
    u32 key[8];
    Span span;
};

// Many streams in host memory. Each block takes a run of pieces, and then raises its flag.
struct BatchKernel {
    static constexpr unsigned kSharedBytes = kTableBytes + sizeof(Piece);
    static constexpr unsigned kMostBlocks = 64;

    const Piece *pieces;
    u32 *flags;
    u16 starts[kMostBlocks + 1];

    // Cuts `count` streams into at most count + most_blocks pieces, so that blocks have equal
    // numbers of sweeps. Returns the number of blocks.
    unsigned divide(Piece *cut, const Piece *streams, size_t count, unsigned most_blocks)
    {
        u64 sweeps = 0;
        for (size_t i = 0; i < count; i++)
            sweeps += divide_up(streams[i].span.length, kSweepBytes);
        const u64 share = divide_up(sweeps, most_blocks) * kSweepBytes;

        unsigned blocks = 0;
        u16 used = 0;
        u64 room = 0;
        for (size_t i = 0; i < count; i++) {
            for (u64 offset = 0; offset < streams[i].span.length;) {
                if (room == 0) {
                    starts[blocks++] = used;
                    room = share;
                }
                Piece &piece = cut[used++];
                memcpy(piece.key, streams[i].key, sizeof(piece.key));
                piece.span = streams[i].span.part(offset, room);
                offset += piece.span.length;
                room -= divide_up(piece.span.length, kSweepBytes) * kSweepBytes;
            }
        }
        starts[blocks] = used;
        pieces = cut;
        return blocks;
    }

    OG_DEVICE void run() const
    {
        // A piece crosses the bus once, into shared memory, while the previous one is worked on.
        u8 *staged = shared_memory() + kTableBytes;
        const unsigned end = starts[block_index() + 1];
        unsigned index = starts[block_index()];
        u32 word = fetch(index, end);

        fill_tables();
        for (;;) {
            if (thread_index() < kPieceWords)
                memcpy(staged + sizeof(word) * thread_index(), &word, sizeof(word));
            if (index == end)
                break;
            sync_block();
            word = fetch(++index, end);
            const auto *piece = reinterpret_cast<const Piece *>(staged);
            const Span span = piece->span;
            Cipher(piece->key).apply(span);
            sync_block();
        }
        if (thread_index() == 0) {
            fence_host();
            *static_cast<volatile u32 *>(&flags[block_index()]) = 1;
        }
    }

  private:
    static constexpr unsigned kPieceWords = sizeof(Piece) / sizeof(u32);
    static_assert(kPieceWords <= kWarp);

    // Zero past the end, which wipes the last key from shared memory.
    OG_DEVICE u32 fetch(unsigned index, unsigned end) const
    {
        const bool wanted = index < end && thread_index() < kPieceWords;
        return wanted ? reinterpret_cast<const u32 *>(&pieces[index])[thread_index()] : 0;
    }
};

static_assert(StreamKernel::kSharedBytes <= kPortableSharedBytes &&
              BatchKernel::kSharedBytes <= kPortableSharedBytes);

#ifdef __CUDACC__
// Registers are not capped: a spill would leave round keys in device memory.
template <class Kernel>
__global__ void __launch_bounds__(kThreads) aes_ctr(const __grid_constant__ Kernel kernel)
{
    kernel.run();
}
#endif

// The entry point of BatchKernel, for host code that nvcc does not compile.
const void *batch_entry();

} // namespace og::cuda::aes

#endif
