// The choice of kernel and the limits on batches in flight, on a made-up clock.
#include <vector>

#include "kernels/cuda/runtime/admission.h"
#include "tests/support/suite.h"

namespace {

using namespace og::cuda;
using namespace std::chrono_literals;

constexpr size_t kMultiprocessors = 32;

KernelQueue queue_of(size_t block_operations, bool is_slow = false)
{
    KernelQueue queue;
    queue.block_operations = queue.resident_operations = block_operations;
    queue.most_operations = 4096;
    queue.is_slow = is_slow;
    return queue;
}

void deeper_queues_get_kernels_of_higher_rate()
{
    Admission admission(kMultiprocessors);
    PrivateQueues queues = {queue_of(1), queue_of(1), queue_of(32), queue_of(64), 10};

    CU_ASSERT_PTR_EQUAL(&admission.choose(queues, 16), &queues.keyed);
    CU_ASSERT_PTR_EQUAL(&admission.choose(queues, 17), &queues.quick);
    CU_ASSERT_PTR_EQUAL(&admission.choose(queues, 320), &queues.quick);
    CU_ASSERT_PTR_EQUAL(&admission.choose(queues, 321), &queues.spread);
    CU_ASSERT_PTR_EQUAL(&admission.choose(queues, 1537), &queues.bulk);

    const Ticket running = admission.start(queues.bulk, 2000, {});
    CU_ASSERT_PTR_EQUAL(&admission.choose(queues, 1), &queues.bulk);
    admission.finish(running, {});
    CU_ASSERT_PTR_EQUAL(&admission.choose(queues, 1), &queues.keyed);
    admission.start(queues.keyed, 16, {});
    CU_ASSERT_PTR_EQUAL(&admission.choose(queues, 1), &queues.quick);
}

void a_class_without_the_keyed_kernel_starts_with_the_quick_one()
{
    PrivateQueues queues = {KernelQueue(), queue_of(1), queue_of(32), queue_of(64), 10};

    CU_ASSERT_PTR_EQUAL(&Admission(kMultiprocessors).choose(queues, 1), &queues.quick);
}

void slow_work_leaves_multiprocessors_free()
{
    Admission admission(kMultiprocessors);
    KernelQueue first = queue_of(8, true);
    KernelQueue second = queue_of(4, true);

    CU_ASSERT_EQUAL(admission.room(first, 5000, {}), 30 * 8);
    const Ticket running = admission.start(first, 27 * 8 + 1, {});
    CU_ASSERT_EQUAL(admission.room(second, 5000, {}), 2 * 4);
    admission.start(second, 8, {});
    CU_ASSERT_EQUAL(admission.room(first, 1, {}), 0);
    CU_ASSERT_EQUAL(admission.room(queue_of(64), 1, {}), 4096);
    admission.finish(running, {});
    CU_ASSERT_EQUAL(admission.room(first, 5000, {}), 28 * 8);
}

void a_burst_does_not_spend_every_batch()
{
    Admission admission(kMultiprocessors);
    KernelQueue queue = queue_of(1);
    Clock::time_point now;
    queue.usual_time = 2400us;

    while (admission.room(queue, 1, now) > 0)
        admission.start(queue, 1, now);
    CU_ASSERT(queue.batches > 1 && queue.batches < Admission::kQueueBatches / 2);
    CU_ASSERT(admission.room(queue, queue.most_operations, now) > 0);

    for (now += 100us; admission.room(queue, 1, now) > 0; now += 100us)
        admission.start(queue, 1, now);
    CU_ASSERT_EQUAL(queue.batches, Admission::kQueueBatches);
}

} // namespace

int main()
{
    const og_test tests[] = {
        OG_TEST(deeper_queues_get_kernels_of_higher_rate),
        OG_TEST(a_class_without_the_keyed_kernel_starts_with_the_quick_one),
        OG_TEST(slow_work_leaves_multiprocessors_free),
        OG_TEST(a_burst_does_not_spend_every_batch),
    };
    return og_test_main("CUDA admission", tests, OG_COUNT(tests));
}
