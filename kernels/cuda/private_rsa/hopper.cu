#include "kernels/cuda/private_rsa/entry.cuh"

namespace og::cuda {

KernelInfo hopper_bulk_kernel(unsigned size_class)
{
    return describe_kernel<HopperBulkKernel, 0, kWarpgroupClasses>(size_class, "warpgroup");
}

KernelInfo one_key_bulk_kernel(unsigned size_class)
{
    if (size_class != OneKeyBulkKernel::kSizeClass)
        return {};
    KernelInfo info = describe_kernel<OneKeyBulkKernel>("one-key");
    info.needs_one_key = true;
    return info;
}

} // namespace og::cuda
