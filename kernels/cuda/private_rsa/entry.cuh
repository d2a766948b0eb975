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

template <template <unsigned> class Family, unsigned kClasses>
KernelInfo describe_kernel(unsigned size_class)
{
    if constexpr (kClasses == 0) {
        return {};
    } else {
        using Kernel = Family<kClasses - 1>;
        if (size_class != kClasses - 1)
            return describe_kernel<Family, kClasses - 1>(size_class);
        return {reinterpret_cast<const void *>(rsa_private<Kernel>),
                Kernel::kEngine,
                Kernel::kOperations,
                Kernel::kThreads,
                Kernel::kSharedBytes,
                Kernel::kStashBytes,
                Kernel::kTeamOperations};
    }
}

} // namespace og::cuda

#endif
