// Runs device code on the host: each CUDA thread is a fibre, which yields at barriers and at
// warp-wide operations. This defines what kernels/cuda/ptx/device_ops.cuh declares.
#ifndef OG_TESTS_CUDA_SIMT_H
#define OG_TESTS_CUDA_SIMT_H

#include <functional>

#include "kernels/cuda/ptx/device_ops.cuh"

namespace og::simt {

// Blocks run one after another. Shared memory starts out as garbage. Returns whether every block
// left it all zeros.
bool launch(unsigned blocks, unsigned threads, size_t shared_bytes,
            const std::function<void()> &kernel);

// How many atomic operations all launches on this thread have made.
size_t atomics_made();

// The same for tensor-core products, and for those among them that came to nothing but zeros.
struct ProductCounts {
    size_t all, blank;
};
ProductCounts products_made();

// Called by all lanes of a warp; `operation` runs once and sees each lane's `operands`.
void across_warp(void *operands, void (*operation)(void *const lanes[cuda::kWarp]));

} // namespace og::simt

#endif
