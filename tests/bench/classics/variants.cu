// Times the variants of one experiment on the GPU, and prints a JSON object for each, a line each.
#include <cstdio>

#include "kernels/cuda/runtime/resources.h"
#include "kernels/osslgpu_cuda.h"
#include "tests/bench/classics/cipher.cuh"
#include "tests/bench/classics/decryption.cuh"
#include "tests/bench/classics/encryptions.cuh"

namespace og::classics {
namespace {

constexpr unsigned kMessages = 1 << 20;
constexpr unsigned kCipherBytes = 64 << 20;

template <class Kernel>
__global__ void entry(const __grid_constant__ Kernel kernel)
{
    kernel();
}

class Gpu {
  public:
    template <class T>
    DeviceArray<T> array(size_t count)
    {
        return device_array<T>(count);
    }

    template <class T>
    DeviceArray<T> upload(const std::vector<T> &values)
    {
        return device_copy(values);
    }

    template <class T>
    std::vector<T> download(const DeviceArray<T> &from, size_t count)
    {
        std::vector<T> values(count);
        require(cudaMemcpy(values.data(), from.get(), count * sizeof(T), cudaMemcpyDeviceToHost),
                "fetching results");
        return values;
    }

    template <class T>
    void clear(const DeviceArray<T> &values, size_t count)
    {
        require(cudaMemset(values.get(), 0, count * sizeof(T)), "clearing results");
    }

    template <class Kernel>
    double run(const Kernel &kernel, Grid grid)
    {
        // Asking loads the kernel, which keeps that out of the time.
        cudaFuncAttributes attributes;
        require(cudaFuncGetAttributes(&attributes, entry<Kernel>), "loading a kernel");
        return time([&] {
            entry<<<grid.blocks, grid.threads, grid.shared_bytes>>>(kernel);
            return cudaGetLastError();
        });
    }

    template <class Launch>
    double time(Launch launch)
    {
        float milliseconds = 0;
        require(cudaEventRecord(start_.get()), "starting the clock");
        require(launch(), "launching a kernel");
        require(cudaEventRecord(stop_.get()), "stopping the clock");
        require(cudaEventSynchronize(stop_.get()), "running a kernel");
        require(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()),
                "reading the clock");
        return milliseconds / 1e3;
    }

  private:
    using Event = std::unique_ptr<CUevent_st, Releaser<cudaEventDestroy>>;

    static Event new_event()
    {
        cudaEvent_t event = nullptr;
        require(cudaEventCreate(&event), "opening the GPU");
        return Event(event);
    }

    Event start_ = new_event(), stop_ = new_event();
};

Trials cipher(Gpu &gpu)
{
    std::vector<Grid> grids;
    for (const unsigned blocks : {16, 128, 1024})
        for (const unsigned threads : {64, 256, 1024})
            grids.push_back({blocks, threads});
    CipherExperiment experiment(gpu, kCipherBytes);
    Trials trials = experiment.variants(grids);

    const og_aes_job &job = experiment.job();
    osslgpu_cuda_key *key = nullptr;
    require(osslgpu_cuda_key_new(job.key, &key), "loading the key");
    const std::unique_ptr<osslgpu_cuda_key, Releaser<osslgpu_cuda_key_free>> owner(key);
    trials.push_back(experiment.time("ossl-gpu", {}, [&](u8 *destination, const u8 *source) {
        return gpu.time([&] {
            return osslgpu_cuda_aes256_ctr(key, job.counter, destination, source, job.length, {});
        });
    }));
    return trials;
}

// `size` is the key's bits, or the cipher's bytes.
bool print(unsigned size, const Trials &trials)
{
    bool correct = true;
    for (const Trial &trial : trials) {
        printf("{\"size\":%u,\"variant\":\"%s\",\"blocks\":%u,\"threads\":%u,\"seconds\":%.9f}\n",
               size, trial.variant.c_str(), trial.grid.blocks, trial.grid.threads, trial.seconds);
        if (!trial.correct)
            fprintf(stderr, "classics_variants: wrong results from \"%s\" on %u x %u threads\n",
                    trial.variant.c_str(), trial.grid.blocks, trial.grid.threads);
        correct &= trial.correct;
    }
    return correct;
}

bool run_experiment(const std::string &name)
{
    if (name != "encryptions" && name != "decryption" && name != "cipher")
        throw std::runtime_error("name one of encryptions, decryption and cipher");
    Gpu gpu;
    if (name == "decryption")
        return print(2048, decryption<2048>(gpu));
    if (name == "cipher")
        return print(kCipherBytes, cipher(gpu));
    return print(1024, encryptions<1024>(gpu, kMessages)) &&
           print(2048, encryptions<2048>(gpu, kMessages));
}

} // namespace
} // namespace og::classics

int main(int count, char **arguments)
{
    try {
        return og::classics::run_experiment(count == 2 ? arguments[1] : "") ? 0 : 1;
    } catch (const std::exception &error) {
        fprintf(stderr, "classics_variants: %s\n", error.what());
        return 1;
    }
}
