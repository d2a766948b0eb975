// One size class of private operations on the current device: its kernels and their tables.
#ifndef OG_CUDA_PRIVATE_RSA_SIZE_CLASS_H
#define OG_CUDA_PRIVATE_RSA_SIZE_CLASS_H

#include <optional>

#include "kernels/cuda/private_rsa/kernels.h"
#include "kernels/cuda/rns/key.h"
#include "kernels/cuda/runtime/resources.h"

namespace og::cuda {

class LoadedKernel {
  public:
    // Throws if the tables break a bound that the arithmetic relies on.
    LoadedKernel(const KernelInfo &info, const RnsBasis &basis);

    const KernelInfo &info() const { return info_; }
    // How many operations one multiprocessor runs at a time.
    unsigned resident_operations() const { return resident_operations_; }
    // Fills in the tables and the frame size. Blocks of an urgent launch go ahead of those already
    // waiting.
    cudaError_t launch(PrivateBatch &batch, bool urgent, cudaStream_t stream) const;

  private:
    KernelInfo info_;
    unsigned resident_operations_ = 0;
    unsigned frame_bytes_ = 0;
    int urgent_priority_ = 0;
    DeviceArray<Channel> channels_;
    DeviceArray<u32> cofactor_words_;
    DeviceArray<Words4> matrices_;
    DeviceArray<KeyedSlot> keyed_slots_;
    DeviceArray<Fragment> keyed_matrix_;
};

// What a class has written for one key.
struct PrivateImage {
    size_t words;                // 0 if the key is unusable
    std::optional<size_t> keyed; // where the keyed kernel starts reading; the others start at 0
};

struct PrivateClass {
    PrivateClass(unsigned size_class, bool hopper);

    // The words are secret. See rns/key.h.
    PrivateImage fill_key(const og_rsa_words &key, u32 *image) const;

    RnsBasis basis;
    LoadedKernel quick, bulk;
    // Not every class or card has these.
    std::optional<LoadedKernel> keyed, one_key_bulk;
    std::optional<RnsBasis> roomy_basis; // where `basis` is too small for the keyed kernel
};

} // namespace og::cuda

#endif
