#include "kernels/cuda/runtime/ping.h"

namespace og::cuda {
namespace {

__global__ void echo(volatile unsigned *to, unsigned number)
{
    *to = number;
}

} // namespace

Ping::Ping()
{
    send();
    require(cudaStreamSynchronize(stream_.get()), "running an empty kernel");
}

void Ping::send()
{
    unsigned *to = echo_.get();
    void *arguments[] = {&to, &++sent_};

    cudaLaunchKernel(reinterpret_cast<const void *>(echo), dim3(1), dim3(1), arguments, 0,
                     stream_.get());
}

} // namespace og::cuda
