// Unpinning host memory waits for every running kernel, and the driver holds up all launches
// meanwhile. So it is done when no slow kernel runs, and slow batches pause to let that happen.
// Only speed depends on this: every wait is bounded, and a lost race costs one such hold-up.
#ifndef OG_CUDA_RUNTIME_UNPIN_GATE_H
#define OG_CUDA_RUNTIME_UNPIN_GATE_H

#include <atomic>
#include <chrono>
#include <thread>

namespace og::cuda {

class UnpinGate {
  public:
    // These three belong to the launching thread. It is refused only while slow batches run.
    bool admits_slow_batch() const
    {
        if (unpinning_ != 0 && slow_batches_ != 0)
            return false;
        await_zero(unpinning_, kLongestPause);
        return true;
    }
    void slow_batch_started() { slow_batches_++; }
    void slow_batch_finished() { slow_batches_--; }

    // Empties a list of owners of pinned memory, on any other thread.
    template <class Chunks>
    void unpin(Chunks &chunks)
    {
        unpinning_++;
        for (; !chunks.empty(); chunks.pop_back())
            await_zero(slow_batches_, kLongestDrain);
        unpinning_--;
    }

  private:
    static constexpr std::chrono::microseconds kLongestPause{500};
    static constexpr std::chrono::microseconds kLongestDrain{200000};

    static void await_zero(const std::atomic<unsigned> &count, std::chrono::microseconds limit)
    {
        const auto deadline = std::chrono::steady_clock::now() + limit;
        while (count != 0 && std::chrono::steady_clock::now() < deadline)
            std::this_thread::sleep_for(std::chrono::microseconds{20});
    }

    std::atomic<unsigned> unpinning_{0};
    std::atomic<unsigned> slow_batches_{0};
};

} // namespace og::cuda

#endif
