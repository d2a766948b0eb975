// Owners for what the CUDA runtime hands out, and its errors as exceptions.
#ifndef OG_CUDA_RESOURCES_H
#define OG_CUDA_RESOURCES_H

#include <cstring>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include <cuda_runtime_api.h>

namespace og::cuda {

class DeviceError : public std::runtime_error {
  public:
    DeviceError(cudaError_t code, const char *doing)
        : std::runtime_error(std::string(doing) + ": " + cudaGetErrorString(code)), code_(code)
    {
    }
    cudaError_t code() const { return code_; }

  private:
    cudaError_t code_;
};

inline void require(cudaError_t code, const char *doing)
{
    if (code != cudaSuccess)
        throw DeviceError(code, doing);
}

template <auto kRelease>
struct Releaser {
    template <class Handle>
    void operator()(Handle *handle) const
    {
        kRelease(handle);
    }
};

template <class T>
using DeviceArray = std::unique_ptr<T[], Releaser<cudaFree>>;
template <class T>
using PinnedArray = std::unique_ptr<T[], Releaser<cudaFreeHost>>;
using Stream = std::unique_ptr<CUstream_st, Releaser<cudaStreamDestroy>>;

template <class T>
DeviceArray<T> device_array(size_t count)
{
    void *memory = nullptr;
    require(cudaMalloc(&memory, count * sizeof(T)), "allocating device memory");
    return DeviceArray<T>(static_cast<T *>(memory));
}

// The copy may still be under way until the device is next synchronised.
template <class T>
DeviceArray<T> device_copy(const std::vector<T> &values)
{
    DeviceArray<T> copy = device_array<T>(values.size());
    require(
        cudaMemcpy(copy.get(), values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice),
        "copying a table");
    return copy;
}

// Zeroed host memory that kernels reach at the same address.
template <class T>
PinnedArray<T> pinned_array(size_t count)
{
    void *memory = nullptr;
    require(cudaHostAlloc(&memory, count * sizeof(T), cudaHostAllocMapped), "pinning host memory");
    memset(memory, 0, count * sizeof(T));
    return PinnedArray<T>(static_cast<T *>(memory));
}

inline Stream new_stream()
{
    cudaStream_t stream = nullptr;
    require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
    return Stream(stream);
}

} // namespace og::cuda

#endif
