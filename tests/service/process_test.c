/* The real ossl-gpud: its socket, its exits, and RSA on a real backend. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/service/peer.h"
#include "tests/support/keys.h"
#include "tests/support/service.h"
#include "tests/support/suite.h"

static char directory[] = "/tmp/ossl-gpu-test-XXXXXX";
static char path[OG_SOCKET_PATH_BYTES];

/* No machine has this device, so the service starts quickly. */
static pid_t spawn_on_path(const char *option, const char *value)
{
    const char *const arguments[] = {"--socket", path,   "--backend", "cuda", "--device",
                                     "9999",     option, value,       NULL};

    return og_test_service_spawn(arguments);
}

static int exit_status(pid_t pid)
{
    int status = 0;

    return waitpid(pid, &status, 0) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static bool stop(pid_t pid)
{
    return og_test_service_stop(&(struct og_test_service){.pid = pid});
}

static void many_started_at_once_on_a_stale_socket_end_as_one(void)
{
    const int started = 8;
    pid_t crashed = spawn_on_path(NULL, NULL);
    struct stat file;

    CU_ASSERT_FATAL(og_test_await_status(path, "\"state\": \"no_device\""));
    kill(crashed, SIGKILL);
    exit_status(crashed);
    CU_ASSERT(stat(path, &file) == 0 && (file.st_mode & 0777) == 0600);

    for (int i = 0; i < started; i++)
        spawn_on_path("--idle-exit", "600");
    for (int i = 1; i < started; i++)
        CU_ASSERT(exit_status(-1) == 0);
    CU_ASSERT_FATAL(og_test_await_status(path, "\"state\": \"no_device\""));
    CU_ASSERT(exit_status(spawn_on_path(NULL, NULL)) == 1);
    CU_ASSERT(stop((pid_t)og_test_counter(path, "pid")));
    CU_ASSERT(access(path, F_OK) != 0);
}

static void a_file_in_the_way_is_left_alone(void)
{
    struct stat file;

    close(open(path, O_CREAT | O_WRONLY | O_CLOEXEC, 0600));
    CU_ASSERT(exit_status(spawn_on_path(NULL, NULL)) == 1);
    CU_ASSERT(stat(path, &file) == 0 && S_ISREG(file.st_mode));
    unlink(path);
}

static void wrong_arguments_are_refused(void)
{
    static const char *const cases[][2] = {
        {"--backend", "vulkan"}, {"--device", "-1"}, {"--idle-exit", "0"},
        {"--idle-exit", "5s"},   {"--socket", "@"},  {"--group", "no such group"},
        {"--wait", "forever"},   {"--sokcet", "x"},  {"stray", NULL},
    };

    for (size_t i = 0; i < OG_COUNT(cases); i++)
        CU_ASSERT(exit_status(spawn_on_path(cases[i][0], cases[i][1])) == 2);
}

static void it_idles_out_only_without_clients(void)
{
    pid_t pid = spawn_on_path("--idle-exit", "2");
    struct og_peer peer;
    struct rlimit core;

    CU_ASSERT_FATAL(og_test_await_status(path, "state"));
    CU_ASSERT_FATAL(og_peer_open(&peer, path) == OG_WELCOME_ACCEPTED);
    CU_ASSERT(prlimit(pid, RLIMIT_CORE, NULL, &core) == 0 && core.rlim_max == 0);
    sleep(3);
    og_peer_close(&peer);
    CU_ASSERT(og_test_counter(path, "pid") == pid);
    CU_ASSERT(exit_status(pid) == 0);
}

static void it_listens_on_every_socket_given(void)
{
    char second[OG_SOCKET_PATH_BYTES];

    og_test_socket_name(second);
    pid_t pid = spawn_on_path("--socket", second);
    CU_ASSERT(og_test_await_status(path, "state") && og_test_await_status(second, "state"));
    CU_ASSERT(og_test_counter(path, "pid") == pid && og_test_counter(second, "pid") == pid);
    CU_ASSERT(stop(pid) && access(path, F_OK) != 0);
}

/* As systemd does. */
static pid_t spawn_with_listener(int type)
{
    int listener = socket(AF_UNIX, type, 0);
    char program[PATH_MAX], own_pid[16];
    struct og_address address;

    og_test_program_path("ossl-gpud", program);
    CU_ASSERT(og_address_parse(path, &address) &&
              bind(listener, (struct sockaddr *)&address.un, address.length) == 0 &&
              listen(listener, SOMAXCONN) == 0);
    pid_t pid = fork();
    if (pid == 0) {
        snprintf(own_pid, sizeof(own_pid), "%d", (int)getpid());
        if (dup2(listener, 3) == 3 && setenv("LISTEN_FDS", "1", 1) == 0 &&
            setenv("LISTEN_PID", own_pid, 1) == 0)
            execl(program, program, "--backend", "cuda", "--device", "9999", (char *)NULL);
        _exit(EXIT_SUCCESS);
    }
    close(listener);
    return pid;
}

static void it_takes_its_socket_from_systemd_and_leaves_it_there(void)
{
    pid_t pid = spawn_with_listener(SOCK_SEQPACKET);

    CU_ASSERT(og_test_await_status(path, path) && og_test_counter(path, "pid") == pid);
    CU_ASSERT(stop(pid) && unlink(path) == 0);
    CU_ASSERT(exit_status(spawn_with_listener(SOCK_STREAM)) == 1 && unlink(path) == 0);
}

static int welcome_of_another_process(void)
{
    struct og_peer peer;
    pid_t pid = fork();

    if (pid == 0)
        _exit(og_peer_open(&peer, path) == OG_WELCOME_ACCEPTED ? 0 : 1);
    return exit_status(pid) == 0 ? OG_WELCOME_ACCEPTED : -1;
}

static void one_started_on_demand_with_no_device_gives_way(void)
{
    for (int on_demand = 0; on_demand < 2; on_demand++) {
        pid_t pid = spawn_on_path(on_demand ? "--idle-exit" : NULL, "600");
        struct og_peer starter;

        CU_ASSERT_FATAL(og_test_await_status(path, "\"state\": \"no_device\""));
        for (int dials = 0; dials < 2; dials++) {
            CU_ASSERT(og_peer_open(&starter, path) == OG_WELCOME_ACCEPTED);
            og_peer_close(&starter);
        }
        CU_ASSERT_EQUAL(welcome_of_another_process(), on_demand ? -1 : OG_WELCOME_ACCEPTED);
        CU_ASSERT_EQUAL(access(path, F_OK) == 0, !on_demand);
        CU_ASSERT(stop(pid));
    }
}

static void a_probe_says_whether_the_device_opens(void)
{
    struct og_test_service service = {0};

    CU_ASSERT(exit_status(spawn_on_path("--probe", NULL)) == 1 && access(path, F_OK) != 0);
    CU_ASSERT_FATAL(og_test_service_start(&service));
    const char *status = og_test_status(service.socket);
    bool cuda = status != NULL && strstr(status, "\"backend\": \"cuda\"") != NULL;
    const char *const arguments[] = {"--probe", "--backend", cuda ? "cuda" : "opencl", NULL};
    CU_ASSERT(og_test_service_stop(&service) && exit_status(og_test_service_spawn(arguments)) == 0);
}

static void the_users_socket_needs_a_private_directory(void)
{
    char name[OG_SOCKET_PATH_BYTES];

    setenv("XDG_RUNTIME_DIR", directory, 1);
    CU_ASSERT(!og_user_socket_name(false, name) && errno == ENOENT);
    CU_ASSERT_FATAL(strncmp(name, directory, strlen(directory)) == 0);
    CU_ASSERT(og_user_socket_name(true, name));
    char *parent = strndup(name, strrchr(name, '/') - name);
    chmod(parent, 0750);
    CU_ASSERT(!og_user_socket_name(true, name) && errno == EPERM);
    rmdir(parent);
    CU_ASSERT(symlink(directory, parent) == 0 && !og_user_socket_name(true, name));
    unlink(parent);
    free(parent);
    unsetenv("XDG_RUNTIME_DIR");
}

static void send_real_key(const struct og_peer *peer, const RSA *rsa)
{
    struct og_key_message message = {
        .header = og_message_make(OG_MESSAGE_KEY_ADD, 0, 1), .e = RSA_F4, .is_private = 1};
    uint8_t *const fields[] = {message.n,  message.p,  message.q,
                               message.dp, message.dq, message.qinv};
    const BIGNUM *const numbers[] = {RSA_get0_n(rsa),    RSA_get0_p(rsa),    RSA_get0_q(rsa),
                                     RSA_get0_dmp1(rsa), RSA_get0_dmq1(rsa), RSA_get0_iqmp(rsa)};

    for (size_t i = 0; i < OG_COUNT(fields); i++)
        BN_bn2lebinpad(numbers[i], fields[i], OG_NUMBER_BYTES);
    CU_ASSERT(og_peer_send(peer, &message, sizeof(message), -1));
}

static void a_real_backend_agrees_with_openssl(void)
{
    const int count = 60;
    struct og_test_service service = {0};
    struct og_peer peer;
    uint64_t seed = 3;

    CU_ASSERT_FATAL(og_test_service_start(&service));
    CU_ASSERT_FATAL(og_peer_open(&peer, service.socket) == OG_WELCOME_ACCEPTED);
    /* Shorter than its size class, so that operands are padded. */
    RSA *rsa = og_test_key(1000, 1000, OG_PRIME_RANDOM, RSA_F4, 0);
    int length = RSA_size(rsa);
    send_real_key(&peer, rsa);
    CU_ASSERT(og_peer_await_key(&peer, 0) == OG_KEY_STATE_READY);
    for (int i = 0; i < count; i++) {
        og_test_random_bytes(&seed, peer.region->slots[i].input + 1, length - 1);
        og_peer_publish(&peer, i, (struct og_request){i % OG_OPERATIONS, length, 0, 1, 0, 0});
    }
    for (int i = 0; i < count; i++) {
        const struct og_slot *slot = &peer.region->slots[i];
        uint8_t expected[OG_NUMBER_BYTES];
        (i % OG_OPERATIONS == OG_RSA_PRIVATE ? RSA_private_encrypt : RSA_public_encrypt)(
            length, slot->input, expected, rsa, RSA_NO_PADDING);
        CU_ASSERT(og_peer_await(&peer, i) == OG_ANSWER_GOOD);
        CU_ASSERT(memcmp(slot->output, expected, length) == 0);
    }
    CU_ASSERT(og_test_counter(service.socket, "rsa_private_ops") == count / 2);
    CU_ASSERT(og_test_counter(service.socket, "rsa_public_ops") == count / 2);
    CU_ASSERT(og_test_service_stop(&service));
    og_peer_close(&peer);
    RSA_free(rsa);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(many_started_at_once_on_a_stale_socket_end_as_one),
        OG_TEST(a_file_in_the_way_is_left_alone),
        OG_TEST(wrong_arguments_are_refused),
        OG_TEST(it_idles_out_only_without_clients),
        OG_TEST(it_listens_on_every_socket_given),
        OG_TEST(it_takes_its_socket_from_systemd_and_leaves_it_there),
        OG_TEST(one_started_on_demand_with_no_device_gives_way),
        OG_TEST(a_probe_says_whether_the_device_opens),
        OG_TEST(the_users_socket_needs_a_private_directory),
        OG_TEST(a_real_backend_agrees_with_openssl),
    };

    if (mkdtemp(directory) == NULL)
        return EXIT_FAILURE;
    snprintf(path, sizeof(path), "%s/socket", directory);
    int status = og_test_main("service process", tests, OG_COUNT(tests));
    /* This fails if a service left its socket or lock behind. */
    return rmdir(directory) == 0 ? status : EXIT_FAILURE;
}
