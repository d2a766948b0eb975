/* A host under a seccomp filter that kills, installed before, between or after our calls. */
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client/host/lock.h"
#include "client/request/call.h"
#include "tests/client/filter.h"
#include "tests/client/rig.h"

/* What offload takes, and an RSA operation on the CPU does not. */
static const int offloads_calls[] = {
    SYS_socket, SYS_connect,    SYS_sendmsg, SYS_recvmsg,   SYS_memfd_create,   SYS_clone,
    SYS_clone3, SYS_close,      SYS_openat,  SYS_fcntl,     SYS_timerfd_create, SYS_timerfd_settime,
    SYS_fstat,  SYS_newfstatat, SYS_ppoll,   SYS_getrusage,
};

static struct og_rig rig;
static char empty_folder[] = "/tmp/og-sandbox-XXXXXX";

static void start_unrequested(void)
{
    og_rig_init_fake(&rig, OG_OFFLOAD_AUTO);
    rig.settings.offload_was_requested = false;
    rig.settings.autostart = true;
    og_fake_start(rig.fake);
}

/* The sanitizers would make system calls of their own ahead of _exit. */
static bool leave_at_once(bool held)
{
    long (*volatile call)(long, ...) = syscall;

    return call(SYS_exit_group, held ? EXIT_SUCCESS : EXIT_FAILURE) == 0;
}

static bool sign_a_little_with_no_system_call(struct og_rig *host)
{
    static const int calls[] = {SYS_exit_group, SYS_clock_gettime};
    uint8_t block[OG_NUMBER_BYTES] = {0};
    struct og_cpu_turn turn;
    bool held = og_allow_only(calls, OG_COUNT(calls));

    for (int i = 0; i < 50; i++) {
        held &= !og_rsa_offload(host->key, i % OG_OPERATIONS, block, block, NULL, &turn);
        og_rsa_cpu_finished(host->key, &turn);
    }
    return leave_at_once(held);
}

static void a_small_load_makes_no_system_call(void)
{
    start_unrequested();
    og_rig_open(&rig);
    CU_ASSERT(og_holds_in_child(sign_a_little_with_no_system_call, &rig));
    og_rig_close(&rig);
}

static bool stay_on_the_cpu_and_tear_down(struct og_rig *host)
{
    bool held = og_rig_falls_back(host, OG_CPU_SANDBOXED);

    og_rsa_key_free(host->key);
    og_client_free(host->client);
    return leave_at_once(held);
}

static bool enter_sandbox_and_work(struct og_rig *host)
{
    return og_forbid(offloads_calls, OG_COUNT(offloads_calls)) &&
           stay_on_the_cpu_and_tear_down(host);
}

static bool is_filtered(void)
{
    if (prctl(PR_GET_SECCOMP) != 0)
        og_test_skip("the tests themselves run under a seccomp filter");
    return prctl(PR_GET_SECCOMP) != 0;
}

static void a_load_under_a_filter_tries_no_socket(void)
{
    start_unrequested();
    og_rig_open(&rig);
    CU_ASSERT(og_holds_in_child(enter_sandbox_and_work, &rig));
    CU_ASSERT_EQUAL(rig.fake->connections, 0);
    og_rig_close(&rig);
}

static void a_sandboxed_child_leaves_its_parents_connection_alone(void)
{
    if (is_filtered())
        return;
    start_unrequested();
    og_rig_open(&rig);
    CU_ASSERT(og_rig_reaches_device(&rig));
    CU_ASSERT(og_holds_in_child(enter_sandbox_and_work, &rig));
    CU_ASSERT(og_rig_reaches_device(&rig) && rig.fake->connections == 1);
    og_rig_close(&rig);
}

static bool enter_sandbox_amid_offload(struct og_rig *host)
{
    struct og_signer *signers = og_signers_new(host, 2, 40);
    bool held = og_signers_run(signers, 2) && og_signer_fd(&signers[0]) >= 0 &&
                og_signer_fd(&signers[1]) >= 0 &&
                og_forbid(offloads_calls, OG_COUNT(offloads_calls));

    /* One wait context is used again, and the other is only freed. */
    signers[0].operations = 2;
    held = held && !og_signer_step(&signers[0]) && signers[0].outcomes[OG_WRONG] == 0;
    return og_signers_free(signers, 2) > 0 && held && stay_on_the_cpu_and_tear_down(host);
}

static void a_filter_may_come_after_offload_has_begun(void)
{
    if (is_filtered())
        return;
    start_unrequested();
    og_rig_open(&rig);
    CU_ASSERT(og_holds_in_child(enter_sandbox_amid_offload, &rig));
    og_rig_close(&rig);
}

/* As at the end of an AES stream, which waits for the keystream that it asked for earlier. */
static bool wait_for_an_answer_from_before_the_filter(struct og_rig *host)
{
    struct og_call call;
    bool held = og_rig_reaches_device(host);

    host->fake->holds_answers = true;
    og_lock();
    held = held && og_call_open(&call, host->client, 1, OG_PATIENCE_LONG, og_now_ns());
    og_unlock();
    if (!held)
        return false;
    og_call_ask_aes(&call, 0, &(struct og_aes_request){.length = OG_BLOCK_BYTES});
    og_call_publish(&call, 1);
    return leave_at_once(og_forbid(offloads_calls, OG_COUNT(offloads_calls)) &&
                         !og_call_wait(&call, og_now_ns(), og_now_ns() + 20 * OG_NS_PER_MS));
}

static void a_filter_may_come_while_a_request_is_out(void)
{
    if (is_filtered())
        return;
    start_unrequested();
    og_rig_open(&rig);
    CU_ASSERT(og_holds_in_child(wait_for_an_answer_from_before_the_filter, &rig));
    og_rig_close(&rig);
}

static bool load_where_even_asking_kills(struct og_rig *host)
{
    static const int calls[] = {SYS_prctl, SYS_socket, SYS_madvise};

    if (!og_forbid(calls, OG_COUNT(calls)))
        return false;
    og_rig_open(host);
    return stay_on_the_cpu_and_tear_down(host);
}

static void a_filter_from_before_loading_is_not_even_asked_about(void)
{
    start_unrequested();
    CU_ASSERT(og_holds_in_child(load_where_even_asking_kills, &rig));
    og_rig_close(&rig);
}

static bool work_on_a_machine_with_nothing_to_offload_to(struct og_rig *host)
{
    static const int calls[] = {SYS_prctl, SYS_socket};

    host->settings.socket[0] = '\0';
    /* An empty root shows neither a GPU nor a service. */
    if (chroot(empty_folder) != 0)
        return false;
    og_rig_open(host);
    return leave_at_once(og_forbid(calls, OG_COUNT(calls)) &&
                         og_rig_falls_back(host, OG_CPU_NO_DEVICE));
}

static void with_no_gpu_or_service_a_later_filter_is_not_asked_about(void)
{
    if (!og_test_root_or_skip() || is_filtered())
        return;
    start_unrequested();
    CU_ASSERT_FATAL(mkdtemp(empty_folder) != NULL);
    CU_ASSERT(og_holds_in_child(work_on_a_machine_with_nothing_to_offload_to, &rig));
    rmdir(empty_folder);
    og_rig_close(&rig);
}

static bool offload_under_a_mild_filter(struct og_rig *host)
{
    static const int calls[] = {SYS_reboot};

    if (!og_forbid(calls, OG_COUNT(calls)))
        return false;
    og_rig_open(host);
    return og_rig_reaches_device(host);
}

static void setting_offload_or_socket_overrides_the_caution(void)
{
    char error[OG_SETTING_ERROR_BYTES];

    start_unrequested();
    CU_ASSERT(og_settings_set(&rig.settings, "offload", "auto", error));
    CU_ASSERT(og_holds_in_child(offload_under_a_mild_filter, &rig));
    rig.settings.offload_was_requested = false;
    CU_ASSERT(og_settings_set(&rig.settings, "socket", rig.fake->socket, error));
    CU_ASSERT(og_holds_in_child(offload_under_a_mild_filter, &rig));
    og_rig_close(&rig);
}

int main(void)
{
    static const struct og_test tests[] = {
        /* These two come first, while this process has not loaded a client. */
        OG_TEST(a_filter_from_before_loading_is_not_even_asked_about),
        OG_TEST(with_no_gpu_or_service_a_later_filter_is_not_asked_about),
        OG_TEST(a_small_load_makes_no_system_call),
        OG_TEST(a_load_under_a_filter_tries_no_socket),
        OG_TEST(a_sandboxed_child_leaves_its_parents_connection_alone),
        OG_TEST(a_filter_may_come_after_offload_has_begun),
        OG_TEST(a_filter_may_come_while_a_request_is_out),
        OG_TEST(setting_offload_or_socket_overrides_the_caution),
    };

    return og_test_main("client sandbox", tests, OG_COUNT(tests));
}
