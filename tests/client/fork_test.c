/* Children of a program that offloads, however and whenever they are forked. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/host/lock.h"
#include "tests/client/filter.h"
#include "tests/client/rig.h"

static struct og_rig rig;

static bool count_from_zero_and_sign(struct og_rig *host)
{
    return og_rig_counts(host).device[OG_RSA_PRIVATE] == 0 && og_rig_sign(host) == OG_ON_DEVICE &&
           og_rig_counts(host).device[OG_RSA_PRIVATE] == 1;
}

static _Atomic unsigned signing_threads;
static _Atomic bool forks_are_done;

static bool sign_until_forks_are_done(struct og_rig *host)
{
    bool held = og_rig_sign(host) == OG_ON_DEVICE;

    signing_threads++;
    while (held && !forks_are_done)
        held = og_rig_sign(host) == OG_ON_DEVICE;
    return held;
}

static bool fork_repeatedly(struct og_rig *host)
{
    /* A thread allocates on its first operation, and the sanitizer's allocator is not fork-safe. */
    bool held = og_fake_reaches(&signing_threads, 4);

    for (int i = 0; i < 20 && held; i++)
        held = og_holds_in_child(count_from_zero_and_sign, host);
    forks_are_done = true;
    return held;
}

static void children_forked_amid_signing_get_their_own_connection(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    CU_ASSERT(og_holds_in_threads(sign_until_forks_are_done, &rig, 4, fork_repeatedly));
    CU_ASSERT_EQUAL(rig.fake->hellos, 21);
    og_rig_close(&rig);
}

/* The flags of the shared region's mapping, or NULL if there is none. */
static const char *region_flags(void)
{
    static char line[512];
    FILE *maps = fopen("/proc/self/smaps", "re");
    bool in_region = false, found = false;

    while (maps != NULL && !found && fgets(line, sizeof(line), maps) != NULL) {
        in_region = in_region || strstr(line, "memfd:ossl-gpu") != NULL;
        found = in_region && strstr(line, "VmFlags:") != NULL;
    }
    if (maps != NULL)
        fclose(maps);
    return found ? line : NULL;
}

static unsigned descriptors_before_connecting;

static bool inherit_nothing_and_tear_down(struct og_rig *host)
{
    bool unmapped = region_flags() == NULL;

    og_rsa_key_free(host->key);
    og_client_free(host->client);
    return unmapped && og_open_descriptors() == descriptors_before_connecting;
}

static void a_child_neither_inherits_nor_disturbs_the_connection(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    descriptors_before_connecting = og_open_descriptors();
    CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_DEVICE);
    const char *flags = region_flags();
    CU_ASSERT(flags != NULL && strstr(flags, " dd") != NULL);

    CU_ASSERT(og_holds_in_child(inherit_nothing_and_tear_down, &rig));
    CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_DEVICE);
    CU_ASSERT(rig.fake->hellos == 1 && rig.fake->keys_dropped == 0);
    og_rig_close(&rig);
    CU_ASSERT(region_flags() == NULL && og_open_descriptors() == descriptors_before_connecting);
}

static pid_t clone_directly(void)
{
    return (pid_t)syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL);
}

static bool signs_and_tears_down_after(pid_t (*make_child)(void))
{
    int status = -1;
    pid_t child = make_child();

    if (child == 0) {
        alarm(60);
        bool signed_once = count_from_zero_and_sign(&rig);
        og_rsa_key_free(rig.key);
        og_client_free(rig.client);
        _exit(signed_once ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static void forks_that_run_no_handlers_are_noticed(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_DEVICE);
    CU_ASSERT(signs_and_tears_down_after(_Fork));
    CU_ASSERT(signs_and_tears_down_after(clone_directly));
    CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_DEVICE);
    CU_ASSERT_EQUAL(rig.fake->hellos, 3);
    og_rig_close(&rig);
}

static void a_fork_neither_waits_for_our_lock_nor_inherits_it(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_DEVICE);
    og_lock();
    bool held = signs_and_tears_down_after(fork);
    og_unlock();
    CU_ASSERT(held);
    og_rig_close(&rig);
}

static _Atomic unsigned signatures_in_handlers;

static void sign_in_handler(void)
{
    signatures_in_handlers += og_rig_sign(&rig) == OG_ON_DEVICE;
}

static bool have_signed_twice(struct og_rig *host)
{
    return signatures_in_handlers == 2 && og_rig_counts(host).device[OG_RSA_PRIVATE] == 1;
}

static bool fork_with_handlers_that_sign(struct og_rig *host)
{
    return pthread_atfork(sign_in_handler, sign_in_handler, sign_in_handler) == 0 &&
           og_holds_in_child(have_signed_twice, host) && signatures_in_handlers == 2;
}

static void the_hosts_own_handlers_may_sign(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    CU_ASSERT(og_holds_in_child(fork_with_handlers_that_sign, &rig));
    og_rig_close(&rig);
}

static bool sign_once(struct og_rig *host)
{
    return og_rig_sign(host) == OG_ON_DEVICE;
}

static bool start_threads_that_sign(struct og_rig *host)
{
    return og_holds_in_threads(sign_once, host, 8, NULL) &&
           og_rig_counts(host).device[OG_RSA_PRIVATE] == 8;
}

static void a_childs_threads_may_all_be_the_first(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_DEVICE);
    for (int i = 0; i < 10; i++)
        CU_ASSERT(og_holds_in_child(start_threads_that_sign, &rig));
    CU_ASSERT_EQUAL(rig.fake->hellos, 11);
    og_rig_close(&rig);
}

static bool run_again_without_the_advice(struct og_rig *host)
{
    (void)host;
    if (og_refuse_advice(MADV_WIPEONFORK))
        execl("/proc/self/exe", "fork_test", "again", (char *)NULL);
    return false;
}

static void all_that_holds_on_a_kernel_that_cannot_wipe_on_fork(void)
{
    CU_ASSERT(og_holds_in_child(run_again_without_the_advice, &rig));
}

int main(int argc, char **argv)
{
    static const struct og_test tests[] = {
        OG_TEST(children_forked_amid_signing_get_their_own_connection),
        OG_TEST(a_child_neither_inherits_nor_disturbs_the_connection),
        OG_TEST(forks_that_run_no_handlers_are_noticed),
        OG_TEST(a_fork_neither_waits_for_our_lock_nor_inherits_it),
        OG_TEST(the_hosts_own_handlers_may_sign),
        OG_TEST(a_childs_threads_may_all_be_the_first),
        OG_TEST(all_that_holds_on_a_kernel_that_cannot_wipe_on_fork), /* last */
    };

    if (argc == 1)
        return og_test_main("client fork", tests, OG_COUNT(tests));
    if (madvise(NULL, 0, MADV_WIPEONFORK) == 0)
        return EXIT_FAILURE;
    unsetenv("OSSL_GPU_TEST_ONLY");
    return og_test_main(argv[1], tests, OG_COUNT(tests) - 1);
}
