// Turns a family of PrivateKernel types into entry points.
#ifndef OG_CUDA_PRIVATE_RSA_ENTRY_CUH
#define OG_CUDA_PRIVATE_RSA_ENTRY_CUH

#include "kernels/cuda/private_rsa/kernels.h"
#include "kernels/cuda/private_rsa/shapes.cuh"

namespace og::cuda {

template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads, Kernel::kResidentBlocks)
    rsa_private(const __grid_constant__ PrivateBatch batch)
{
    Kernel::run(batch);
    wipe_stack_frame(batch.frame_bytes);
}

template <class Kernel>
KernelInfo describe_kernel(const char *name)
{
    return {reinterpret_cast<const void *>(rsa_private<Kernel>),
            Kernel::kSizeClass,
            Kernel::kEngine,
            Kernel::kOperations,
            Kernel::kThreads,
            Kernel::kSharedBytes,
            Kernel::kStashBytes,
            Kernel::kTeamOperations,
            Kernel::kBlocksPerOperation,
            nullptr,
            false,
            name};
}

// The family has the classes from kFirst up to kEnd.
template <template <unsigned> class Family, unsigned kFirst, unsigned kEnd>
KernelInfo describe_kernel(unsigned size_class, const char *name)
{
    if constexpr (kFirst == kEnd)
        return {};
    else
        return size_class == kFirst ? describe_kernel<Family<kFirst>>(name)
                                    : describe_kernel<Family, kFirst + 1, kEnd>(size_class, name);
}

} // namespace og::cuda

#endif
