#include "kernels/cuda/aes/batch_kernel.cuh"

const void *og::cuda::aes::batch_entry()
{
    return reinterpret_cast<const void *>(aes_ctr<BatchKernel>);
}
