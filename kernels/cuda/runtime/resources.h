// Owners for what the CUDA runtime hands out, and its errors as exceptions.
#ifndef OG_CUDA_RUNTIME_RESOURCES_H
#define OG_CUDA_RUNTIME_RESOURCES_H

#include <chrono>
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

// Notices a kernel that failed, and so will never write its answers to host memory.
class StreamWatch {
  public:
    using Time = std::chrono::steady_clock::time_point;

    void restart(Time now) { last_asked_ = now; }

    // Returns what `all_answered` does, or throws if the stream has stopped short of that.
    template <class Check>
    bool is_done(cudaStream_t stream, Time now, Check all_answered)
    {
        cudaError_t kernel = cudaErrorNotReady;
        if (now - last_asked_ > kAskInterval) {
            last_asked_ = now;
            kernel = cudaStreamQuery(stream);
        }
        const bool done = all_answered();
        if (kernel != cudaErrorNotReady) {
            require(kernel, "running a batch");
            require(done ? cudaSuccess : cudaErrorLaunchFailure, "collecting a batch");
        }
        return done;
    }

  private:
    // Asking the driver is too slow to do at every poll.
    static constexpr std::chrono::milliseconds kAskInterval{20};

    Time last_asked_;
};

} // namespace og::cuda

#endif
