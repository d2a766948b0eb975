// The test build of the CUDA kernels. The linker takes it in place of the library's two objects.
#include "tests/tampering/cuda_sites.cuh"

#include "kernels/cuda/aes/batch.cu"
#include "kernels/cuda/public_rsa/launch.cu"
