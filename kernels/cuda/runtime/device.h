// An open CUDA device: what the calls of kernels/backend.h do there. They may throw.
#ifndef OG_CUDA_RUNTIME_DEVICE_H
#define OG_CUDA_RUNTIME_DEVICE_H

#include <array>

#include "kernels/cuda/aes/slot.h"
#include "kernels/cuda/private_rsa/size_class.h"
#include "kernels/cuda/public_rsa/launch.h"
#include "kernels/cuda/runtime/key_store.h"
#include "kernels/cuda/runtime/ping.h"
#include "kernels/cuda/runtime/slot.h"
#include "kernels/cuda/runtime/unpin_gate.h"

namespace og::cuda {

class Device : public og_backend {
  public:
    // The device is already current on this thread.
    Device(int ordinal, const cudaDeviceProp &properties, bool hopper);
    ~Device();
    Device(const Device &) = delete;
    Device &operator=(const Device &) = delete;

    og_key_outcome load_key(const og_key_numbers &numbers, og_device_key **key);
    void unload_key(og_device_key *key);

    Slot *acquire(og_batch_kind kind, unsigned size_class, size_t waiting);
    void launch(Slot &slot, size_t count);
    void poll(Slot &slot);
    void fail(Slot &slot, const char *reason);

    void detach(AesMemory &memory);
    AesSlot *acquire_aes();
    void fail(AesSlot &slot, const char *reason);

    void make_current() const;
    Ping &pinger() { return ping_; }

  private:
    // The driver has 32 hardware queues, and the key store takes one.
    static constexpr size_t kAesSlots = 3;
    static constexpr size_t kSlots = 31 - kAesSlots;

    void finish(Slot &slot, og_batch_state state, Clock::time_point now);
    cudaError_t launch_private(Slot &slot);
    static cudaError_t launch_public(Slot &slot);

    int ordinal_;
    KeyStore key_store_;
    std::vector<PrivateClass> classes_;
    std::array<Slot, kSlots> slots_;
    std::array<AesSlot, kAesSlots> aes_slots_;
    Ping ping_; // shares a hardware queue, which is idle whenever it is used
    Admission admission_;
    UnpinGate unpin_gate_;
    std::array<PrivateQueues, kPrivateClasses> private_queues_;
    std::array<KernelQueue, kPublicClasses> public_queues_;
    PrivateBatch arguments_ = {}; // keeps the blinding seed and the last nonce
};

} // namespace og::cuda

#endif
