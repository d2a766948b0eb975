#include "kernels/cuda/runtime/key_store.h"

namespace og::cuda {
namespace {

constexpr unsigned kThreads = 256;

__global__ void copy_key(Words4 *to, const Words4 *from, unsigned count)
{
    for (unsigned i = thread_index(); i < count; i += kThreads)
        to[i] = from[i];
}

} // namespace

cudaError_t launch_key_copy(u8 *to, const u8 *from, size_t bytes, cudaStream_t stream)
{
    auto count = static_cast<unsigned>(bytes / sizeof(Words4));
    void *arguments[] = {&to, &from, &count};
    return cudaLaunchKernel(reinterpret_cast<const void *>(copy_key), dim3(1), dim3(kThreads),
                            arguments, 0, stream);
}

} // namespace og::cuda
