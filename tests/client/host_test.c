/* Living inside another program: its forks, descriptors, limits, sandbox and user. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/client/rig.h"

enum {
    /* Ids that belong to nobody. */
    WORKER_USER = 61001,
    OTHER_USER = 61002,
};

static struct og_rig rig;

static bool sign_many(struct og_rig *host)
{
    for (int i = 0; i < 500; i++)
        if (og_rig_sign(host) != OG_ON_DEVICE)
            return false;
    return true;
}

static bool sign_inside_a_sandbox(struct og_rig *host)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {OG_COUNT(rules), rules};
    /* Through a pointer, or the sanitizer would make system calls ahead of _exit. */
    long (*volatile call)(long, ...) = syscall;
    uint8_t block[OG_NUMBER_BYTES] = {0};
    struct og_cpu_turn turn;
    bool offloaded = false;

    if (prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) != 0 ||
        prctl(PR_SET_SECCOMP, (unsigned long)SECCOMP_MODE_FILTER, &filter) != 0)
        return false;
    for (int i = 0; i < 50; i++) {
        offloaded |= og_rsa_offload(host->key, i % OG_OPERATIONS, block, block, NULL, &turn);
        og_rsa_cpu_finished(host->key, &turn);
    }
    return call(SYS_exit_group, offloaded) == 0;
}

static void a_small_load_makes_no_system_call(void)
{
    og_rig_start(&rig, OG_OFFLOAD_AUTO);
    CU_ASSERT(og_holds_in_child(sign_inside_a_sandbox, &rig));
    og_rig_close(&rig);
}

static unsigned pauser_searches;

static const struct og_pauser *find_no_pauser(void)
{
    pauser_searches++;
    return NULL;
}

static void a_small_load_is_counted_but_seldom_examined(void)
{
    const unsigned operations = 1000;
    uint8_t block[OG_NUMBER_BYTES] = {0};
    struct og_cpu_turn turn;

    og_rig_start(&rig, OG_OFFLOAD_AUTO);
    for (unsigned i = 0; i < operations; i++) {
        CU_ASSERT_FALSE(
            og_rsa_offload(rig.key, OG_RSA_PRIVATE, block, block, find_no_pauser, &turn));
        og_rsa_cpu_finished(rig.key, &turn);
    }
    CU_ASSERT_EQUAL(og_rig_counts(&rig).cpu_by_reason[OG_CPU_SMALL_LOAD], operations);
    CU_ASSERT(pauser_searches > 0 && pauser_searches < operations / 10);
    og_rig_close(&rig);
}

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
    bool clean = region_flags() == NULL && og_open_descriptors() == descriptors_before_connecting;

    og_rsa_key_free(host->key);
    og_client_free(host->client);
    return clean;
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

static void a_key_outlives_its_client(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    og_client_free(rig.client);
    rig.client = NULL;
    CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_DEVICE);
    og_rig_close(&rig);
}

static bool reuse_the_sockets_number(struct og_rig *host)
{
    int pair[2];

    closefrom(STDERR_FILENO + 1);
    bool held = og_rig_sign(host) == OG_ON_DEVICE;
    closefrom(STDERR_FILENO + 1);
    held = held && socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) == 0 && sign_many(host);
    og_rsa_key_free(host->key);
    og_client_free(host->client);
    return held && !og_is_readable(pair[1], 0) && write(pair[0], "x", 1) == 1;
}

static bool keep_off_the_standard_streams(struct og_rig *host)
{
    close(STDOUT_FILENO);
    return og_rig_sign(host) == OG_ON_DEVICE && write(STDOUT_FILENO, "x", 1) < 0;
}

static void the_hosts_descriptors_stay_its_own(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    CU_ASSERT(og_holds_in_child(reuse_the_sockets_number, &rig));
    CU_ASSERT(og_holds_in_child(keep_off_the_standard_streams, &rig));
    og_rig_close(&rig);
}

static bool falls_back_under_limit(struct og_rig *host, int resource, rlim_t limit)
{
    struct rlimit usual;

    getrlimit(resource, &usual);
    return setrlimit(resource, &(struct rlimit){limit, usual.rlim_max}) == 0 &&
           og_rig_falls_back(host, OG_CPU_NO_RESOURCES) && setrlimit(resource, &usual) == 0;
}

static bool meet_each_limit(struct og_rig *host)
{
    closefrom(STDERR_FILENO + 1);
    return falls_back_under_limit(host, RLIMIT_NOFILE, 3) &&
           falls_back_under_limit(host, RLIMIT_NOFILE, 4) &&
           falls_back_under_limit(host, RLIMIT_FSIZE, 4096) && og_rig_reaches_device(host);
}

static void resource_limits_send_work_to_the_cpu(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    CU_ASSERT(og_holds_in_child(meet_each_limit, &rig));
    og_rig_close(&rig);
}

static void ignore(int signal_number)
{
    (void)signal_number;
}

static bool sign_under_a_hail_of_signals(struct og_rig *host)
{
    const struct itimerval often = {{0, 200}, {0, 200}};

    return sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL) == 0 &&
           setitimer(ITIMER_REAL, &often, NULL) == 0 && sign_many(host);
}

static void signals_do_not_cut_a_wait_short(void)
{
    og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
    CU_ASSERT(og_holds_in_child(sign_under_a_hail_of_signals, &rig));
    og_rig_close(&rig);
}

static bool distrust(struct og_rig *host)
{
    return og_rig_falls_back(host, OG_CPU_UNTRUSTED_SERVICE) && host->fake->hellos == 0;
}

/* As an nginx worker does, dumpable again included. */
static bool drop_privileges(void)
{
    return setuid(WORKER_USER) == 0 && prctl(PR_SET_DUMPABLE, 1UL) == 0;
}

static bool distrust_as_a_worker(struct og_rig *host)
{
    return drop_privileges() && distrust(host);
}

static bool sign_as_a_worker(struct og_rig *host)
{
    return drop_privileges() && og_rig_sign(host) == OG_ON_DEVICE;
}

static bool sign_in_an_empty_chroot(struct og_rig *host)
{
    char directory[] = "/tmp/ossl-gpu-test-XXXXXX";

    return mkdtemp(directory) != NULL && chdir(directory) == 0 && rmdir(directory) == 0 &&
           chroot(".") == 0 && sign_as_a_worker(host);
}

/* As a file server does that confines itself to a user's home. */
static bool distrust_in_the_listeners_chroot(struct og_rig *host)
{
    char directory[] = "/tmp/ossl-gpu-test-XXXXXX";

    if (mkdtemp(directory) == NULL || chdir(directory) != 0 || mkdir("etc", S_IRWXU) != 0)
        return false;
    FILE *accounts = fopen("etc/passwd", "we");
    bool written = accounts != NULL && fprintf(accounts, "absent:x:%d:1::/:\n", OTHER_USER) > 0 &&
                   fclose(accounts) == 0 && chown("etc/passwd", OTHER_USER, 1) == 0;
    int parent = open("..", O_RDONLY | O_CLOEXEC);
    bool distrusted = written && chroot(".") == 0 && distrust(host);

    return unlink("etc/passwd") == 0 && rmdir("etc") == 0 &&
           unlinkat(parent, strrchr(directory, '/') + 1, AT_REMOVEDIR) == 0 && distrusted;
}

static void keys_go_only_to_root_and_the_service_user(void)
{
    static const struct {
        uint32_t listener;
        const char *service_user;
        bool (*expectation)(struct og_rig *);
    } cases[] = {
        {OTHER_USER, "ossl-gpu", distrust},
        {WORKER_USER, "ossl-gpu", distrust_as_a_worker},
        {0, "ossl-gpu", sign_as_a_worker},
        {OTHER_USER, "61002", sign_as_a_worker},
        {1, "daemon", sign_in_an_empty_chroot},
        {OTHER_USER, "absent", distrust_in_the_listeners_chroot},
    };

    if (!og_test_root_or_skip())
        return;
    for (size_t i = 0; i < OG_COUNT(cases); i++) {
        og_rig_init_fake(&rig, OG_OFFLOAD_ALWAYS);
        snprintf(rig.settings.service_user, OG_USER_NAME_BYTES, "%s", cases[i].service_user);
        rig.fake->user = cases[i].listener;
        og_fake_start(rig.fake);
        og_rig_open(&rig);
        CU_ASSERT(og_holds_in_child(cases[i].expectation, &rig));
        og_rig_close(&rig);
    }
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(a_small_load_makes_no_system_call),
        OG_TEST(a_small_load_is_counted_but_seldom_examined),
        OG_TEST(children_forked_amid_signing_get_their_own_connection),
        OG_TEST(a_child_neither_inherits_nor_disturbs_the_connection),
        OG_TEST(a_key_outlives_its_client),
        OG_TEST(the_hosts_descriptors_stay_its_own),
        OG_TEST(resource_limits_send_work_to_the_cpu),
        OG_TEST(signals_do_not_cut_a_wait_short),
        OG_TEST(keys_go_only_to_root_and_the_service_user),
    };

    return og_test_main("client host", tests, OG_COUNT(tests));
}
