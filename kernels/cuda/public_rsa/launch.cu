#include "kernels/cuda/public_rsa/launch.h"

#include <iterator>

#include "kernels/cuda/public_rsa/operation.cuh"

namespace og::cuda {
namespace {

static_assert(std::size(kPublicShapes) == kPublicClasses);
static_assert(kPublicShapes[kPublicClasses - 1].words() == OG_KEY_WORDS);

template <class Kernel>
__global__ void __launch_bounds__(kPublicBlockThreads) rsa_public(const PublicBatch batch)
{
    Kernel::run(batch.keys, batch.key_serials, batch.input, batch.output, batch.verdicts,
                batch.count);
}

struct Launcher {
    void (*kernel)(PublicBatch);
    unsigned (*blocks)(unsigned count);
    size_t shared_bytes;
};

template <unsigned kClass>
Launcher launcher()
{
    using Kernel = PublicKernelOf<kClass>;
    static_assert(Kernel::kSharedBytes <= kPlainSharedBytes);
    return {rsa_public<Kernel>, Kernel::blocks, Kernel::kSharedBytes};
}

const Launcher kLaunchers[kPublicClasses] = {launcher<0>(), launcher<1>(), launcher<2>(),
                                             launcher<3>(), launcher<4>(), launcher<5>()};

} // namespace

unsigned public_class(size_t modulus_words)
{
    unsigned size_class = 0;
    while (kPublicShapes[size_class].words() < modulus_words)
        size_class++;
    return size_class;
}

size_t public_stride(unsigned size_class)
{
    return kPublicShapes[size_class].words() * sizeof(u32);
}

size_t public_key_bytes(unsigned size_class)
{
    return public_image_bytes(kPublicShapes[size_class].words());
}

void public_key_fill(unsigned size_class, const og_rsa_words &key, void *image)
{
    fill_public_image(kPublicShapes[size_class].words(), key, image);
}

cudaError_t public_prepare()
{
    for (const Launcher &each : kLaunchers) {
        cudaFuncAttributes attributes;
        const cudaError_t status = cudaFuncGetAttributes(&attributes, each.kernel);
        if (status != cudaSuccess)
            return status;
    }
    return cudaSuccess;
}

cudaError_t public_launch(unsigned size_class, const PublicBatch &batch, cudaStream_t stream)
{
    const Launcher &chosen = kLaunchers[size_class];
    PublicBatch argument = batch;
    void *arguments[] = {&argument};
    return cudaLaunchKernel(chosen.kernel, chosen.blocks(batch.count), kPublicBlockThreads,
                            arguments, chosen.shared_bytes, stream);
}

} // namespace og::cuda
