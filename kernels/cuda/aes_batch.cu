#include "kernels/cuda/aes_kernels.cuh"

const void *og::cuda::aes::batch_entry()
{
    return reinterpret_cast<const void *>(aes_ctr<BatchKernel>);
}
