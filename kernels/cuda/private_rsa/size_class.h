// One size class of private operations on the current device: its kernels and their tables.
#ifndef OG_CUDA_PRIVATE_RSA_SIZE_CLASS_H
#define OG_CUDA_PRIVATE_RSA_SIZE_CLASS_H

#include "kernels/cuda/private_rsa/kernels.h"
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
};

struct PrivateClass {
    PrivateClass(unsigned size_class, bool hopper);

    RnsBasis basis;
    LoadedKernel quick, bulk;
};

} // namespace og::cuda

#endif
