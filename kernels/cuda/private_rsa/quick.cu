#include "kernels/cuda/private_rsa/entry.cuh"

namespace og::cuda {

KernelInfo quick_kernel(unsigned size_class)
{
    return describe_kernel<QuickKernel, 0, kPrivateClasses>(size_class, "small-batch");
}

} // namespace og::cuda
