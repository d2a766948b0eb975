// What the calls of kernels/aes_backend.h do on a CUDA device. They may throw.
#ifndef OG_CUDA_AES_SLOT_H
#define OG_CUDA_AES_SLOT_H

#include <array>
#include <atomic>

#include "kernels/aes_backend.h"
#include "kernels/cuda/aes/batch_kernel.cuh"
#include "kernels/cuda/runtime/resources.h"

namespace og::cuda {

// Host memory, pinned for as long as this lives. Kernels read and write it across the bus.
class AesMemory : public og_aes_memory {
  public:
    AesMemory(void *start, size_t length);

    u8 *on_device(size_t offset) const { return device_address_ + offset; }

    std::vector<std::unique_ptr<u8, Releaser<cudaHostUnregister>>> chunks;

  private:
    u8 *device_address_ = nullptr;
};

class AesSlot : public og_aes_batch {
  public:
    // With the number of slots, these bound what AES takes from RSA: the multiprocessors that it
    // occupies, and the time for which it keeps them.
    static constexpr size_t kMostJobs = 256;
    static constexpr size_t kMostBytes = size_t{4} << 20;
    static constexpr unsigned kMostShares = 24;

    AesSlot();

    void launch(size_t count);
    void poll();
    void wipe();

    // Release-stored by whichever thread gives the slot back.
    std::atomic<bool> in_use{false};
    og_batch_state state = OG_BATCH_DONE;

  private:
    static constexpr size_t kMostPieces = kMostJobs + kMostShares;

    void start_kernel();

    Stream stream_;
    StreamWatch watch_;
    int urgent_priority_ = 0;
    std::array<og_aes_job, kMostJobs> jobs_ = {};
    std::array<aes::Piece, kMostJobs> streams_ = {};
    PinnedArray<aes::Piece> pieces_;
    PinnedArray<aes::ShareReports> reports_;
    DeviceArray<u32> seats_;
    aes::BatchKernel kernel_;
    size_t count_ = 0;
};

} // namespace og::cuda

#endif
