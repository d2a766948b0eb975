/* Async jobs against a scripted service. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "client/state.h"
#include "tests/client/rig.h"

enum {
    /* Longer than the timer is ever armed for at first. */
    PAST_THE_TIMER_MS = 80,
    PATIENCE_MS = 10000,
};

static struct og_rig rig;
static struct og_signer signer;

static void start_with_one_job(enum og_offload offload, unsigned operations)
{
    og_rig_start(&rig, offload);
    signer = og_signer_new(&rig, operations);
}

static void finish(unsigned on_device, unsigned on_cpu)
{
    CU_ASSERT_PTR_NULL(signer.job);
    CU_ASSERT_EQUAL(signer.outcomes[OG_ON_DEVICE], on_device);
    CU_ASSERT_EQUAL(signer.outcomes[OG_ON_CPU], on_cpu);
    ASYNC_WAIT_CTX_free(signer.context);
    og_rig_close(&rig);
}

static void each_job_keeps_its_own_descriptor_until_freed(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_DEVICE);
    unsigned descriptors = og_open_descriptors();
    struct og_signer *signers = og_signers_new(&rig, 600, 20);

    CU_ASSERT(og_signers_run(signers, 600));
    CU_ASSERT_EQUAL(og_open_descriptors(), descriptors + 600);
    CU_ASSERT_EQUAL(fcntl(og_signer_fd(&signers[0]), F_GETFD), FD_CLOEXEC);
    usleep(PAST_THE_TIMER_MS * 1000);
    for (size_t i = 0; i < 600; i++)
        CU_ASSERT_FALSE(og_is_readable(og_signer_fd(&signers[i]), 0));
    CU_ASSERT_EQUAL(og_signers_free(signers, 600), 600 * 20);
    CU_ASSERT_EQUAL(og_open_descriptors(), descriptors);
    og_rig_close(&rig);
}

static bool run_jobs_on_one_descriptor(struct og_rig *host)
{
    struct og_signer *signers = og_signers_new(host, 300, 20);
    bool shared = og_signers_run(signers, 300);

    for (size_t i = 1; i < 300; i++)
        shared = shared && og_signer_fd(&signers[i]) == og_signer_fd(&signers[0]);
    return og_signers_free(signers, 300) == 300 * 20 && shared;
}

static void start_sharing(void)
{
    og_rig_init_fake(&rig, OG_OFFLOAD_ALWAYS);
    rig.settings.shared_wait_fd = true;
    og_fake_start(rig.fake);
    og_rig_open(&rig);
}

static void jobs_of_a_thread_can_share_a_descriptor(void)
{
    start_sharing();
    CU_ASSERT(og_holds_in_threads(run_jobs_on_one_descriptor, &rig, 3, NULL));
    CU_ASSERT_EQUAL(rig.fake->wakers_added, 3);
    og_rig_close(&rig);
}

static void a_shared_descriptor_is_quiet_while_nothing_is_answered(void)
{
    start_sharing();
    struct og_signer *signers = og_signers_new(&rig, 10, 1);
    unsigned wake_ups = 0;

    rig.fake->device_is_cpu = true;
    rig.fake->holds_answers = true;
    for (size_t i = 0; i < 10; i++)
        CU_ASSERT(og_signer_step(&signers[i]));
    for (uint64_t end_ns = og_now_ns() + 300 * OG_NS_PER_MS; og_now_ns() < end_ns; wake_ups++) {
        CU_ASSERT(og_is_readable(og_signer_fd(&signers[0]), PATIENCE_MS));
        for (size_t i = 0; i < 10; i++)
            og_signer_step(&signers[i]);
    }
    /* At most one in each tick of 4 ms. */
    CU_ASSERT(wake_ups <= 80);
    rig.fake->holds_answers = false;
    CU_ASSERT(og_signers_run(signers, 10));
    CU_ASSERT_EQUAL(og_signers_free(signers, 10), 10);
    og_rig_close(&rig);
}

/* The highest descriptor that 2,000 jobs are given, or -1 if they fail. */
static int highest_descriptor_of_many_jobs(struct og_rig *host)
{
    struct og_signer *signers = og_signers_new(host, 2000, 3);
    struct rlimit files;
    int highest = -1;

    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    bool ran = setrlimit(RLIMIT_NOFILE, &files) == 0 && og_signers_run(signers, 2000);
    for (size_t i = 0; i < 2000; i++)
        if (og_signer_fd(&signers[i]) > highest)
            highest = og_signer_fd(&signers[i]);
    return og_signers_free(signers, 2000) == 6000 && ran ? highest : -1;
}

static bool stay_within_select(struct og_rig *host)
{
    closefrom(STDERR_FILENO + 1);
    int highest = highest_descriptor_of_many_jobs(host);
    return highest > 0 && highest < FD_SETSIZE;
}

static bool never_share_beside_epoll(struct og_rig *host)
{
    return epoll_create1(0) >= 0 && highest_descriptor_of_many_jobs(host) > 2000;
}

static bool never_share_beside_a_network_socket(struct og_rig *host)
{
    return socket(AF_INET, SOCK_DGRAM, 0) >= 0 && highest_descriptor_of_many_jobs(host) > 2000;
}

static void only_a_program_that_is_no_server_shares_unasked(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    CU_ASSERT(og_holds_in_child(stay_within_select, &rig));
    CU_ASSERT(og_holds_in_child(never_share_beside_epoll, &rig));
    CU_ASSERT(og_holds_in_child(never_share_beside_a_network_socket, &rig));
    og_rig_close(&rig);
}

static void a_job_resumed_early_pauses_again(void)
{
    unsigned pauses = 0;

    start_with_one_job(OG_OFFLOAD_ALWAYS, 1);
    rig.fake->holds_answers = true;
    while (pauses < 5000 && og_signer_step(&signer))
        pauses++;
    CU_ASSERT_EQUAL(pauses, 5000);
    rig.fake->holds_answers = false;
    CU_ASSERT(og_signers_run(&signer, 1));
    finish(1, 0);
}

static void a_late_fire_does_not_outlive_its_job(void)
{
    uint64_t started_ns = og_now_ns();

    start_with_one_job(OG_OFFLOAD_ALWAYS, 1);
    rig.fake->holds_fires = true;
    CU_ASSERT(og_signer_step(&signer));
    CU_ASSERT(og_fake_reaches(&rig.fake->answers, 1));
    /* Resumed between the answer and the fire, unless a loaded machine has let the timer run out.
     */
    bool paused = og_signer_step(&signer);
    CU_ASSERT(paused || og_now_ns() - started_ns >= 50 * OG_NS_PER_MS);
    rig.fake->holds_fires = !paused;
    CU_ASSERT(!paused || og_signers_run(&signer, 1));
    CU_ASSERT_FALSE(og_is_readable(og_signer_fd(&signer), PAST_THE_TIMER_MS));
    finish(1, 0);
}

static void a_lost_fire_still_wakes_the_job(void)
{
    start_with_one_job(OG_OFFLOAD_ALWAYS, 2);
    rig.fake->holds_fires = true;
    CU_ASSERT(og_signers_run(&signer, 1));
    finish(2, 0);
}

static void a_stalled_service_wakes_the_job_and_then_stays_silent(void)
{
    start_with_one_job(OG_OFFLOAD_ALWAYS, 5);
    rig.fake->holds_answers = true;
    CU_ASSERT(og_signers_run(&signer, 1));
    CU_ASSERT_EQUAL(og_rig_counts(&rig).cpu_by_reason[OG_CPU_DEADLINE], 5);
    CU_ASSERT(og_fake_reaches(&rig.fake->wakers_dropped, 1));
    rig.fake->holds_answers = false;
    CU_ASSERT(og_fake_reaches(&rig.fake->answers, 1));
    CU_ASSERT_FALSE(og_is_readable(og_signer_fd(&signer), PAST_THE_TIMER_MS));
    finish(0, 5);
}

static void a_killed_service_wakes_the_job(void)
{
    start_with_one_job(OG_OFFLOAD_ALWAYS, 1);
    rig.fake->holds_answers = true;
    CU_ASSERT(og_signer_step(&signer));
    og_fake_kill(rig.fake);
    CU_ASSERT(og_signers_run(&signer, 1));
    CU_ASSERT_EQUAL(og_rig_counts(&rig).cpu_by_reason[OG_CPU_NO_SERVICE], 1);
    finish(0, 1);
}

static bool sign_with_pausing_blocked(struct og_rig *host)
{
    struct timespec used;

    (void)host;
    signer.blocks_pausing = true;
    bool paused = og_signer_step(&signer);
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return !paused && used.tv_sec == 0 && used.tv_nsec < (long)(100 * OG_NS_PER_MS);
}

static bool answer_after_a_while(struct og_rig *host)
{
    usleep(400000);
    host->fake->holds_answers = false;
    return true;
}

static void a_blocked_pause_sleeps_instead_of_spinning(void)
{
    start_with_one_job(OG_OFFLOAD_ALWAYS, 1);
    CU_ASSERT(og_signers_run(&signer, 1));
    rig.fake->holds_answers = true;
    CU_ASSERT(og_holds_in_threads(sign_with_pausing_blocked, &rig, 1, answer_after_a_while));
    CU_ASSERT_FALSE(og_is_readable(og_signer_fd(&signer), PAST_THE_TIMER_MS));
    finish(2, 0);
}

static void a_late_fire_does_not_outlive_a_job_that_blocked(void)
{
    start_with_one_job(OG_OFFLOAD_ALWAYS, 1);
    CU_ASSERT(og_signers_run(&signer, 1));
    rig.fake->holds_answers = true;
    rig.fake->holds_fires = true;
    CU_ASSERT(og_holds_in_threads(sign_with_pausing_blocked, &rig, 1, answer_after_a_while));
    CU_ASSERT(og_fake_reaches(&rig.fake->wakers_dropped, 1));
    rig.fake->holds_fires = false;
    CU_ASSERT_FALSE(og_is_readable(og_signer_fd(&signer), PAST_THE_TIMER_MS));
    finish(2, 0);
}

static int never_called(void *argument)
{
    (void)argument;
    abort();
}

static void a_wait_context_with_a_callback_blocks(void)
{
    start_with_one_job(OG_OFFLOAD_ALWAYS, 3);
    ASYNC_WAIT_CTX_set_callback(signer.context, never_called, NULL);
    CU_ASSERT_FALSE(og_signer_step(&signer));
    CU_ASSERT_EQUAL(og_signer_fd(&signer), -1);
    finish(3, 0);
}

/* In a child, because OpenSSL leaks every job that is never resumed. */
static bool abandon_jobs_until_none_pauses(struct og_rig *host)
{
    bool held = og_rig_sign(host) == OG_ON_DEVICE;
    unsigned descriptors = og_open_descriptors();
    unsigned abandoned = 0;

    for (bool paused = true; paused && abandoned <= OG_MOST_ABANDONED_JOBS; abandoned += paused) {
        signer = og_signer_new(host, 1);
        paused = og_signer_step(&signer);
        if (paused && abandoned % 16 == 0)
            og_is_readable(og_signer_fd(&signer), PATIENCE_MS);
        ASYNC_WAIT_CTX_free(signer.context);
    }
    held = held && abandoned == OG_MOST_ABANDONED_JOBS && signer.outcomes[OG_ON_DEVICE] == 1 &&
           og_rig_counts(host).abandoned_jobs == abandoned && og_open_descriptors() == descriptors;

    usleep(5000);
    held = held && og_rig_sign(host) == OG_ON_DEVICE && host->fake->highest_slot < abandoned / 2 &&
           og_fake_reaches(&host->fake->wakers_dropped, abandoned) &&
           og_fake_reaches(&host->fake->unwiped_slots, 0);
    og_rsa_key_free(host->key);
    og_client_free(host->client);
    return held && og_fake_reaches(&host->fake->hang_ups, 1);
}

static void abandoned_jobs_leave_nothing_and_are_bounded(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    CU_ASSERT(og_holds_in_child(abandon_jobs_until_none_pauses, &rig));
    og_rig_close(&rig);
}

/* The parent's timer wakes it. From then on it has a timer of its own. */
static bool resume_the_parents_job(struct og_rig *host)
{
    int parents = dup(og_signer_fd(&signer));
    bool woken = og_is_readable(parents, PATIENCE_MS);

    host->fake->holds_answers = false;
    return woken && og_signers_run(&signer, 1) && signer.outcomes[OG_ON_DEVICE] == 2 &&
           !og_is_readable(og_signer_fd(&signer), 0) && og_is_readable(parents, 0);
}

static bool drop_the_parents_job(struct og_rig *host)
{
    ASYNC_WAIT_CTX_free(signer.context);
    return og_rig_counts(host).abandoned_jobs == 0;
}

static void a_job_paused_across_fork_finishes_on_both_sides(void)
{
    start_with_one_job(OG_OFFLOAD_ALWAYS, 2);
    rig.fake->holds_answers = true;
    CU_ASSERT(og_signer_step(&signer));
    CU_ASSERT(og_holds_in_child(drop_the_parents_job, &rig));
    CU_ASSERT(og_holds_in_child(resume_the_parents_job, &rig));
    CU_ASSERT(og_signers_run(&signer, 1));
    finish(2, 0);
}

static bool are_armed_for_hours(const int *timers, size_t count)
{
    struct itimerspec left;

    for (size_t i = 0; i < count; i++)
        if (timerfd_gettime(timers[i], &left) != 0 || left.it_value.tv_sec < 3600)
            return false;
    return true;
}

static bool reuse_numbers_for_timers(struct og_rig *host)
{
    const struct itimerspec hours = {.it_value = {.tv_sec = 7200}};
    int timers[4];

    closefrom(STDERR_FILENO + 1);
    struct og_signer *signers = og_signers_new(host, 6, 1);
    bool held = og_signers_run(signers, 6) && og_signer_step(&signers[0]);
    closefrom(STDERR_FILENO + 1);
    for (size_t i = 0; i < OG_COUNT(timers); i++) {
        timers[i] = timerfd_create(CLOCK_MONOTONIC, 0);
        timerfd_settime(timers[i], 0, &hours, NULL);
    }
    /* One job was paused, one starts anew, and the others' numbers go to the host and to us. */
    while (og_signer_step(&signers[0]))
        usleep(100);
    held = held && og_signers_run(&signers[1], 2);
    for (size_t i = 3; i < 6; i++) {
        ASYNC_WAIT_CTX_free(signers[i].context);
        signers[i].context = NULL;
    }
    int kept = og_signer_fd(&signers[1]);
    held = held && og_signers_run(&signers[1], 1) && og_signer_fd(&signers[1]) == kept;
    return og_signers_free(signers, 6) == 10 && held &&
           are_armed_for_hours(timers, OG_COUNT(timers));
}

static bool run_out_of_descriptors(struct og_rig *host)
{
    const struct rlimit few = {16, 16};
    struct og_signer *signers = og_signers_new(host, 16, 2);

    closefrom(STDERR_FILENO + 1);
    return setrlimit(RLIMIT_NOFILE, &few) == 0 && og_signers_run(signers, 16) &&
           og_signer_fd(&signers[15]) == -1 && og_signers_free(signers, 16) == 32;
}

static void the_host_may_close_or_use_up_descriptors(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    CU_ASSERT(og_holds_in_child(reuse_numbers_for_timers, &rig));
    CU_ASSERT(og_holds_in_child(run_out_of_descriptors, &rig));
    og_rig_close(&rig);
}

static void auto_finds_the_jobs_that_the_first_one_hides(void)
{
    og_rig_start(&rig, OG_OFFLOAD_AUTO);
    struct og_signer *signers = og_signers_new(&rig, 32, 200);

    CU_ASSERT(og_signers_run(signers, 32));
    CU_ASSERT(signers[0].outcomes[OG_ON_CPU] > 0 && signers[0].outcomes[OG_ON_DEVICE] > 0);
    CU_ASSERT(og_signers_free(signers, 32) > 32 * 200 * 9 / 10);
    og_rig_close(&rig);
}

static size_t routes_that_watch_the_pace(void)
{
    const struct og_activity *activity = &rig.client->activity;
    size_t count = 0;

    for (size_t i = 0; i < OG_COUNT(activity->routes); i++)
        count += activity->routes[i].pace.samples > 0;
    return count;
}

static void auto_watches_for_a_surge_of_jobs_but_not_of_blocking_calls(void)
{
    start_with_one_job(OG_OFFLOAD_AUTO, 3);
    og_fake_kill(rig.fake);
    for (int i = 0; i < 3; i++)
        CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_CPU);
    CU_ASSERT_EQUAL(routes_that_watch_the_pace(), 0);
    CU_ASSERT_FALSE(og_signer_step(&signer));
    CU_ASSERT_EQUAL(routes_that_watch_the_pace(), 1);
    finish(0, 3);
}

/* HAProxy aborts on a descriptor in the wait context that no pause has told it of. */
static void a_job_that_never_pauses_leaves_no_descriptor(void)
{
    start_with_one_job(OG_OFFLOAD_ALWAYS, 1);
    CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_DEVICE);
    og_fake_kill(rig.fake);
    CU_ASSERT_FALSE(og_signer_step(&signer));
    CU_ASSERT_EQUAL(og_signer_fd(&signer), -1);
    finish(0, 1);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(each_job_keeps_its_own_descriptor_until_freed),
        OG_TEST(jobs_of_a_thread_can_share_a_descriptor),
        OG_TEST(a_shared_descriptor_is_quiet_while_nothing_is_answered),
        OG_TEST(only_a_program_that_is_no_server_shares_unasked),
        OG_TEST(a_job_resumed_early_pauses_again),
        OG_TEST(a_late_fire_does_not_outlive_its_job),
        OG_TEST(a_lost_fire_still_wakes_the_job),
        OG_TEST(a_stalled_service_wakes_the_job_and_then_stays_silent),
        OG_TEST(a_killed_service_wakes_the_job),
        OG_TEST(a_job_that_never_pauses_leaves_no_descriptor),
        OG_TEST(a_blocked_pause_sleeps_instead_of_spinning),
        OG_TEST(a_late_fire_does_not_outlive_a_job_that_blocked),
        OG_TEST(a_wait_context_with_a_callback_blocks),
        OG_TEST(abandoned_jobs_leave_nothing_and_are_bounded),
        OG_TEST(a_job_paused_across_fork_finishes_on_both_sides),
        OG_TEST(the_host_may_close_or_use_up_descriptors),
        OG_TEST(auto_finds_the_jobs_that_the_first_one_hides),
        OG_TEST(auto_watches_for_a_surge_of_jobs_but_not_of_blocking_calls),
    };

    return og_test_main("client async", tests, OG_COUNT(tests));
}
