// The memory and the stream of one batch in flight.
#ifndef OG_CUDA_RUNTIME_SLOT_H
#define OG_CUDA_RUNTIME_SLOT_H

#include <atomic>

#include "kernels/backend.h"
#include "kernels/cuda/ptx/device_ops.cuh"
#include "kernels/cuda/runtime/admission.h"
#include "kernels/cuda/runtime/resources.h"

namespace og::cuda {

// Kernels read operands from the pinned memory and write results to it, so a batch is one launch
// and no copy. They write each verdict last, so the verdicts also tell when the batch is done.
struct Slot : og_batch {
    static constexpr size_t kOperandBytes = size_t{1} << 20;
    static constexpr size_t kMostOperations = 8192;
    static constexpr size_t kStashBytes = size_t{6} << 20;

    Slot();

    // Throws if the kernel failed.
    bool is_done(Clock::time_point now);
    void wipe();

    Stream stream;
    PinnedArray<u32> input_words, output_words;
    PinnedArray<const u32 *> key_images;
    PinnedArray<u32> key_serials;
    PinnedArray<u8> verdict_bytes;
    DeviceArray<u32> stash;
    std::vector<const og_device_key *> key_handles;

    // Release-stored by whichever thread gives the slot back.
    std::atomic<bool> in_use{false};
    og_batch_kind kind = OG_BATCH_RSA_PRIVATE;
    unsigned size_class = 0;
    Ticket ticket;
    og_batch_state state = OG_BATCH_DONE;
    size_t count = 0;
    size_t verdicts_seen = 0;
    StreamWatch watch;
};

} // namespace og::cuda

#endif
