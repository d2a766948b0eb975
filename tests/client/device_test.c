/* The client against the real service and a real device. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/transport/status_query.h"
#include "tests/client/rig.h"
#include "tests/support/keys.h"
#include "tests/support/service.h"

static struct og_test_service service;
static struct og_rig rig;
static int64_t signatures_before;

static void open_rig(int prime_bits, bool shared_wait_fd)
{
    og_rig_init(&rig, OG_OFFLOAD_ALWAYS, service.socket);
    RSA_free(rig.rsa);
    rig.rsa = og_test_key(prime_bits, prime_bits, OG_PRIME_RANDOM, RSA_F4, 0);
    rig.settings.shared_wait_fd = shared_wait_fd;
    og_rig_open(&rig);
    signatures_before = og_test_counter(service.socket, "rsa_private_ops");
}

static void close_rig(int64_t signatures)
{
    char expected[64];

    snprintf(expected, sizeof(expected), "\"rsa_private_ops\": %lld,",
             (long long)signatures_before + signatures);
    CU_ASSERT(og_test_await_status(service.socket, expected));
    og_rig_close(&rig);
}

static void each_size_works_from_the_first_operation(void)
{
    static const int prime_bits[] = {512, 521, 1024, 1536};

    for (size_t i = 0; i < OG_COUNT(prime_bits); i++) {
        open_rig(prime_bits[i], false);
        CU_ASSERT_EQUAL(og_rig_operate(&rig, OG_RSA_PRIVATE), OG_ON_DEVICE);
        CU_ASSERT_EQUAL(og_rig_operate(&rig, OG_RSA_PUBLIC), OG_ON_DEVICE);
        close_rig(1);
    }
}

static bool sign_blocking_and_in_jobs(struct og_rig *host)
{
    struct og_signer *signers = og_signers_new(host, 32, 4);
    bool held = og_rig_sign(host) == OG_ON_DEVICE && og_signers_run(signers, 32);

    return og_signers_free(signers, 32) == 128 && held;
}

static void threads_and_a_child_sign_together(void)
{
    for (int shared = 0; shared <= 1; shared++) {
        open_rig(512, shared);
        CU_ASSERT(og_holds_in_threads(sign_blocking_and_in_jobs, &rig, 4, NULL));
        CU_ASSERT(og_holds_in_child(sign_blocking_and_in_jobs, &rig));
        close_rig(5 * 129);
    }
}

static bool abandon_jobs_and_exit_with_more_in_flight(struct og_rig *host)
{
    struct og_signer *signers = og_signers_new(host, 64, 1);
    bool held = true;

    for (size_t i = 0; i < 64; i++)
        held = held && og_signer_step(&signers[i]);
    og_signers_free(signers, 64);
    struct og_signer last = og_signer_new(host, 1);
    return held && og_rig_counts(host).abandoned_jobs == 64 && sign_blocking_and_in_jobs(host) &&
           og_signer_step(&last);
}

static void abandoned_work_disturbs_nobody(void)
{
    open_rig(512, false);
    CU_ASSERT(og_holds_in_child(abandon_jobs_and_exit_with_more_in_flight, &rig));
    CU_ASSERT(sign_blocking_and_in_jobs(&rig));
    og_rig_close(&rig);
}

static void an_inconsistent_key_goes_to_the_cpu_and_status_says_so(void)
{
    struct og_status_answer answer;

    og_rig_init(&rig, OG_OFFLOAD_ALWAYS, service.socket);
    CU_ASSERT(RSA_set0_crt_params(rig.rsa, NULL, NULL, BN_dup(RSA_get0_dmp1(rig.rsa))));
    og_rig_open(&rig);
    CU_ASSERT(og_rig_falls_back(&rig, OG_CPU_KEY_REFUSED));
    og_rig_close(&rig);
    CU_ASSERT(og_test_await_status(service.socket, "\"key_refused\": 1"));

    CU_ASSERT(og_status_query(&rig.settings, 30000, &answer, NULL));
    CU_ASSERT(answer.status.totals.cpu_fallbacks[OG_CPU_KEY_REFUSED] == 1);
}

static void paused_jobs_survive_the_services_death_and_return(void)
{
    open_rig(512, false);
    struct og_signer *signers = og_signers_new(&rig, 8, 1);

    CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_DEVICE);
    kill(service.pid, SIGSTOP);
    for (size_t i = 0; i < 8; i++)
        CU_ASSERT(og_signer_step(&signers[i]));
    kill(service.pid, SIGKILL);
    CU_ASSERT(og_signers_run(signers, 8));
    CU_ASSERT_EQUAL(og_signers_free(signers, 8) + og_rig_counts(&rig).cpu[OG_RSA_PRIVATE], 8);

    og_test_service_stop(&service);
    CU_ASSERT(og_test_service_start(&service) && og_rig_reaches_device(&rig));
    signatures_before = 0;
    close_rig(1);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(each_size_works_from_the_first_operation),
        OG_TEST(threads_and_a_child_sign_together),
        OG_TEST(abandoned_work_disturbs_nobody),
        OG_TEST(an_inconsistent_key_goes_to_the_cpu_and_status_says_so),
        OG_TEST(paused_jobs_survive_the_services_death_and_return),
    };

    if (!og_test_service_start(&service))
        return og_test_skip_program("no CUDA or OpenCL device");
    int status = og_test_main("client device", tests, OG_COUNT(tests));
    return og_test_service_stop(&service) ? status : EXIT_FAILURE;
}
