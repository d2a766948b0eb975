/* Blocking callers against a service that misbehaves. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/host/lock.h"
#include "client/request/remote_key.h"
#include "client/state.h"
#include "client/transport/status_query.h"
#include "tests/client/rig.h"
#include "tests/support/keys.h"

static struct og_rig rig;

static uint64_t cpu_count(enum og_cpu_reason reason)
{
    return og_rig_counts(&rig).cpu_by_reason[reason];
}

static void assert_cpu_signs(enum og_cpu_reason reason)
{
    uint64_t before = cpu_count(reason);

    CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_CPU);
    CU_ASSERT_EQUAL(cpu_count(reason), before + 1);
}

static void always_offloads_the_first_operation_and_wipes_it(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    rig.fake->predicted_us = 300;
    CU_ASSERT_EQUAL(og_rig_operate(&rig, OG_RSA_PUBLIC), OG_ON_DEVICE);
    CU_ASSERT_EQUAL(rig.fake->private_keys_added, 0);
    for (int i = 0; i < 2 * OG_SLOTS; i++)
        if (og_rig_sign(&rig) != OG_ON_DEVICE)
            break;
    CU_ASSERT_EQUAL(og_rig_counts(&rig).device[OG_RSA_PRIVATE], 2 * OG_SLOTS);
    CU_ASSERT_EQUAL(og_rig_counts(&rig).device[OG_RSA_PUBLIC], 1);
    CU_ASSERT_EQUAL(rig.fake->private_keys_added, 1);
    CU_ASSERT_EQUAL(rig.fake->highest_slot, 0);
    usleep(20000);
    CU_ASSERT(og_fake_reaches(&rig.fake->unwiped_slots, 0));

    og_rsa_key_free(rig.key);
    rig.key = NULL;
    CU_ASSERT(og_fake_reaches(&rig.fake->keys_dropped, 2));
    og_rig_close(&rig);
}

static void never_and_small_loads_leave_the_service_alone(void)
{
    for (int offload = OG_OFFLOAD_AUTO; offload <= OG_OFFLOAD_NEVER; offload += 2) {
        og_rig_start(&rig, offload);
        for (int i = 0; i < 5; i++)
            assert_cpu_signs(offload == OG_OFFLOAD_NEVER ? OG_CPU_OFFLOAD_OFF : OG_CPU_SMALL_LOAD);
        CU_ASSERT_EQUAL(og_rig_counts(&rig).cpu[OG_RSA_PRIVATE], 5);
        CU_ASSERT_EQUAL(rig.fake->connections, 0);
        og_rig_close(&rig);
    }
}

static void assert_key_stays_on_cpu(RSA *rsa, enum og_cpu_reason reason)
{
    og_rig_init_fake(&rig, OG_OFFLOAD_ALWAYS);
    og_fake_start(rig.fake);
    RSA_free(rig.rsa);
    rig.rsa = rsa;
    og_rig_open(&rig);
    assert_cpu_signs(reason);
    CU_ASSERT_EQUAL(rig.fake->connections, 0);
    CU_ASSERT_EQUAL(og_rig_operate(&rig, OG_RSA_PUBLIC),
                    reason == OG_CPU_KEY_UNSUPPORTED ? OG_ON_CPU : OG_ON_DEVICE);
    og_rig_close(&rig);
}

static void keys_that_the_device_cannot_serve_are_counted(void)
{
    RSA *whole = og_test_key(512, 512, OG_PRIME_RANDOM, RSA_F4, 0);
    RSA *wide_e = RSAPublicKey_dup(whole), *three_primes = RSA_new();
    BIGNUM *e = BN_dup(RSA_get0_e(whole));

    CU_ASSERT(RSA_generate_multi_prime_key(three_primes, 1024, 3, e, NULL));
    CU_ASSERT(BN_set_bit(e, 64) && RSA_set0_key(wide_e, NULL, e, NULL));
    assert_key_stays_on_cpu(three_primes, OG_CPU_KEY_MULTI_PRIME);
    assert_key_stays_on_cpu(wide_e, OG_CPU_KEY_UNSUPPORTED);
    assert_key_stays_on_cpu(RSAPublicKey_dup(whole), OG_CPU_KEY_WITHOUT_PRIMES);
    assert_key_stays_on_cpu(og_test_key(256, 256, OG_PRIME_RANDOM, 3, 0), OG_CPU_KEY_UNSUPPORTED);
    RSA_free(whole);
}

/* Makes one line of the script go wrong, and signs a thousand times. */
static void assert_refusal(_Atomic uint32_t *line, uint32_t value, enum og_cpu_reason reason)
{
    *line = value;
    og_fake_start(rig.fake);
    og_rig_open(&rig);
    assert_cpu_signs(reason);
    for (int i = 0; i < 1000; i++)
        og_rig_sign(&rig);
    CU_ASSERT_EQUAL(og_rig_counts(&rig).cpu[OG_RSA_PRIVATE], 1001);
    CU_ASSERT(rig.fake->connections < 20 && rig.fake->keys_added < 20);
}

static void a_service_that_refuses_is_retried_sparingly(void)
{
    static const struct {
        size_t line;
        uint32_t value;
        enum og_cpu_reason reason;
        bool passes; /* offload resumes when the service mends its ways */
    } cases[] = {
        {offsetof(struct og_fake, version), OG_PROTOCOL_VERSION + 1, OG_CPU_OTHER_VERSION, true},
        {offsetof(struct og_fake, welcome), OG_WELCOME_OTHER_VERSION, OG_CPU_OTHER_VERSION, true},
        {offsetof(struct og_fake, welcome), OG_WELCOME_NOT_ALLOWED, OG_CPU_NO_SERVICE, true},
        {offsetof(struct og_fake, welcome), OG_WELCOME_FULL, OG_CPU_QUEUE_FULL, true},
        {offsetof(struct og_fake, state), OG_SERVICE_NO_DEVICE, OG_CPU_NO_DEVICE, true},
        {offsetof(struct og_fake, state), OG_SERVICE_CLOSED, OG_CPU_NO_SERVICE, true},
        {offsetof(struct og_fake, key_state), OG_KEY_STATE_ABSENT, OG_CPU_KEY_LOADING, true},
        {offsetof(struct og_fake, answer), OG_ANSWER_QUEUE_FULL, OG_CPU_QUEUE_FULL, true},
        {offsetof(struct og_fake, answer), OG_ANSWER_DEVICE_ERROR, OG_CPU_DEVICE_ERROR, true},
        {offsetof(struct og_fake, answer), OG_ANSWER_CHECK_FAILED, OG_CPU_CHECK_FAILED, false},
        {offsetof(struct og_fake, key_state), OG_KEY_STATE_REFUSED, OG_CPU_KEY_REFUSED, false},
        {offsetof(struct og_fake, key_state), OG_KEY_STATE_UNSUPPORTED, OG_CPU_KEY_UNSUPPORTED,
         false},
    };

    for (size_t i = 0; i < OG_COUNT(cases); i++) {
        og_rig_init_fake(&rig, OG_OFFLOAD_ALWAYS);
        _Atomic uint32_t *line = (_Atomic uint32_t *)((char *)rig.fake + cases[i].line);
        uint32_t well_behaved = *line;
        assert_refusal(line, cases[i].value, cases[i].reason);
        *line = well_behaved;
        CU_ASSERT(cases[i].passes ? og_rig_reaches_device(&rig) : og_rig_sign(&rig) == OG_ON_CPU);
        og_rig_close(&rig);
    }
}

static void the_service_hears_of_a_refused_keys_work(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    rig.fake->key_state = OG_KEY_STATE_REFUSED;
    assert_cpu_signs(OG_CPU_KEY_REFUSED);
    const struct og_region *region = rig.client->link.connection->region;
    for (int i = 0; i < 2000 && region->cpu_operations[OG_CPU_KEY_REFUSED] < 2; i++, usleep(1000))
        CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_CPU);
    CU_ASSERT(region->cpu_operations[OG_CPU_KEY_REFUSED] >= 2);
    CU_ASSERT_EQUAL(region->last_cpu_reason, OG_CPU_KEY_REFUSED);
    og_rig_close(&rig);
}

static void a_service_that_hangs_up_on_every_key_holds_nobody(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    rig.fake->hangs_up_on_keys = true;
    assert_cpu_signs(OG_CPU_NO_SERVICE);
    CU_ASSERT(rig.fake->connections <= 3);
    og_rig_close(&rig);
}

static void an_evicted_key_is_sent_again(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    for (int i = 0; i < 3; i++) {
        rig.fake->evicts_next_key = true;
        CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_DEVICE);
    }
    CU_ASSERT_EQUAL(rig.fake->keys_added, 4);
    og_rig_close(&rig);
}

static void more_keys_than_ids_take_turns(void)
{
    static struct og_rsa_key *keys[OG_KEY_IDS + 2];

    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    struct og_rig other = rig;
    other.rsa = og_test_key(512, 512, OG_PRIME_RANDOM, RSA_F4, 1);
    CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_DEVICE);
    for (size_t i = 0; i < OG_COUNT(keys); i++) {
        other.key = keys[i] = og_rsa_key_new(rig.client, other.rsa);
        og_rig_sign(&other);
    }
    CU_ASSERT_EQUAL(og_rig_counts(&rig).device[OG_RSA_PRIVATE], OG_COUNT(keys) + 1);
    CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_DEVICE);
    for (size_t i = 0; i < OG_COUNT(keys); i++)
        og_rsa_key_free(keys[i]);
    RSA_free(other.rsa);
    og_rig_close(&rig);
}

/* The next key takes the first one's id. With its tag too, it would pass for loaded at once. */
static void no_key_repeats_the_tag_of_another(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    CU_ASSERT_FATAL(og_rig_sign(&rig) == OG_ON_DEVICE);
    rig.client->link.connection->items[OG_ITEM_KEY].last_tag = (1 << 24) - 1;
    og_rsa_key_free(rig.key);
    RSA_free(rig.rsa);
    rig.rsa = og_test_key(512, 512, OG_PRIME_RANDOM, 65537, 7);
    rig.key = og_rsa_key_new(rig.client, rig.rsa);
    CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_DEVICE);
    CU_ASSERT_EQUAL(rig.fake->hellos, 2);
    og_rig_close(&rig);
}

static void offload_follows_a_late_killed_and_restarted_service(void)
{
    for (int offload = OG_OFFLOAD_AUTO; offload <= OG_OFFLOAD_ALWAYS; offload++) {
        og_rig_init_fake(&rig, offload);
        og_rig_open(&rig);
        for (int i = 0; i < 2; i++) {
            CU_ASSERT(og_rig_falls_back(&rig, OG_CPU_NO_SERVICE));
            og_fake_start(rig.fake);
            CU_ASSERT(og_rig_reaches_device(&rig));
            og_fake_kill(rig.fake);
        }
        og_rig_close(&rig);
    }
}

static void always_survives_a_restart_between_operations(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    for (int i = 0; i < 3; i++) {
        CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_DEVICE);
        og_fake_kill(rig.fake);
        og_fake_start(rig.fake);
    }
    og_rig_close(&rig);
}

static bool signs_on_cpu(struct og_rig *signer)
{
    return og_rig_sign(signer) == OG_ON_CPU;
}

static bool signs_on_device(struct og_rig *signer)
{
    return og_rig_sign(signer) == OG_ON_DEVICE;
}

static bool kill_with_four_requests_in_flight(struct og_rig *signer)
{
    bool in_flight = og_fake_reaches(&signer->fake->requests, 4);

    og_fake_kill(signer->fake);
    return in_flight;
}

static void a_death_ends_the_wait_before_the_deadline(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    rig.fake->device_is_cpu = true;
    rig.fake->holds_answers = true;
    CU_ASSERT(og_holds_in_threads(signs_on_cpu, &rig, 4, kill_with_four_requests_in_flight));
    CU_ASSERT_EQUAL(cpu_count(OG_CPU_NO_SERVICE), 4);
    og_rig_close(&rig);
}

static bool finish_starting(struct og_rig *signer)
{
    bool greeted = og_fake_reaches(&signer->fake->hellos, 1);

    usleep(100000);
    signer->fake->state = OG_SERVICE_READY;
    return greeted;
}

static void always_waits_for_a_slow_start_and_auto_does_not(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    rig.fake->state = OG_SERVICE_STARTING;
    CU_ASSERT(og_holds_in_threads(signs_on_device, &rig, 4, finish_starting));
    og_rig_close(&rig);

    og_rig_start(&rig, OG_OFFLOAD_AUTO);
    rig.fake->state = OG_SERVICE_STARTING;
    for (int i = 0; i < 20; i++)
        CU_ASSERT(signs_on_cpu(&rig));
    CU_ASSERT(finish_starting(&rig) && og_rig_reaches_device(&rig));
    og_rig_close(&rig);
}

static void only_one_operation_waits_for_a_stalled_service(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    CU_ASSERT(signs_on_device(&rig));
    rig.fake->holds_answers = true;
    for (int i = 0; i < 20; i++)
        assert_cpu_signs(OG_CPU_DEADLINE);
    CU_ASSERT(og_fake_reaches(&rig.fake->requests, 2));

    /* The late answer is wiped, and its slot serves again. */
    rig.fake->holds_answers = false;
    CU_ASSERT(og_fake_reaches(&rig.fake->unwiped_slots, 1));
    CU_ASSERT(og_rig_reaches_device(&rig));
    CU_ASSERT(og_fake_reaches(&rig.fake->unwiped_slots, 0));
    CU_ASSERT_EQUAL(rig.fake->highest_slot, 0);
    og_rig_close(&rig);
}

/* Otherwise the unanswered requests would keep their slots, and a batch could wait for ever. */
static void a_service_that_answers_only_one_late_request_is_left(void)
{
    struct og_call call;

    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    CU_ASSERT(signs_on_device(&rig));
    rig.fake->most_answers = 1;
    og_lock();
    CU_ASSERT_FATAL(og_call_open(&call, rig.client, 2, OG_PATIENCE_SHORT, og_now_ns()));
    const struct og_item key = og_rsa_key_item(rig.key, OG_RSA_PRIVATE);
    og_unlock();
    for (size_t i = 0; i < call.count; i++)
        og_call_ask_rsa(&call, i, OG_RSA_PRIVATE, RSA_size(rig.rsa), &key, NULL);
    og_call_publish(&call, call.count);
    CU_ASSERT(og_call_wait(&call, 0, OG_NO_DEADLINE) && call.given_up == OG_CPU_DEADLINE);
    og_lock();
    og_call_close(&call, og_now_ns());
    og_unlock();

    rig.fake->most_answers = 2;
    CU_ASSERT(og_fake_reaches(&rig.fake->answers, 2));
    for (int i = 0; i < 1000 && rig.fake->hang_ups == 0; i++, usleep(10000)) {
        og_lock();
        og_client_check_service(rig.client, og_now_ns());
        og_unlock();
    }
    CU_ASSERT_EQUAL(rig.fake->hang_ups, 1);
    rig.fake->most_answers = 0;
    CU_ASSERT(og_rig_reaches_device(&rig));
    og_rig_close(&rig);
}

static void a_stopped_service_is_left_and_found_again(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    CU_ASSERT(signs_on_device(&rig));
    kill(rig.fake->pid, SIGSTOP);
    CU_ASSERT(og_rig_falls_back(&rig, OG_CPU_DEADLINE));
    for (int i = 0; i < 50; i++, usleep(50000))
        assert_cpu_signs(OG_CPU_DEADLINE);
    kill(rig.fake->pid, SIGCONT);
    CU_ASSERT(og_rig_reaches_device(&rig));
    CU_ASSERT_EQUAL(rig.fake->hellos, 2);
    og_rig_close(&rig);
}

static void auto_passes_over_a_device_that_is_a_cpu(void)
{
    og_rig_start(&rig, OG_OFFLOAD_AUTO);
    rig.fake->device_is_cpu = true;
    CU_ASSERT(og_rig_falls_back(&rig, OG_CPU_NO_DEVICE));
    CU_ASSERT(og_fake_reaches(&rig.fake->hang_ups, 1));
    CU_ASSERT_EQUAL(rig.fake->keys_added, 0);
    og_rig_close(&rig);
}

static void auto_does_not_send_keys_that_are_used_once(void)
{
    og_rig_start(&rig, OG_OFFLOAD_AUTO);
    CU_ASSERT(og_rig_reaches_device(&rig));
    for (int i = 0; i < 10; i++) {
        struct og_rig once = rig;
        once.key = og_rsa_key_new(rig.client, rig.rsa);
        CU_ASSERT(signs_on_cpu(&once));
        og_rsa_key_free(once.key);
    }
    CU_ASSERT_EQUAL(rig.fake->keys_added, 1);
    og_rig_close(&rig);
}

static void assert_status_fails(const char *cause)
{
    struct og_status_answer answer;

    CU_ASSERT(!og_status_query(&rig.settings, 100, &answer, NULL));
    CU_ASSERT(strstr(answer.error, rig.fake->socket) && strstr(answer.error, cause));
}

static void a_failed_status_query_says_why(void)
{
    og_rig_init_fake(&rig, OG_OFFLOAD_AUTO);
    assert_status_fails("no service is running");
    rig.fake->ignores_socket = true;
    og_fake_start(rig.fake);
    assert_status_fails("does not answer");
    og_rig_close(&rig);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(always_offloads_the_first_operation_and_wipes_it),
        OG_TEST(never_and_small_loads_leave_the_service_alone),
        OG_TEST(keys_that_the_device_cannot_serve_are_counted),
        OG_TEST(a_service_that_refuses_is_retried_sparingly),
        OG_TEST(the_service_hears_of_a_refused_keys_work),
        OG_TEST(a_service_that_hangs_up_on_every_key_holds_nobody),
        OG_TEST(an_evicted_key_is_sent_again),
        OG_TEST(more_keys_than_ids_take_turns),
        OG_TEST(no_key_repeats_the_tag_of_another),
        OG_TEST(offload_follows_a_late_killed_and_restarted_service),
        OG_TEST(always_survives_a_restart_between_operations),
        OG_TEST(a_death_ends_the_wait_before_the_deadline),
        OG_TEST(always_waits_for_a_slow_start_and_auto_does_not),
        OG_TEST(only_one_operation_waits_for_a_stalled_service),
        OG_TEST(a_service_that_answers_only_one_late_request_is_left),
        OG_TEST(a_stopped_service_is_left_and_found_again),
        OG_TEST(auto_passes_over_a_device_that_is_a_cpu),
        OG_TEST(auto_does_not_send_keys_that_are_used_once),
        OG_TEST(a_failed_status_query_says_why),
    };

    return og_test_main("client faults", tests, OG_COUNT(tests));
}
