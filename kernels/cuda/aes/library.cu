// libosslgpu_cuda. Keys stay out of kernel arguments, of which the driver keeps unwiped copies.
#include "kernels/osslgpu_cuda.h"

#include "kernels/cuda/aes/kernels.cuh"
#include "kernels/cuda/runtime/resources.h"

using namespace og::cuda;
using aes::StreamKernel;

struct osslgpu_cuda_key {
    static constexpr size_t kWords = 8;

    int device = 0;
    u64 resident_blocks = 0;
    DeviceArray<u32> words;
};

namespace {

u64 load_kernel(int device)
{
    const void *entry = reinterpret_cast<const void *>(aes::aes_ctr<StreamKernel>);
    int multiprocessors = 0;
    int blocks = 0;
    require(cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 StreamKernel::kSharedBytes),
            "loading a kernel");
    require(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device),
            "describing the device");
    require(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, entry, aes::kThreads,
                                                          StreamKernel::kSharedBytes),
            "sizing a kernel");
    require(blocks > 0 ? cudaSuccess : cudaErrorLaunchOutOfResources, "sizing a kernel");
    return static_cast<u64>(blocks) * multiprocessors;
}

// Through pinned memory, because the driver stages other copies in buffers that it does not wipe.
void upload(u32 *words, const unsigned char *bytes)
{
    constexpr size_t kBytes = osslgpu_cuda_key::kWords * sizeof(u32);
    const Stream stream = new_stream();
    const PinnedArray<u8> staging = pinned_array<u8>(kBytes);

    memcpy(staging.get(), bytes, kBytes);
    cudaError_t result =
        cudaMemcpyAsync(words, staging.get(), kBytes, cudaMemcpyHostToDevice, stream.get());
    if (result == cudaSuccess)
        result = cudaStreamSynchronize(stream.get());
    explicit_bzero(staging.get(), kBytes);
    require(result, "uploading a key");
}

bool overlap_partly(const void *destination, const void *source, size_t length)
{
    const uintptr_t distance =
        reinterpret_cast<uintptr_t>(destination) - reinterpret_cast<uintptr_t>(source);
    return source != nullptr && distance != 0 && (distance < length || 0 - distance < length);
}

} // namespace

cudaError_t osslgpu_cuda_key_new(const unsigned char bytes[32], osslgpu_cuda_key **key)
{
    if (key == nullptr)
        return cudaErrorInvalidValue;
    *key = nullptr;
    if (bytes == nullptr)
        return cudaErrorInvalidValue;
    try {
        auto made = std::make_unique<osslgpu_cuda_key>();
        require(cudaGetDevice(&made->device), "finding the device");
        made->resident_blocks = load_kernel(made->device);
        made->words = device_array<u32>(osslgpu_cuda_key::kWords);
        upload(made->words.get(), bytes);
        *key = made.release();
        return cudaSuccess;
    } catch (const DeviceError &error) {
        return error.code();
    } catch (const std::bad_alloc &) {
        return cudaErrorMemoryAllocation;
    }
}

void osslgpu_cuda_key_free(osslgpu_cuda_key *key)
{
    if (key == nullptr)
        return;
    // These fail only in a broken context, whose memory nothing can read any more.
    int callers_device = key->device;
    cudaGetDevice(&callers_device);
    cudaSetDevice(key->device);
    cudaDeviceSynchronize();
    cudaMemset(key->words.get(), 0, osslgpu_cuda_key::kWords * sizeof(u32));
    cudaDeviceSynchronize();
    delete key;
    cudaSetDevice(callers_device);
}

cudaError_t osslgpu_cuda_aes256_ctr(const osslgpu_cuda_key *key, const unsigned char counter[16],
                                    void *destination, const void *source, size_t length,
                                    cudaStream_t stream)
{
    constexpr size_t kLongest = size_t{1} << 48; // keeps the number of blocks in range
    if (key == nullptr || counter == nullptr)
        return cudaErrorInvalidValue;
    if (length == 0)
        return cudaSuccess;
    if (destination == nullptr || length > kLongest || overlap_partly(destination, source, length))
        return cudaErrorInvalidValue;
    int device = -1;
    if (cudaGetDevice(&device) != cudaSuccess || device != key->device)
        return cudaErrorInvalidDevice;

    StreamKernel kernel = {};
    kernel.key = key->words.get();
    kernel.span = {aes::Counter::from_bytes(counter), static_cast<const u8 *>(source),
                   static_cast<u8 *>(destination), length};
    const auto blocks = static_cast<unsigned>(kernel.divide(key->resident_blocks));
    void *argument = &kernel;
    return cudaLaunchKernel(aes::aes_ctr<StreamKernel>, blocks, aes::kThreads, &argument,
                            StreamKernel::kSharedBytes, stream);
}
