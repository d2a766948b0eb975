#include "kernels/cuda/private_rsa/entry.cuh"

namespace og::cuda {

KernelInfo keyed_kernel(unsigned size_class)
{
    KernelInfo info =
        describe_kernel<KeyedKernel, kFirstKeyedClass, kKeyedClassesEnd>(size_class, "keyed");
    if (info.entry != nullptr)
        info.keyed_shape = &kKeyedShapes[size_class - kFirstKeyedClass];
    return info;
}

} // namespace og::cuda
