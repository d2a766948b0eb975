/* A device that is late, missing, wrong, failing or hung. */
#include <string.h>
#include <unistd.h>

#include "tests/service/fixture.h"

static void check_recovery(struct og_peer *peer, int64_t failures)
{
    CU_ASSERT(og_rig_counter("device_failures") == failures);
    CU_ASSERT(og_peer_key_state(peer, usual_key.id) == OG_KEY_STATE_ABSENT);
    CU_ASSERT(og_peer_await_state(peer, OG_SERVICE_READY));
    CU_ASSERT(og_fake.open_attempts == failures + 1);
    CU_ASSERT(og_peer_add_key(peer, usual_key) == OG_KEY_STATE_READY);
    CU_ASSERT(og_peer_call(peer, usual_key) == OG_ANSWER_GOOD);
}

static void clients_are_welcome_while_the_device_opens(void)
{
    struct og_peer peer;

    og_rig_prepare();
    og_fake.holds_open = true;
    CU_ASSERT_FATAL(og_rig_start(OG_SERVICE_STARTING));
    CU_ASSERT_FATAL(og_peer_open(&peer, og_rig.socket) == OG_WELCOME_ACCEPTED);
    og_peer_send_key(&peer, usual_key);
    CU_ASSERT(og_peer_call(&peer, usual_key) == OG_ANSWER_KEY_ABSENT);
    CU_ASSERT(peer.region->notices.state == OG_SERVICE_STARTING);
    og_fake.holds_open = false;
    CU_ASSERT(og_peer_await_key(&peer, usual_key.id) == OG_KEY_STATE_READY);
    CU_ASSERT(peer.region->notices.state == OG_SERVICE_READY && peer.region->notices.device_is_cpu);
    CU_ASSERT(og_rig_counter("batches") == 0);
    finish_with(&peer, 1);
}

static void a_missing_device_is_retried_at_growing_intervals(void)
{
    uint64_t started_ns = og_now_ns();
    struct og_peer peer;
    char log[4096] = "";

    og_rig_prepare();
    og_rig.options.log = fmemopen(log, sizeof(log), "w");
    og_fake.missing = true;
    CU_ASSERT_FATAL(og_rig_start(OG_SERVICE_NO_DEVICE));
    CU_ASSERT(og_test_await_status(og_rig.socket, "\"note\": \"no \\\"card\\\"\\n\u00ff\""));
    CU_ASSERT_FATAL(og_peer_open(&peer, og_rig.socket) == OG_WELCOME_ACCEPTED);
    CU_ASSERT(og_peer_add_key(&peer, usual_key) == OG_KEY_STATE_ABSENT);
    while (og_fake.open_attempts < 5)
        usleep(1000);
    CU_ASSERT(og_now_ns() - started_ns >= (1 + 2 + 4 + 8) * og_rig.options.first_retry_ns);
    og_fake.missing = false;
    CU_ASSERT(og_peer_await_state(&peer, OG_SERVICE_READY));
    finish_with(&peer, 1);
    fclose(og_rig.options.log);
    CU_ASSERT(strstr(log, "wakers\nossl-gpud: no_device: no \"card\"?\xff\nossl-gpud: ready") !=
              NULL);
}

static _Atomic int cuda_probes;
static _Atomic bool cuda_starts;

static bool probe_cuda(const struct og_service_options *options)
{
    cuda_probes += strcmp(options->backend, "cuda") == 0;
    return cuda_starts;
}

static bool yes(void)
{
    return true;
}

static void a_stand_in_for_cuda_serves_until_cuda_starts(void)
{
    struct og_peer peer;

    og_rig_prepare();
    og_rig.options.cuda_failed_to_start = yes;
    og_rig.options.opens_in_new_process = probe_cuda;
    start_with(&peer, 1);
    for (uint64_t end_ns = og_now_ns() + OG_PATIENCE_NS; cuda_probes < 2 && og_now_ns() < end_ns;)
        usleep(1000);
    CU_ASSERT(cuda_probes >= 2 && og_peer_call(&peer, usual_key) == OG_ANSWER_GOOD);
    cuda_starts = true;
    CU_ASSERT(og_peer_await_hang_up(&peer));
    og_rig_stop();
    CU_ASSERT(og_rig.end == OG_END_RESTART);
    og_peer_close(&peer);
}

static void a_service_without_a_device_gives_way_to_all_but_its_starter(void)
{
    for (int is_ours = 0; is_ours <= 1; is_ours++) {
        struct og_peer peer;

        og_rig_prepare();
        og_rig.options.idle_exit_ns = OG_PATIENCE_NS;
        og_rig.options.starter_pid = is_ours ? getpid() : getppid();
        og_fake.missing = true;
        CU_ASSERT_FATAL(og_rig_start(OG_SERVICE_NO_DEVICE));
        CU_ASSERT((og_peer_open(&peer, og_rig.socket) == OG_WELCOME_ACCEPTED) == is_ours);
        finish_with(&peer, 1);
    }
}

static void a_wrong_known_answer_sets_the_device_aside(void)
{
    og_rig_prepare();
    og_rig.options.first_retry_ns = OG_NS_PER_MS;
    og_fake.miscalculates = true;
    CU_ASSERT_FATAL(og_rig_start(OG_SERVICE_NO_DEVICE));
    CU_ASSERT(og_test_await_status(og_rig.socket, "known-answer test of RSA-2048"));
    usleep(100000);
    CU_ASSERT(og_fake.open_attempts == 1);
    finish_with(NULL, 0);
}

static void so_does_one_from_a_kernel_for_deeper_queues(void)
{
    static const size_t depths[] = {OG_SEVERAL_WAITING, OG_SOME_WAITING, OG_MANY_WAITING};

    for (size_t i = 0; i < OG_COUNT(depths); i++) {
        og_rig_prepare();
        og_fake.bad_kernel_depth = depths[i];
        CU_ASSERT_FATAL(og_rig_start(OG_SERVICE_NO_DEVICE));
        CU_ASSERT(og_test_await_status(og_rig.socket, "wrong private result"));
        finish_with(NULL, 0);
    }
}

static void a_batch_that_fails_in_the_known_answer_test_does_not(void)
{
    og_rig_prepare();
    og_fake.fails_next_batch = true;
    start_with(NULL, 0);
    CU_ASSERT(og_fake.open_attempts == 2);
    finish_with(NULL, 0);
}

static void room_that_comes_without_a_release_is_found(void)
{
    struct og_peer peer;

    og_rig_prepare();
    og_fake.spaces_launches = true;
    start_with(&peer, 1);
    CU_ASSERT(og_fake.open_attempts == 1);
    CU_ASSERT(og_peer_call(&peer, usual_key) == OG_ANSWER_GOOD);
    finish_with(&peer, 1);
}

static void a_failed_batch_reopens_the_device(void)
{
    struct og_peer peer;

    og_rig_prepare();
    start_with(&peer, 1);
    for (int failures = 1; failures <= 3; failures++) {
        occupy_device(&peer);
        og_peer_submit(&peer, 1, usual_key);
        CU_ASSERT(og_rig_await("queue_depth", 1));
        og_fake.fails_next_batch = true;
        og_fake.holds_batches = false;
        CU_ASSERT(og_peer_await(&peer, 0) == OG_ANSWER_DEVICE_ERROR);
        CU_ASSERT(og_peer_await(&peer, 1) == OG_ANSWER_DEVICE_ERROR);
        check_recovery(&peer, failures);
    }
    finish_with(&peer, 1);
}

static void an_error_in_key_set_up_reopens_the_device(void)
{
    const struct og_cheap_key breaker = {.id = 1, .kind = OG_FAKE_KEY_BREAKS_DEVICE};
    struct og_peer peer;

    og_rig_prepare();
    start_with(&peer, 1);
    CU_ASSERT(og_peer_add_key(&peer, breaker) == OG_KEY_STATE_ABSENT);
    check_recovery(&peer, 1);
    finish_with(&peer, 1);
}

static void hang_a_batch(struct og_peer *peer)
{
    og_rig_prepare();
    og_rig.options.hang_ns = OG_NS_PER_S;
    start_with(peer, 1);
    og_fake.holds_batches = true;
    CU_ASSERT(og_peer_call(peer, usual_key) == OG_ANSWER_DEVICE_ERROR);
}

static void a_hung_batch_that_ends_reopens_the_device(void)
{
    struct og_peer peer;

    hang_a_batch(&peer);
    og_fake.holds_batches = false;
    check_recovery(&peer, 1);
    finish_with(&peer, 1);
}

static void one_that_does_not_end_asks_for_a_new_process(void)
{
    struct og_peer peer;

    hang_a_batch(&peer);
    CU_ASSERT(og_peer_await_state(&peer, OG_SERVICE_CLOSED));
    CU_ASSERT(!og_rig_stop() && og_rig.end == OG_END_RESTART);
    CU_ASSERT(og_fake.broken_rules == 0);
    og_peer_close(&peer);
}

static void stopping_answers_everything(void)
{
    struct og_peer peer;

    og_rig_prepare();
    start_with(&peer, 1);
    og_fake.latency_ns = 100 * OG_NS_PER_MS;
    occupy_device(&peer);
    og_peer_submit(&peer, 1, usual_key);
    CU_ASSERT(og_rig_await("queue_depth", 1));
    CU_ASSERT(og_rig_stop());
    CU_ASSERT(og_peer_is_done(&peer, 0) && og_peer_is_done(&peer, 1));
    CU_ASSERT(peer.region->notices.state == OG_SERVICE_CLOSED && og_peer_await_hang_up(&peer));
    og_peer_close(&peer);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(clients_are_welcome_while_the_device_opens),
        OG_TEST(a_missing_device_is_retried_at_growing_intervals),
        OG_TEST(a_stand_in_for_cuda_serves_until_cuda_starts),
        OG_TEST(a_service_without_a_device_gives_way_to_all_but_its_starter),
        OG_TEST(a_wrong_known_answer_sets_the_device_aside),
        OG_TEST(so_does_one_from_a_kernel_for_deeper_queues),
        OG_TEST(a_batch_that_fails_in_the_known_answer_test_does_not),
        OG_TEST(room_that_comes_without_a_release_is_found),
        OG_TEST(a_failed_batch_reopens_the_device),
        OG_TEST(an_error_in_key_set_up_reopens_the_device),
        OG_TEST(a_hung_batch_that_ends_reopens_the_device),
        OG_TEST(one_that_does_not_end_asks_for_a_new_process),
        OG_TEST(stopping_answers_everything),
    };

    return og_test_main("service device", tests, OG_COUNT(tests));
}
