// Decides whether the device has room for another batch, how large it may be, and which kernel
// runs it. It belongs to the launching thread.
#ifndef OG_CUDA_RUNTIME_ADMISSION_H
#define OG_CUDA_RUNTIME_ADMISSION_H

#include <chrono>
#include <cstddef>

namespace og::cuda {

using Clock = std::chrono::steady_clock;

// One kernel on one size class.
struct KernelQueue {
    size_t block_operations = 1;
    size_t resident_operations = 1; // on one multiprocessor
    size_t most_operations = 0;     // in one batch
    bool is_slow = false;           // its blocks run for tens of milliseconds

    size_t batches = 0;    // running
    size_t operations = 0; // in those batches
    Clock::time_point last_launch;
    Clock::duration usual_time{0};
};

// The ways to run one size class of private operations, from the soonest answer to the highest
// rate.
struct PrivateQueues {
    // Two multiprocessors to an operation. It takes no operations where a class lacks it.
    KernelQueue keyed;
    KernelQueue quick;
    KernelQueue spread; // the bulk kernel with one team to a block, and so on more multiprocessors
    KernelQueue bulk;
    // Up to this many operations per multiprocessor, running or waiting, the quick kernel finishes
    // them all before the bulk kernel would.
    size_t quick_depth = 0;
};

struct Ticket {
    KernelQueue *queue = nullptr;
    size_t operations = 0;
    Clock::time_point launched;
};

class Admission {
  public:
    // Batches in flight on one queue: fewer than there are slots, so that others always get one.
    static constexpr size_t kQueueBatches = 24;

    explicit Admission(unsigned multiprocessors) : multiprocessors_(multiprocessors) {}

    KernelQueue &choose(PrivateQueues &queues, size_t waiting) const;
    // The most operations that may start now; 0 for none.
    size_t room(const KernelQueue &queue, size_t waiting, Clock::time_point now) const;

    Ticket start(KernelQueue &queue, size_t operations, Clock::time_point now);
    void finish(const Ticket &ticket, Clock::time_point now);

  private:
    // Loads are in these parts of a multiprocessor.
    static constexpr size_t kParts = 1024;

    static size_t load_of(const KernelQueue &queue, size_t operations);

    size_t multiprocessors_;
    size_t slow_load_ = 0;
};

} // namespace og::cuda

#endif
