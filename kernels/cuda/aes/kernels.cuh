// The AES kernels' entry point, and libosslgpu_cuda's kernel, whose results are not checked.
#ifndef OG_CUDA_AES_KERNELS_CUH
#define OG_CUDA_AES_KERNELS_CUH

#include "kernels/cuda/aes/cipher.cuh"

namespace og::cuda::aes {

constexpr u64 divide_up(u64 value, u64 divisor)
{
    return value / divisor + (value % divisor != 0 ? 1 : 0);
}

// One stream, whose key is in device memory, in equal shares.
struct StreamKernel {
    static constexpr unsigned kSharedBytes = kTableBytes;
    static_assert(kSharedBytes <= kPortableSharedBytes);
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

#ifdef __CUDACC__
// Registers are not capped: a spill would leave round keys in device memory.
template <class Kernel>
__global__ void __launch_bounds__(kThreads) aes_ctr(const __grid_constant__ Kernel kernel)
{
    kernel.run();
}
#endif

} // namespace og::cuda::aes

#endif
