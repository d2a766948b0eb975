#include "kernels/cuda/private_rsa/entry.cuh"

namespace og::cuda {

KernelInfo portable_bulk_kernel(unsigned size_class)
{
    return describe_kernel<PortableBulkKernel, 0, kPrivateClasses>(size_class);
}

} // namespace og::cuda
