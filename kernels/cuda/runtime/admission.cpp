#include "kernels/cuda/runtime/admission.h"

#include <algorithm>

namespace og::cuda {
namespace {

// A queue may hold this many devices' worth of blocks: enough never to leave the device idle.
constexpr size_t kQueuedWaves = 3;
// The first few batches of a queue start without any spacing.
constexpr size_t kUnpacedBatches = 6;
constexpr std::chrono::microseconds kLongestSpacing{500};

} // namespace

size_t Admission::load_of(const KernelQueue &queue, size_t operations)
{
    const size_t blocks = (operations + queue.block_operations - 1) / queue.block_operations;
    return blocks * queue.block_operations * kParts / queue.resident_operations;
}

KernelQueue &Admission::choose(PrivateQueues &queues, size_t waiting) const
{
    const size_t depth = queues.keyed.operations + queues.quick.operations +
                         queues.spread.operations + queues.bulk.operations + waiting;
    if (queues.keyed.most_operations != 0 && 2 * depth <= multiprocessors_)
        return queues.keyed;
    if (depth <= queues.quick_depth * multiprocessors_)
        return queues.quick;
    // A team alone takes two thirds of the time that it does in a full block.
    return 2 * depth <= 3 * queues.spread.resident_operations * multiprocessors_ ? queues.spread
                                                                                 : queues.bulk;
}

size_t Admission::room(const KernelQueue &queue, size_t waiting, Clock::time_point now) const
{
    if (queue.batches >= kQueueBatches)
        return 0;

    // Slow blocks never queue and leave a sixteenth of the device free, because a block cannot be
    // interrupted and short work would otherwise wait for it.
    size_t room = 0;
    if (queue.is_slow) {
        const size_t limit = (multiprocessors_ - multiprocessors_ / 16) * kParts;
        room = (limit - std::min(limit, slow_load_)) * queue.resident_operations / kParts;
    } else {
        const size_t limit = std::max(kQueuedWaves * multiprocessors_ * queue.resident_operations,
                                      4 * queue.most_operations);
        room = limit - std::min(limit, queue.operations);
    }
    room = std::min(room, queue.most_operations);
    room -= room % queue.block_operations;

    // Left alone, a burst spends every batch within microseconds, and later arrivals wait a whole
    // kernel's time for one. Spacing launches over that time bounds the wait to a small part of it.
    const Clock::duration spacing =
        std::min<Clock::duration>(queue.usual_time / kQueueBatches, kLongestSpacing);
    const bool too_soon = queue.batches >= kUnpacedBatches && now - queue.last_launch < spacing;
    return too_soon && waiting < queue.most_operations ? 0 : room;
}

Ticket Admission::start(KernelQueue &queue, size_t operations, Clock::time_point now)
{
    queue.batches++;
    queue.operations += operations;
    queue.last_launch = now;
    if (queue.is_slow)
        slow_load_ += load_of(queue, operations);
    return {&queue, operations, now};
}

void Admission::finish(const Ticket &ticket, Clock::time_point now)
{
    KernelQueue &queue = *ticket.queue;
    queue.batches--;
    queue.operations -= ticket.operations;
    queue.usual_time += (now - ticket.launched - queue.usual_time) / 8;
    if (queue.is_slow)
        slow_load_ -= load_of(queue, ticket.operations);
}

} // namespace og::cuda
