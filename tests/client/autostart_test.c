/*
 * Automatic start. The client looks for ossl-gpud beside its own file, so this program copies
 * itself into a private directory, where each test puts a service of its choice.
 */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/transport/autostart.h"
#include "tests/client/rig.h"
#include "tests/support/service.h"

enum {
    LIMITED_CPU_S = 4321,
};

static const char *real_service, *device_backend;
static struct og_rig rig;

/* The commands run in the root directory, with "$here" naming ours. */
static void install_script(const char *commands)
{
    FILE *script = fopen("ossl-gpud", "we");

    unlink("record");
    CU_ASSERT_PTR_NOT_NULL_FATAL(script);
    fprintf(script, "#!/bin/sh\nhere=${0%%/*}\n%s\n", commands);
    fchmod(fileno(script), S_IRWXU);
    fclose(script);
}

/* What the script wrote, once it has written `last`. */
static const char *read_record(const char *last)
{
    static char record[8192];

    record[0] = '\0';
    for (int i = 0; i < 1000 && strstr(record, last) == NULL; i++, usleep(10000)) {
        FILE *file = fopen("record", "re");
        if (file == NULL)
            continue;
        record[fread(record, 1, sizeof(record) - 1, file)] = '\0';
        fclose(file);
    }
    return record;
}

static void open_rig(enum og_offload offload, const char *backend)
{
    og_rig_init(&rig, offload, "socket");
    rig.settings.autostart = true;
    rig.settings.backend = backend;
    og_rig_open(&rig);
}

static bool start_unnoticed(struct og_rig *host)
{
    sigset_t blocked, pending, after;
    struct rlimit cpu_time;

    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    sigaddset(&blocked, SIGTERM);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    signal(SIGHUP, SIG_IGN);
    setenv("HOSTS_SECRET", "1", 1);
    setenv("CUDA_VISIBLE_DEVICES", "3", 1);
    dup2(STDERR_FILENO, 77);
    getrlimit(RLIMIT_CPU, &cpu_time);
    setrlimit(RLIMIT_CPU, &(struct rlimit){LIMITED_CPU_S, cpu_time.rlim_max});

    bool fell_back = og_rig_falls_back(host, OG_CPU_NO_SERVICE);
    sigpending(&pending);
    sigprocmask(SIG_SETMASK, NULL, &after);
    getrlimit(RLIMIT_CPU, &cpu_time);
    return fell_back && cpu_time.rlim_cur == LIMITED_CPU_S && !sigismember(&pending, SIGCHLD) &&
           sigismember(&after, SIGTERM) && !sigismember(&after, SIGINT) &&
           waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD;
}

static void the_service_inherits_nothing_and_the_host_notices_nothing(void)
{
    char expected[2 * PATH_MAX], here[PATH_MAX];

    install_script("stdout=$(readlink /proc/$$/fd/1)\nexec >\"$here/record\"\n"
                   "echo \"$*\"; echo \"stdout $stdout\"; env; ls /proc/$$/fd\n"
                   "[ \"$(cut -d' ' -f6 /proc/$$/stat)\" = $$ ] && echo own session\n"
                   "[ $(ulimit -St) = $(ulimit -Ht) ] && echo own limits\n"
                   "exec grep -e SigBlk -e SigIgn -e CapInh /proc/self/status");
    open_rig(OG_OFFLOAD_ALWAYS, "cuda");
    CU_ASSERT(og_holds_in_child(start_unnoticed, &rig));
    og_rig_close(&rig);

    const char *record = read_record("CapInh");
    snprintf(expected, sizeof(expected), "--socket %s/socket --backend cuda --idle-exit ",
             getcwd(here, sizeof(here)));
    CU_ASSERT_NSTRING_EQUAL(record, expected, strlen(expected));
    CU_ASSERT(strstr(record, "\nstdout /dev/null\n") && strstr(record, "\nown session\n"));
    CU_ASSERT(strstr(record, "\nCUDA_VISIBLE_DEVICES=3\n") && strstr(record, "\nPWD=/\n"));
    CU_ASSERT_PTR_NOT_NULL(strstr(record, "\nown limits\n"));
    CU_ASSERT_PTR_NOT_NULL(strstr(record, "\n" OG_STARTER_VARIABLE "="));
    CU_ASSERT(!strstr(record, "HOSTS_SECRET") && !strstr(record, "\n77\n"));
    /* The C library keeps its two private signals ignored. */
    const char *ignored = strstr(record, "SigIgn:");
    CU_ASSERT(ignored && (strtoull(ignored + strlen("SigIgn:"), NULL, 16) & INT_MAX) == 0);
    CU_ASSERT_PTR_NOT_NULL(strstr(record, "SigBlk:\t0000000000000000"));
}

static void a_service_that_fails_is_not_started_over_and_over(void)
{
    uint64_t started_ns = og_now_ns();

    install_script("echo start >>\"$here/record\"; exit 1");
    open_rig(OG_OFFLOAD_ALWAYS, "auto");
    for (int i = 0; i < 200; i++, usleep(1000))
        CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_CPU);
    size_t starts = strlen(read_record("start")) / strlen("start\n");
    CU_ASSERT(starts >= 1 && starts <= 1 + (og_now_ns() - started_ns) / OG_NS_PER_S);
    og_rig_close(&rig);
}

static bool fall_back_undumpable(struct og_rig *host)
{
    return prctl(PR_SET_DUMPABLE, 0UL) == 0 && og_rig_falls_back(host, OG_CPU_NO_SERVICE);
}

static void nothing_starts_unless_wanted_and_safe(void)
{
    install_script("echo start >\"$here/record\"");
    open_rig(OG_OFFLOAD_ALWAYS, "auto");
    CU_ASSERT(og_holds_in_child(fall_back_undumpable, &rig));
    og_rig_close(&rig);

    open_rig(OG_OFFLOAD_AUTO, "auto");
    CU_ASSERT(og_rig_falls_back(&rig, OG_CPU_SMALL_LOAD));
    og_rig_close(&rig);

    og_rig_init(&rig, OG_OFFLOAD_ALWAYS, "socket");
    og_rig_open(&rig);
    CU_ASSERT(og_rig_falls_back(&rig, OG_CPU_NO_SERVICE));
    og_rig_close(&rig);
    usleep(100000);
    CU_ASSERT_NOT_EQUAL(access("record", F_OK), 0);
}

static bool fall_back_in_a_chroot(struct og_rig *host)
{
    return chroot(".") == 0 && og_rig_falls_back(host, OG_CPU_NO_SERVICE);
}

/* The chroot has no shell to run the script, but any attempt would first open its /dev/null. */
static void nothing_starts_from_inside_a_chroot(void)
{
    char events[256];

    if (!og_test_root_or_skip())
        return;
    install_script("");
    CU_ASSERT(!mkdir("dev", S_IRWXU) && !mkdir("proc", S_IRWXU) && !mkdir("proc/self", S_IRWXU));
    int maps = creat("proc/self/maps", S_IRWXU);
    dprintf(maps, "0-ffffffffffffffff r-xp 0 0:0 0 /gpu.so\n");
    close(maps);
    close(creat("dev/null", S_IRWXU));
    int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    CU_ASSERT(inotify_add_watch(watch, "dev/null", IN_OPEN) >= 0);

    open_rig(OG_OFFLOAD_ALWAYS, "auto");
    CU_ASSERT(og_holds_in_child(fall_back_in_a_chroot, &rig));
    og_rig_close(&rig);
    CU_ASSERT(read(watch, events, sizeof(events)) < 0);
    close(watch);
}

static void stop_started_service(void)
{
    struct ucred service = {0};
    int connection = og_socket_connect("socket");

    CU_ASSERT_FATAL(connection >= 0 && og_socket_peer(connection, &service));
    close(connection);
    kill(service.pid, SIGTERM);
    for (int i = 0; i < 3000 && !og_process_has_ended(service.pid); i++)
        usleep(10000);
    CU_ASSERT(og_process_has_ended(service.pid));
}

static void processes_that_start_it_at_once_all_sign_on_one_device(void)
{
    pid_t children[4];

    if (device_backend[0] == '\0') {
        og_test_skip("no CUDA or OpenCL device");
        return;
    }
    unlink("ossl-gpud");
    CU_ASSERT_EQUAL(symlink(real_service, "ossl-gpud"), 0);

    open_rig(OG_OFFLOAD_ALWAYS, device_backend);
    for (size_t i = 0; i < OG_COUNT(children); i++) {
        children[i] = fork();
        if (children[i] == 0)
            _exit(og_rig_sign(&rig) == OG_ON_DEVICE ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    for (size_t i = 0; i < OG_COUNT(children); i++) {
        int status = -1;
        waitpid(children[i], &status, 0);
        CU_ASSERT_EQUAL(status, 0);
    }
    CU_ASSERT(og_test_await_status("socket", "\"rsa_private_ops\": 4,"));
    stop_started_service();
    unlink("ossl-gpud");
    og_rig_close(&rig);
}

static bool start_one_that_sees_no_device(struct og_rig *host)
{
    setenv("CUDA_VISIBLE_DEVICES", "none", 1);
    return og_rig_falls_back(host, OG_CPU_NO_DEVICE);
}

static void one_programs_blind_service_does_not_hold_back_the_next(void)
{
    char commands[PATH_MAX + 128];

    if (device_backend[0] == '\0') {
        og_test_skip("no CUDA or OpenCL device");
        return;
    }
    snprintf(commands, sizeof(commands),
             "[ \"$CUDA_VISIBLE_DEVICES\" = none ] && set -- \"$@\" --device 9999\n"
             "exec '%s' \"$@\"",
             real_service);
    install_script(commands);
    open_rig(OG_OFFLOAD_ALWAYS, device_backend);
    CU_ASSERT(og_holds_in_child(start_one_that_sees_no_device, &rig));
    CU_ASSERT(og_test_await_status("socket", "no_device"));
    CU_ASSERT_EQUAL(og_rig_sign(&rig), OG_ON_DEVICE);
    stop_started_service();
    og_rig_close(&rig);
}

static bool copy_this_program(const char *destination)
{
    int from = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    int to = open(destination, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRWXU);
    ssize_t copied;

    while ((copied = sendfile(to, from, NULL, INT_MAX)) > 0)
        continue;
    close(from);
    return close(to) == 0 && copied == 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

/* The backend that has a device here, or an empty string. */
static const char *find_backend(void)
{
    struct og_test_service probe = {0};

    if (!og_test_service_start(&probe))
        return "";
    const char *status = og_test_status(probe.socket);
    bool cuda = status != NULL && strstr(status, "\"backend\": \"cuda\"") != NULL;
    og_test_service_stop(&probe);
    return cuda ? "cuda" : "opencl";
}

static int run_from_a_private_directory(void)
{
    const char *backend = find_backend();
    char directory[] = "/tmp/ossl-gpu-test-XXXXXX";
    char self[PATH_MAX], service[PATH_MAX + 32];
    int status = -1;

    if (realpath("/proc/self/exe", self) == NULL || mkdtemp(directory) == NULL)
        return EXIT_FAILURE;
    snprintf(service, sizeof(service), "%s/../../ossl-gpud", dirname(self));
    pid_t child = fork();
    if (child == 0) {
        if (chdir(directory) == 0 && copy_this_program("test"))
            execl("test", "test", service, backend, (char *)NULL);
        _exit(EXIT_FAILURE);
    }
    waitpid(child, &status, 0);
    nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    static const struct og_test tests[] = {
        OG_TEST(the_service_inherits_nothing_and_the_host_notices_nothing),
        OG_TEST(a_service_that_fails_is_not_started_over_and_over),
        OG_TEST(nothing_starts_unless_wanted_and_safe),
        OG_TEST(nothing_starts_from_inside_a_chroot),
        OG_TEST(processes_that_start_it_at_once_all_sign_on_one_device),
        OG_TEST(one_programs_blind_service_does_not_hold_back_the_next),
    };

    if (argc < 3)
        return run_from_a_private_directory();
    real_service = argv[1];
    device_backend = argv[2];
    return og_test_main("client autostart", tests, OG_COUNT(tests));
}
