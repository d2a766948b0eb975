/* Requests: answers, wakes, limits and fairness. */
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "tests/service/fixture.h"

static bool becomes_readable(int timerfd, uint64_t wait_ns)
{
    struct pollfd waker = {.fd = timerfd, .events = POLLIN};

    return poll(&waker, 1, (int)(wait_ns / OG_NS_PER_MS)) == 1;
}

static void publish_with_waker(struct og_peer *peer, uint16_t slot, uint32_t waker)
{
    struct og_request request = og_cheap_request(usual_key, OG_RSA_PRIVATE);

    request.waker_id = waker;
    request.waker_tag = waker + 1;
    og_peer_publish(peer, slot, request);
}

static const struct og_cheap_key mixed_keys[] = {
    {.id = 1, .length = 128, .secret = 1},    {.id = 2, .length = 129, .secret = 2},
    {.id = 3, .length = 256, .secret = 3},    {.id = 4, .length = 500, .secret = 4},
    {.id = 900, .length = 1024, .secret = 5},
};

/* Returns how many operations were private. */
static int64_t run_mixed_round(struct og_peer *peers, size_t peer_count, uint16_t slots,
                               uint64_t *seed)
{
    int64_t private_count = 0;
    size_t right = 0;

    for (size_t i = 0; i < peer_count * slots; i++) {
        struct og_peer *peer = &peers[i % peer_count];
        uint16_t slot = (uint16_t)(i / peer_count);
        struct og_request request = og_cheap_request(mixed_keys[slot % OG_COUNT(mixed_keys)],
                                                     og_test_random(seed) % OG_OPERATIONS);
        og_test_random_bytes(seed, peer->region->slots[slot].input, request.length);
        peer->region->slots[slot].input[0] &= 0x7f;
        og_peer_publish(peer, slot, request);
        private_count += request.operation == OG_RSA_PRIVATE;
    }
    for (size_t i = 0; i < peer_count * slots; i++)
        right += og_peer_gets_result(&peers[i % peer_count], (uint16_t)(i / peer_count),
                                     mixed_keys[i / peer_count % OG_COUNT(mixed_keys)]);
    CU_ASSERT(right == peer_count * slots);
    return private_count;
}

static void run_mixed_load(enum og_waiting waiting, int delivery_threads)
{
    struct og_peer peers[3];
    uint64_t seed = 1 + (uint64_t)delivery_threads;
    int64_t private_count = 0;
    int64_t count = 0;

    og_rig_prepare();
    og_rig.options.waiting = waiting;
    og_rig.options.delivery_threads = delivery_threads;
    start_with(peers, OG_COUNT(peers));
    for (size_t i = 0; i < OG_COUNT(peers) * OG_COUNT(mixed_keys); i++)
        og_peer_add_key(&peers[i / OG_COUNT(mixed_keys)], mixed_keys[i % OG_COUNT(mixed_keys)]);
    for (int round = 0; round < 40; round++) {
        uint16_t slots = round == 0 ? OG_SLOTS : 1 + og_test_random(&seed) % (1 << round % 11);
        og_fake.batch_capacity = 1 + og_test_random(&seed) % 300;
        private_count += run_mixed_round(peers, OG_COUNT(peers), slots, &seed);
        count += (int64_t)OG_COUNT(peers) * slots;
        CU_ASSERT(og_rig_counter("rsa_private_ops") == private_count);
        CU_ASSERT(og_rig_counter("rsa_public_ops") == count - private_count);
    }
    finish_with(peers, OG_COUNT(peers));
}

static void mixed_requests_each_get_their_own_answer(void)
{
    run_mixed_load(OG_WAITING_NAP, 0);
    run_mixed_load(OG_WAITING_SPIN, 3);
}

static void no_request_is_lost_as_the_service_falls_asleep(void)
{
    struct og_peer peer;
    uint64_t seed = 7;
    int answered = 0;

    og_rig_prepare();
    start_with(&peer, 1);
    for (int i = 0; i < 3000 && answered == i; i++) {
        for (uint64_t until = og_now_ns() + og_test_random(&seed) % 8000; og_now_ns() < until;)
            og_cpu_relax();
        answered += og_peer_call(&peer, usual_key) == OG_ANSWER_GOOD;
    }
    CU_ASSERT(answered == 3000);
    CU_ASSERT(og_await_value((_Atomic int *)&peer.region->doorbell_wanted, 1));
    finish_with(&peer, 1);
}

static void bad_requests_spoil_nothing_beside_them(void)
{
    const struct og_cheap_key public_key = {.id = 1, .is_public = true};
    const struct og_request good = og_cheap_request(usual_key, OG_RSA_PRIVATE);
    const struct {
        struct og_request request;
        int above_modulus;
        enum og_answer answer;
    } cases[] = {
        {good, -1, OG_ANSWER_GOOD},
        {good, 0, OG_ANSWER_BAD_REQUEST},
        {good, 1, OG_ANSWER_BAD_REQUEST},
        {{OG_OPERATIONS, 256, 0, 1, 0, 0}, -1, OG_ANSWER_BAD_REQUEST},
        {{OG_RSA_PRIVATE, 255, 0, 1, 0, 0}, -1, OG_ANSWER_BAD_REQUEST},
        {{OG_RSA_PRIVATE, UINT32_MAX, 0, 1, 0, 0}, -1, OG_ANSWER_BAD_REQUEST},
        {og_cheap_request(public_key, OG_RSA_PRIVATE), -1, OG_ANSWER_BAD_REQUEST},
        {og_cheap_request(public_key, OG_RSA_PUBLIC), -1, OG_ANSWER_GOOD},
        {{OG_RSA_PRIVATE, 256, 0, 2, 0, 0}, -1, OG_ANSWER_KEY_ABSENT},
        {{OG_RSA_PRIVATE, 256, 5, 0, 0, 0}, -1, OG_ANSWER_KEY_ABSENT},
        {{OG_RSA_PRIVATE, 256, UINT32_MAX, 1, 0, 0}, -1, OG_ANSWER_KEY_ABSENT},
        {{OG_RSA_PRIVATE, 256, 0, 1, UINT32_MAX, 1}, -1, OG_ANSWER_QUEUE_FULL},
        {{OG_RSA_PRIVATE, 256, 5, 1, 0, 1}, -1, OG_ANSWER_QUEUE_FULL},
        {good, -2, OG_ANSWER_GOOD},
    };
    struct og_peer peer;

    og_rig_prepare();
    start_with(&peer, 1);
    CU_ASSERT(og_peer_add_key(&peer, public_key) == OG_KEY_STATE_READY);
    occupy_device(&peer);
    for (size_t i = 0; i < OG_COUNT(cases); i++) {
        uint8_t *input = peer.region->slots[i + 1].input;
        memset(input, 0x55, good.length);
        input[0] = 0xf0;
        input[good.length - 1] += cases[i].above_modulus;
        og_peer_publish(&peer, i + 1, cases[i].request);
    }
    peer.region->slots[99].input[0] = 0xf1;
    og_peer_publish(&peer, 99, good);
    CU_ASSERT(og_rig_await("queue_depth", 6));
    og_fake.holds_batches = false;
    for (size_t i = 0; i < OG_COUNT(cases); i++)
        CU_ASSERT(cases[i].answer == OG_ANSWER_GOOD
                      ? og_peer_gets_result(&peer, i + 1, usual_key)
                      : og_peer_await(&peer, i + 1) == (int)cases[i].answer);
    CU_ASSERT(og_peer_await(&peer, 99) == OG_ANSWER_BAD_REQUEST);
    CU_ASSERT(og_rig_counter("rsa_private_ops") == 3);
    finish_with(&peer, 1);
}

static void every_waker_fires_after_its_answer(void)
{
    struct og_peer peer;
    int timerfds[100];

    og_rig_prepare();
    start_with(&peer, 1);
    occupy_device(&peer);
    /* Pairs of requests share a waker, which is published right behind its message. */
    for (uint32_t i = 0; i < OG_COUNT(timerfds); i++) {
        timerfds[i] = og_peer_add_waker(&peer, i);
        publish_with_waker(&peer, 2 * i + 1, i);
        publish_with_waker(&peer, 2 * i + 2, i);
    }
    CU_ASSERT(og_rig_await("queue_depth", 2 * OG_COUNT(timerfds)));
    CU_ASSERT(!becomes_readable(timerfds[0], 0));
    og_fake.holds_batches = false;
    for (uint32_t i = 0; i < OG_COUNT(timerfds); i++) {
        CU_ASSERT(becomes_readable(timerfds[i], OG_PATIENCE_NS));
        CU_ASSERT(og_peer_is_done(&peer, 2 * i + 1) && og_peer_is_done(&peer, 2 * i + 2));
        close(timerfds[i]);
    }
    finish_with(&peer, 1);
}

static void a_waker_replaced_in_flight_does_not_fire_its_successor(void)
{
    struct og_peer peer;

    og_rig_prepare();
    start_with(&peer, 1);
    og_fake.holds_batches = true;
    int first = og_peer_add_waker(&peer, 3);
    publish_with_waker(&peer, 0, 3);
    CU_ASSERT(og_rig_await("in_flight", 1));
    int second = og_peer_add_waker(&peer, 3);
    CU_ASSERT(og_rig_await("wakers", 2));
    og_fake.holds_batches = false;
    CU_ASSERT(becomes_readable(first, OG_PATIENCE_NS));
    CU_ASSERT(og_rig_await("wakers", 1));
    CU_ASSERT(!becomes_readable(second, 0));
    close(first);
    close(second);
    finish_with(&peer, 1);
}

static void a_waker_dropped_in_flight_stays_silent(void)
{
    const struct og_message drop = og_message_make(OG_MESSAGE_WAKER_DROP, 0, 1);
    struct og_peer peers[2];
    int timerfds[2];

    og_rig_prepare();
    start_with(peers, 2);
    og_fake.holds_batches = true;
    for (size_t i = 0; i < 2; i++) {
        timerfds[i] = og_peer_add_waker(&peers[i], 0);
        publish_with_waker(&peers[i], 0, 0);
    }
    CU_ASSERT(og_rig_await("in_flight", 2));
    og_peer_send(&peers[0], &drop, sizeof(drop), -1);
    CU_ASSERT(og_peer_add_key(&peers[0], usual_key) ==
              OG_KEY_STATE_READY); /* read after the drop */
    og_peer_close(&peers[1]);
    CU_ASSERT(og_rig_await("clients", 1));
    og_fake.holds_batches = false;
    CU_ASSERT(og_rig_await("wakers", 0) && og_peer_is_done(&peers[0], 0));
    for (size_t i = 0; i < 2; i++) {
        CU_ASSERT(!becomes_readable(timerfds[i], 0));
        close(timerfds[i]);
    }
    finish_with(peers, 1);
}

static void a_deep_queue_does_not_starve_other_clients_or_sizes(void)
{
    const struct og_cheap_key long_key = {.id = 1, .length = 512, .secret = 9};
    struct og_peer peers[2];

    og_rig_prepare();
    start_with(peers, 2);
    og_peer_add_key(&peers[0], long_key);
    og_fake.batch_capacity = 64;
    occupy_device(&peers[0]);
    for (uint16_t slot = 1; slot <= 4000; slot++)
        og_peer_submit(&peers[0], slot, usual_key);
    CU_ASSERT(og_rig_await("queue_depth", 4000));
    og_peer_submit(&peers[0], 4001, long_key);
    og_peer_submit(&peers[1], 0, usual_key);
    CU_ASSERT(og_rig_await("queue_depth", 4002));

    og_fake.batches_let_through = 3;
    CU_ASSERT(og_peer_gets_result(&peers[0], 4001, long_key));
    CU_ASSERT(og_peer_gets_result(&peers[1], 0, usual_key));
    CU_ASSERT(!og_peer_is_done(&peers[0], 100));
    finish_with(peers, 2);
}

static void a_full_queue_refuses_the_greedy_first(void)
{
    struct og_peer peers[2];

    og_rig_prepare();
    og_rig.options.max_queued = 100;
    start_with(peers, 2);
    occupy_device(&peers[0]);
    for (uint16_t slot = 1; slot <= 76; slot++)
        og_peer_submit(&peers[0], slot, usual_key);
    CU_ASSERT(og_peer_await(&peers[0], 76) == OG_ANSWER_QUEUE_FULL);
    og_peer_submit(&peers[1], 0, usual_key);
    CU_ASSERT(og_rig_await("queue_depth", 76));
    og_fake.holds_batches = false;
    CU_ASSERT(og_peer_gets_result(&peers[0], 75, usual_key));
    CU_ASSERT(og_peer_gets_result(&peers[1], 0, usual_key));
    finish_with(peers, 2);
}

static void predictions_follow_the_queue(void)
{
    struct og_peer peer;

    og_rig_prepare();
    start_with(&peer, 1);
    _Atomic uint32_t *predicted_us = peer.region->notices.predicted_us[OG_RSA_PRIVATE];
    CU_ASSERT(predicted_us[1] == 0);
    og_fake.latency_ns = 2 * OG_NS_PER_MS;
    CU_ASSERT(og_peer_call(&peer, usual_key) == OG_ANSWER_GOOD);
    CU_ASSERT(og_await_value((_Atomic int *)&peer.region->doorbell_wanted, 1));
    CU_ASSERT(og_rig_await("in_flight", 0));
    uint32_t lone_us = predicted_us[1];
    CU_ASSERT(lone_us > 0 && predicted_us[0] == 0 && predicted_us[2] == 0);

    occupy_device(&peer);
    for (uint16_t slot = 1; slot <= 50; slot++)
        og_peer_submit(&peer, slot, usual_key);
    for (uint64_t start = og_now_ns();
         predicted_us[1] < 20 * lone_us && og_now_ns() - start < OG_PATIENCE_NS;)
        usleep(1000);
    CU_ASSERT(predicted_us[1] >= 20 * lone_us);
    finish_with(&peer, 1);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(mixed_requests_each_get_their_own_answer),
        OG_TEST(no_request_is_lost_as_the_service_falls_asleep),
        OG_TEST(bad_requests_spoil_nothing_beside_them),
        OG_TEST(every_waker_fires_after_its_answer),
        OG_TEST(a_waker_replaced_in_flight_does_not_fire_its_successor),
        OG_TEST(a_waker_dropped_in_flight_stays_silent),
        OG_TEST(a_deep_queue_does_not_starve_other_clients_or_sizes),
        OG_TEST(a_full_queue_refuses_the_greedy_first),
        OG_TEST(predictions_follow_the_queue),
    };

    return og_test_main("service requests", tests, OG_COUNT(tests));
}
