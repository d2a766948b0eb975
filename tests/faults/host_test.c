/* What a program that offloads through gpu.so may do, and what it must not notice. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <openssl/rsa.h>

#include "base/wait.h"
#include "tests/provider/operation.h"
#include "tests/support/service.h"

enum {
    WATCHED_DESCRIPTORS = 256,
    WATCH_US = 400000,
};

static struct og_pair pair;
static struct og_test_service service;

static bool signs_with(struct og_work expected)
{
    struct og_work before = og_work_so_far(og_subject);

    return og_signs_like_reference(og_subject, pair.subject, pair.reference, 1) &&
           og_work_since_is(og_subject, before, expected);
}

static bool offloads(void)
{
    return signs_with((struct og_work){.device_private = 1});
}

/* The child loads the provider afresh and leaves by `exit`. It must succeed, and print nothing. */
static bool holds_in_new_program(bool (*body)(void))
{
    int output = memfd_create("output", MFD_CLOEXEC), status = -1;

    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        alarm(120);
        dup2(output, STDOUT_FILENO);
        dup2(output, STDERR_FILENO);
        og_subject = og_library_on_socket(service.socket);
        pair = (struct og_pair){og_plain_key(og_reference), og_plain_key(og_subject)};
        exit(body() ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    waitpid(child, &status, 0);
    char text[4096];
    ssize_t length = pread(output, text, sizeof(text), 0);
    printf("%.*s", (int)length, text);
    close(output);
    return status == 0 && length == 0;
}

static pid_t forked = -1;

static int fork_once(EVP_PKEY_CTX *generation)
{
    (void)generation;
    if (forked >= 0)
        return 1;
    forked = fork();
    return forked >= 0 && offloads();
}

static bool fork_while_generating(void)
{
    EVP_PKEY_CTX *generation = EVP_PKEY_CTX_new_from_name(og_subject, "RSA", NULL);
    EVP_PKEY *key = NULL;
    int status = 0;
    bool good = offloads() && EVP_PKEY_keygen_init(generation) > 0 &&
                EVP_PKEY_CTX_set_rsa_keygen_bits(generation, 1024) > 0;

    EVP_PKEY_CTX_set_cb(generation, fork_once);
    good = good && EVP_PKEY_generate(generation, &key) > 0 && forked >= 0 && offloads();
    EVP_PKEY_free(key);
    EVP_PKEY_CTX_free(generation);
    return good && (forked == 0 || (waitpid(forked, &status, 0) == forked && status == 0));
}

static void both_sides_of_a_fork_inside_a_callback_offload(void)
{
    CU_ASSERT(holds_in_new_program(fork_while_generating));
}

static bool offload_without_environment(void)
{
    return clearenv() == 0 && offloads();
}

static void a_cleared_environment_changes_nothing(void)
{
    CU_ASSERT(holds_in_new_program(offload_without_environment));
}

static bool keep_signal_state(void)
{
    struct sigaction before[NSIG] = {0};
    sigset_t mask_before, mask;

    sigprocmask(SIG_SETMASK, NULL, &mask_before);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    bool same = offloads() && sigprocmask(SIG_SETMASK, NULL, &mask) == 0;
    for (int number = 1; same && number < NSIG; number++) {
        struct sigaction now = {0};
        sigaction(number, NULL, &now);
        same = now.sa_handler == before[number].sa_handler &&
               now.sa_flags == before[number].sa_flags &&
               sigismember(&mask, number) == sigismember(&mask_before, number);
    }
    return same;
}

static void signal_handlers_and_masks_stay_as_they_were(void)
{
    CU_ASSERT(holds_in_new_program(keep_signal_state));
}

static bool open_only_what_closes_on_exec(void)
{
    int before[WATCHED_DESCRIPTORS];
    unsigned opened = 0;

    for (int descriptor = 0; descriptor < WATCHED_DESCRIPTORS; descriptor++)
        before[descriptor] = fcntl(descriptor, F_GETFD);
    bool good = offloads();
    for (int descriptor = 0; descriptor < WATCHED_DESCRIPTORS; descriptor++) {
        int flags = fcntl(descriptor, F_GETFD);
        opened += flags != before[descriptor];
        good &= flags == before[descriptor] || flags == FD_CLOEXEC;
    }
    return good && opened > 0;
}

static void the_connection_closes_on_exec(void)
{
    CU_ASSERT(holds_in_new_program(open_only_what_closes_on_exec));
}

static uint64_t processor_ns(pid_t process)
{
    struct timespec used;
    clockid_t clock;

    if (clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &used) != 0)
        abort();
    return used.tv_sec * OG_NS_PER_S + used.tv_nsec;
}

/* A busy machine can only lower the time that is measured. */
static bool rests(pid_t process)
{
    uint64_t before_ns = processor_ns(process);

    usleep(WATCH_US);
    return processor_ns(process) - before_ns < WATCH_US * OG_NS_PER_US / 10;
}

static bool watch_idle_service_and_waiting_caller(void)
{
    pid_t caller = getpid();
    int status = -1;

    if (!offloads() || usleep(WATCH_US) != 0 || !rests(service.pid))
        return false;
    kill(service.pid, SIGSTOP);
    pid_t watcher = fork();
    if (watcher == 0) {
        bool rested = rests(caller);
        _exit(kill(service.pid, SIGCONT) == 0 && rested ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    return og_signs_like_reference(og_subject, pair.subject, pair.reference, 2) &&
           waitpid(watcher, &status, 0) == watcher && status == 0;
}

static void an_idle_service_and_a_waiting_caller_sleep(void)
{
    CU_ASSERT(holds_in_new_program(watch_idle_service_and_waiting_caller));
}

static bool outlive_service(void)
{
    return offloads() && kill(service.pid, SIGKILL) == 0;
}

static void exit_is_silent_after_the_service_has_gone(void)
{
    CU_ASSERT(holds_in_new_program(outlive_service));
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(both_sides_of_a_fork_inside_a_callback_offload),
        OG_TEST(a_cleared_environment_changes_nothing),
        OG_TEST(signal_handlers_and_masks_stay_as_they_were),
        OG_TEST(the_connection_closes_on_exec),
        OG_TEST(an_idle_service_and_a_waiting_caller_sleep),
        OG_TEST(exit_is_silent_after_the_service_has_gone), /* last: it kills the service */
    };

    og_forget_overrides();
    if (!og_test_service_start(&service))
        return EXIT_FAILURE;
    og_reference = og_library_without_gpu("");
    int status = og_test_main("host", tests, OG_COUNT(tests));
    OSSL_LIB_CTX_free(og_reference);
    og_test_service_stop(&service);
    return status;
}
