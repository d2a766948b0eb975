#include "kernels/cuda/private_rsa/entry.cuh"

namespace og::cuda {

KernelInfo portable_bulk_kernel(unsigned size_class)
{
    KernelInfo info = describe_kernel<PortableBulkKernel, 0, kPrivateClasses>(size_class, "quad");
    if (info.engine == EngineKind::split)
        info.name = "split";
    return info;
}

} // namespace og::cuda
