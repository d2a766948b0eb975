// The empty kernel of og_ping_calls.
#ifndef OG_CUDA_RUNTIME_PING_H
#define OG_CUDA_RUNTIME_PING_H

#include "kernels/cuda/runtime/resources.h"

namespace og::cuda {

class Ping {
  public:
    // Sends the first one and waits for it, since that one loads the kernel.
    Ping();

    // The device is current on this thread.
    void send();
    bool has_returned() const { return *static_cast<volatile unsigned *>(echo_.get()) == sent_; }

  private:
    PinnedArray<unsigned> echo_ = pinned_array<unsigned>(1);
    Stream stream_ = new_stream();
    unsigned sent_ = 0;
};

} // namespace og::cuda

#endif
