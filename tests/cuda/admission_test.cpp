// The choice of kernel and the limits on batches in flight, on a made-up clock.
#include <vector>

#include "kernels/cuda/admission.h"
#include "tests/support/suite.h"

namespace {

using namespace og::cuda;
using namespace std::chrono_literals;

constexpr size_t kMultiprocessors = 32;

Lane lane_of(size_t block_operations, bool is_slow = false)
{
    Lane lane;
    lane.block_operations = lane.resident_operations = block_operations;
    lane.most_operations = 4096;
    lane.is_slow = is_slow;
    return lane;
}

void deeper_queues_get_kernels_of_higher_rate()
{
    Admission admission(kMultiprocessors);
    PrivateLanes lanes = {lane_of(1), lane_of(32), lane_of(64), 10};

    CU_ASSERT_PTR_EQUAL(&admission.choose(lanes, 320), &lanes.quick);
    CU_ASSERT_PTR_EQUAL(&admission.choose(lanes, 321), &lanes.spread);
    CU_ASSERT_PTR_EQUAL(&admission.choose(lanes, 1537), &lanes.bulk);

    const Ticket running = admission.start(lanes.bulk, 2000, {});
    CU_ASSERT_PTR_EQUAL(&admission.choose(lanes, 1), &lanes.bulk);
    admission.finish(running, {});
    CU_ASSERT_PTR_EQUAL(&admission.choose(lanes, 1), &lanes.quick);
}

void slow_work_leaves_multiprocessors_free()
{
    Admission admission(kMultiprocessors);
    Lane first = lane_of(8, true);
    Lane second = lane_of(4, true);

    CU_ASSERT_EQUAL(admission.room(first, 5000, {}), 30 * 8);
    const Ticket running = admission.start(first, 27 * 8 + 1, {});
    CU_ASSERT_EQUAL(admission.room(second, 5000, {}), 2 * 4);
    admission.start(second, 8, {});
    CU_ASSERT_EQUAL(admission.room(first, 1, {}), 0);
    CU_ASSERT_EQUAL(admission.room(lane_of(64), 1, {}), 4096);
    admission.finish(running, {});
    CU_ASSERT_EQUAL(admission.room(first, 5000, {}), 28 * 8);
}

void a_burst_does_not_spend_every_batch()
{
    Admission admission(kMultiprocessors);
    Lane lane = lane_of(1);
    Clock::time_point now;
    lane.usual_time = 2400us;

    while (admission.room(lane, 1, now) > 0)
        admission.start(lane, 1, now);
    CU_ASSERT(lane.batches > 1 && lane.batches < Admission::kLaneBatches / 2);
    CU_ASSERT(admission.room(lane, lane.most_operations, now) > 0);

    for (now += 100us; admission.room(lane, 1, now) > 0; now += 100us)
        admission.start(lane, 1, now);
    CU_ASSERT_EQUAL(lane.batches, Admission::kLaneBatches);
}

} // namespace

int main()
{
    const og_test tests[] = {
        OG_TEST(deeper_queues_get_kernels_of_higher_rate),
        OG_TEST(slow_work_leaves_multiprocessors_free),
        OG_TEST(a_burst_does_not_spend_every_batch),
    };
    return og_test_main("CUDA admission", tests, OG_COUNT(tests));
}
