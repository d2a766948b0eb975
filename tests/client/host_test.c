/* Living inside another program: its descriptors, limits, signals, threads and user. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include "client/host/lock.h"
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

/* Any cancellation point would end the thread here. */
static void *work_with_cancellation_pending(void *finished)
{
    struct og_signer blocked = og_signer_new(&rig, 2);

    pthread_cancel(pthread_self());
    og_rig_open(&rig);
    bool held = og_rig_sign(&rig) == OG_ON_DEVICE;
    struct og_signer *signers = og_signers_new(&rig, 4, 5);
    for (size_t i = 0; i < 4; i++)
        while (og_signer_step(&signers[i]))
            continue;
    blocked.blocks_pausing = true;
    held = held && !og_signer_step(&blocked) && blocked.outcomes[OG_ON_DEVICE] == 2;
    ASYNC_WAIT_CTX_free(blocked.context);
    held = og_signers_free(signers, 4) == 4 * 5 && held;
    og_rsa_key_free(rig.key);
    og_client_free(rig.client);
    *(bool *)finished = held;
    pthread_testcancel();
    return NULL;
}

static bool cancel_a_working_thread(struct og_rig *host)
{
    bool finished = false;
    void *result = NULL;
    pthread_t thread;

    (void)host;
    return pthread_create(&thread, NULL, work_with_cancellation_pending, &finished) == 0 &&
           pthread_join(thread, &result) == 0 && finished && result == PTHREAD_CANCELED;
}

static void no_call_is_a_cancellation_point(void)
{
    og_rig_init_fake(&rig, OG_OFFLOAD_ALWAYS);
    og_fake_start(rig.fake);
    CU_ASSERT(og_holds_in_child(cancel_a_working_thread, &rig));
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

static bool withhold_a_new_key(struct og_rig *host)
{
    bool trusted = og_rig_reaches_device(host) && prctl(PR_SET_DUMPABLE, 0UL) == 0;

    host->key = og_rsa_key_new(host->client, host->rsa);
    return trusted && og_rig_sign(host) == OG_ON_CPU &&
           og_rig_counts(host).cpu_by_reason[OG_CPU_UNTRUSTED_SERVICE] == 1;
}

/* Every AES call and stream, and every run of a batch, asks this first. */
static bool withhold_new_work(struct og_rig *host)
{
    bool trusted = og_rig_reaches_device(host) && prctl(PR_SET_DUMPABLE, 0UL) == 0;

    og_lock();
    struct og_readiness service = og_client_check_service(host->client, og_now_ns());
    og_unlock();
    return trusted && service.state == OG_NOT_READY && service.reason == OG_CPU_UNTRUSTED_SERVICE;
}

static bool take_back_a_key_in_use(struct og_rig *host)
{
    bool fell_back = og_rig_reaches_device(host) && prctl(PR_SET_DUMPABLE, 0UL) == 0 &&
                     og_rig_falls_back(host, OG_CPU_UNTRUSTED_SERVICE);

    /* Each later dial ends in a hang-up too. */
    while (fell_back && host->fake->hang_ups == 0)
        usleep(1000);
    return fell_back;
}

/* Root is always trusted. Any other user is trusted only by a process that began as that user. */
static bool run_this_test_as_another_user(struct og_rig *host)
{
    (void)host;
    return setenv("OSSL_GPU_TEST_ONLY", CU_get_current_test()->pName, 1) == 0 &&
           setuid(WORKER_USER) == 0 && execl("/proc/self/exe", "host_test", (char *)NULL) == 0;
}

static void trust_in_our_own_user_ends_when_we_stop_being_dumpable(void)
{
    static bool (*const expectations[])(struct og_rig *) = {withhold_a_new_key, withhold_new_work,
                                                            take_back_a_key_in_use};

    if (geteuid() == 0) {
        CU_ASSERT(og_holds_in_child(run_this_test_as_another_user, &rig));
        return;
    }
    for (size_t i = 0; i < OG_COUNT(expectations); i++) {
        og_rig_start(&rig, OG_OFFLOAD_ALWAYS);
        CU_ASSERT(og_holds_in_child(expectations[i], &rig));
        CU_ASSERT(rig.fake->hellos == 1 && rig.fake->private_keys_added == 1);
        og_rig_close(&rig);
    }
}

/* To the client, its own listener looks as every listener does under gVisor of 2024. */
static void a_listener_with_our_own_credentials_is_not_trusted(void)
{
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    struct og_address address;

    og_rig_init_fake(&rig, OG_OFFLOAD_ALWAYS);
    CU_ASSERT_FATAL(og_address_parse(rig.fake->socket, &address) &&
                    bind(listener, (struct sockaddr *)&address.un, address.length) == 0 &&
                    listen(listener, SOMAXCONN) == 0);
    og_rig_open(&rig);
    CU_ASSERT(og_rig_falls_back(&rig, OG_CPU_UNTRUSTED_SERVICE));
    int connection = accept(listener, NULL, NULL);
    CU_ASSERT_EQUAL(read(connection, &(char){0}, 1), 0);
    close(connection);
    close(listener);
    og_rig_close(&rig);
}

/* With a network and a /run of its own, so that it meets no real service. */
static bool pass_over_the_abstract_name(struct og_rig *host)
{
    if (unshare(CLONE_NEWNET | CLONE_NEWNS) != 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("tmpfs", "/run", "tmpfs", 0, "mode=700") != 0 || mkdir(OG_SYSTEM_DIRECTORY, S_IRWXU))
        return false;
    setenv("XDG_RUNTIME_DIR", "/run", 1);
    snprintf(host->fake->socket, sizeof(host->fake->socket), "@ossl-gpu");
    og_fake_start(host->fake);
    bool passed_over = og_rig_falls_back(host, OG_CPU_NO_SERVICE) && host->fake->connections == 0;

    og_fake_kill(host->fake);
    snprintf(host->fake->socket, sizeof(host->fake->socket), "/run/ossl-gpu/socket");
    og_fake_start(host->fake);
    bool reached = og_rig_reaches_device(host);
    og_fake_kill(host->fake);
    return passed_over && reached;
}

static bool can_unshare(struct og_rig *host)
{
    (void)host;
    return unshare(CLONE_NEWNET | CLONE_NEWNS) == 0;
}

static void the_default_socket_is_a_path_under_run(void)
{
    if (!og_holds_in_child(can_unshare, &rig)) {
        og_test_skip("needs namespaces of its own");
        return;
    }
    og_rig_init_fake(&rig, OG_OFFLOAD_ALWAYS);
    rig.settings.socket[0] = '\0';
    og_rig_open(&rig);
    CU_ASSERT(og_holds_in_child(pass_over_the_abstract_name, &rig));
    og_rig_close(&rig);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(a_small_load_is_counted_but_seldom_examined),
        OG_TEST(a_key_outlives_its_client),
        OG_TEST(the_hosts_descriptors_stay_its_own),
        OG_TEST(resource_limits_send_work_to_the_cpu),
        OG_TEST(signals_do_not_cut_a_wait_short),
        OG_TEST(no_call_is_a_cancellation_point),
        OG_TEST(keys_go_only_to_root_and_the_service_user),
        OG_TEST(trust_in_our_own_user_ends_when_we_stop_being_dumpable),
        OG_TEST(a_listener_with_our_own_credentials_is_not_trusted),
        OG_TEST(the_default_socket_is_a_path_under_run),
    };

    return og_test_main("client host", tests, OG_COUNT(tests));
}
