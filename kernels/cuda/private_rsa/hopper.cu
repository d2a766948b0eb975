#include "kernels/cuda/private_rsa/entry.cuh"

namespace og::cuda {

KernelInfo hopper_bulk_kernel(unsigned size_class)
{
    return describe_kernel<HopperBulkKernel, kWarpgroupClasses>(size_class);
}

} // namespace og::cuda
