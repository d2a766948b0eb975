#include "kernels/cuda/admission.h"

#include <algorithm>

namespace og::cuda {
namespace {

// A lane may queue this many devices' worth of blocks: enough never to leave the device idle.
constexpr size_t kQueuedWaves = 3;
// The first few batches of a lane start without any spacing.
constexpr size_t kUnpacedBatches = 6;
constexpr std::chrono::microseconds kLongestSpacing{500};

} // namespace

size_t Admission::load_of(const Lane &lane, size_t operations)
{
    const size_t blocks = (operations + lane.block_operations - 1) / lane.block_operations;
    return blocks * lane.block_operations * kParts / lane.resident_operations;
}

Lane &Admission::choose(PrivateLanes &lanes, size_t waiting) const
{
    const size_t depth =
        lanes.quick.operations + lanes.spread.operations + lanes.bulk.operations + waiting;
    if (depth <= lanes.quick_depth * multiprocessors_)
        return lanes.quick;
    // A team alone takes two thirds of the time that it does in a full block.
    return 2 * depth <= 3 * lanes.spread.resident_operations * multiprocessors_ ? lanes.spread
                                                                                : lanes.bulk;
}

size_t Admission::room(const Lane &lane, size_t waiting, Clock::time_point now) const
{
    if (lane.batches >= kLaneBatches)
        return 0;

    // Slow blocks never queue and leave a sixteenth of the device free, because a block cannot be
    // interrupted and short work would otherwise wait for it.
    size_t room = 0;
    if (lane.is_slow) {
        const size_t limit = (multiprocessors_ - multiprocessors_ / 16) * kParts;
        room = (limit - std::min(limit, slow_load_)) * lane.resident_operations / kParts;
    } else {
        const size_t limit = std::max(kQueuedWaves * multiprocessors_ * lane.resident_operations,
                                      4 * lane.most_operations);
        room = limit - std::min(limit, lane.operations);
    }
    room = std::min(room, lane.most_operations);
    room -= room % lane.block_operations;

    // Left alone, a burst spends every batch within microseconds, and later arrivals wait a whole
    // kernel's time for one. Spacing launches over that time bounds the wait to a small part of it.
    const Clock::duration spacing =
        std::min<Clock::duration>(lane.usual_time / kLaneBatches, kLongestSpacing);
    const bool too_soon = lane.batches >= kUnpacedBatches && now - lane.last_launch < spacing;
    return too_soon && waiting < lane.most_operations ? 0 : room;
}

Ticket Admission::start(Lane &lane, size_t operations, Clock::time_point now)
{
    lane.batches++;
    lane.operations += operations;
    lane.last_launch = now;
    if (lane.is_slow)
        slow_load_ += load_of(lane, operations);
    return {&lane, operations, now};
}

void Admission::finish(const Ticket &ticket, Clock::time_point now)
{
    Lane &lane = *ticket.lane;
    lane.batches--;
    lane.operations -= ticket.operations;
    lane.usual_time += (now - ticket.launched - lane.usual_time) / 8;
    if (lane.is_slow)
        slow_load_ -= load_of(lane, ticket.operations);
}

} // namespace og::cuda
