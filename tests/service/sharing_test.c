/* A device that another process keeps busy, which the fake one shows by answering pings late. */
#include "tests/service/fixture.h"

enum {
    AT_ONCE_NS = 1,
    NEIGHBOURS_TURN_NS = 4000000,
};

static bool call_until_shared_is(struct og_peer *peer, bool shared)
{
    for (uint64_t end_ns = og_now_ns() + OG_PATIENCE_NS; og_now_ns() < end_ns;) {
        if (og_rig_counter("device_is_shared") == shared)
            return true;
        og_peer_submit(peer, 0, usual_key);
        CU_ASSERT(og_peer_gets_result(peer, 0, usual_key));
    }
    return false;
}

/* Returns how many of two requests are on the device while the first one runs. */
static int64_t launches_beside_a_running_batch(struct og_peer *peer)
{
    og_fake.holds_batches = true;
    og_peer_submit(peer, 0, usual_key);
    CU_ASSERT(og_rig_await("in_flight", 1));
    usleep(5 * NEIGHBOURS_TURN_NS / 1000);
    og_peer_submit(peer, 1, usual_key);
    for (uint64_t end_ns = og_now_ns() + OG_PATIENCE_NS; og_now_ns() < end_ns;)
        if (og_rig_counter("queue_depth") == 1 || og_rig_counter("in_flight") == 2)
            break;
    int64_t launched = og_rig_counter("in_flight");
    og_fake.holds_batches = false;
    CU_ASSERT(og_peer_gets_result(peer, 0, usual_key) && og_peer_gets_result(peer, 1, usual_key));
    return launched;
}

static void a_slow_device_is_not_a_shared_one(void)
{
    struct og_peer peer;

    og_rig_prepare();
    og_fake.ping_ns = AT_ONCE_NS;
    og_fake.latency_ns = 3 * NEIGHBOURS_TURN_NS;
    start_with(&peer, 1);
    for (int i = 0; i < 12; i++) {
        CU_ASSERT(og_peer_call(&peer, usual_key) == OG_ANSWER_GOOD);
        CU_ASSERT(og_rig_counter("device_is_shared") == 0);
    }
    finish_with(&peer, 1);
}

static void requests_gather_only_while_a_neighbour_works(void)
{
    struct og_peer peer;

    og_rig_prepare();
    og_fake.ping_ns = og_fake.latency_ns = NEIGHBOURS_TURN_NS;
    start_with(&peer, 1);
    CU_ASSERT(call_until_shared_is(&peer, true));
    CU_ASSERT(launches_beside_a_running_batch(&peer) == 1);

    og_fake.ping_ns = AT_ONCE_NS;
    CU_ASSERT(call_until_shared_is(&peer, false));
    CU_ASSERT(launches_beside_a_running_batch(&peer) == 2);
    finish_with(&peer, 1);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(a_slow_device_is_not_a_shared_one),
        OG_TEST(requests_gather_only_while_a_neighbour_works),
    };

    return og_test_main("service/sharing", tests, OG_COUNT(tests));
}
