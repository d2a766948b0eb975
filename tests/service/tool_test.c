/* `ossl-gpu status` against the service. */
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/transport/status_query.h"
#include "service/status/refusals.h"
#include "tests/service/fixture.h"

static char output[2 << 20];

/* Returns the exit status, and leaves both streams in `output`. */
static int run_tool_with(const char *command, const char *option, const char *second)
{
    char program[PATH_MAX];
    char setting[sizeof("OSSL_GPU_SOCKET=") + OG_SOCKET_PATH_BYTES];
    char *const arguments[] = {program, (char *)command, (char *)option, (char *)second, NULL};
    char *const environment[] = {setting, NULL};
    int capture = memfd_create("output", MFD_CLOEXEC);
    posix_spawn_file_actions_t actions;
    pid_t pid = 0;
    int status = -1;

    og_test_program_path("ossl-gpu", program);
    snprintf(setting, sizeof(setting), "OSSL_GPU_SOCKET=%s", og_rig.socket);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, capture, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, capture, STDERR_FILENO);
    if (posix_spawn(&pid, program, &actions, NULL, arguments, environment) == 0)
        waitpid(pid, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    ssize_t length = pread(capture, output, sizeof(output) - 1, 0);
    output[length > 0 ? length : 0] = '\0';
    close(capture);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static int run_tool(const char *command, const char *option)
{
    return run_tool_with(command, option, NULL);
}

static size_t count_in(const char *text, const char *part)
{
    size_t count = 0;

    for (const char *at = text; *at != '\0'; at++)
        count += *at == part[0] && strncmp(at, part, strlen(part)) == 0;
    return count;
}

static bool said(const char *text)
{
    return strstr(output, text) != NULL;
}

static void status_shows_the_counters_as_json_and_as_a_table(void)
{
    struct og_peer peer;

    og_rig_prepare();
    start_with(&peer, 1);
    CU_ASSERT(og_peer_call(&peer, usual_key) == OG_ANSWER_GOOD);
    peer.region->cpu_operations[OG_CPU_QUEUE_FULL] = 12;
    CU_ASSERT(run_tool("status", "--json") == 0);
    CU_ASSERT(said("{\"state\": \"ready\", \"backend\": \"fake\", \"device\": \"fake device\""));
    CU_ASSERT(said("\"rsa_private_ops\": 1,") && said("\"queue_full\": 12,") && said("}}\n"));
    CU_ASSERT(run_tool("status", NULL) == 0);
    CU_ASSERT(said("\nrsa_private_ops                       1              0/s\n") &&
              !said("note") && !said("deadline"));
    CU_ASSERT(said("\ncpu_fallbacks\n  queue_full                         12 "));
    CU_ASSERT(run_tool("status", "--prometheus") == 0);
    CU_ASSERT(said("\nossl_gpu_cpu_fallbacks_total{reason=\"queue_full\"} 12\n"));
    finish_with(&peer, 1);
}

static void a_drivers_text_stays_on_its_line(void)
{
    og_rig_prepare();
    og_fake.missing = true;
    CU_ASSERT_FATAL(og_rig_start(OG_SERVICE_NO_DEVICE));
    CU_ASSERT(run_tool("status", NULL) == 0);
    CU_ASSERT(said(" no \"card\"\\x0a\xc3\xbf\nsocket "));
    CU_ASSERT(run_tool("status", "--prometheus") == 0);
    CU_ASSERT(said("no \\\"card\\\"\\n\xc3\xbf\",socket="));
    finish_with(NULL, 0);
}

static void ready_means_that_a_device_serves(void)
{
    og_rig_prepare();
    CU_ASSERT(run_tool("status", "--ready") == 1);
    start_with(NULL, 0);
    CU_ASSERT(run_tool("status", "--ready") == 0 && strcmp(output, "ready\n") == 0);
    finish_with(NULL, 0);
    og_rig_prepare();
    og_fake.missing = true;
    CU_ASSERT_FATAL(og_rig_start(OG_SERVICE_NO_DEVICE));
    CU_ASSERT(run_tool("status", "--ready") == 1 && said("no_device: "));
    finish_with(NULL, 0);
}

static void each_client_has_a_row_and_its_name_stays_text(void)
{
    struct og_peer peers[2];

    og_rig_prepare();
    start_with(peers, 2);
    CU_ASSERT(og_peer_call(&peers[1], usual_key) == OG_ANSWER_GOOD);
    peers[0].region->cpu_operations[OG_CPU_DEADLINE] = 3;
    peers[0].region->last_cpu_reason = OG_CPU_DEADLINE;
    peers[1].region->cpu_operations[OG_CPU_QUICKER] = 1;
    peers[1].region->last_cpu_reason = UINT32_MAX;
    prctl(PR_SET_NAME, "a\"\\\n\033\xc3\xa9\xff");
    CU_ASSERT(run_tool_with("status", "--clients", "--json") == 0);
    CU_ASSERT(count_in(output, "\"program\": \"a\\\"\\\\\\n\\u001b\xc3\xa9\xc3\xbf\", ") == 2);
    CU_ASSERT(said("\"rsa_private_ops\": 0, \"rsa_public_ops\": 0, \"aes_bytes\": 0, "
                   "\"cpu_ops\": 3, \"last_cpu_reason\": \"deadline\"}, {"));
    CU_ASSERT(said("\"rsa_private_ops\": 1, \"rsa_public_ops\": 0, \"aes_bytes\": 0, "
                   "\"cpu_ops\": 1, \"last_cpu_reason\": \"\"}]}\n"));
    CU_ASSERT(run_tool("status", "--clients") == 0);
    CU_ASSERT(count_in(output, "\n") == 3 && said(" a\"\\\\x0a\\x1b") && said(" 3  deadline\n"));
    CU_ASSERT(run_tool("status", "--json") == 0 && !said("client_list"));
    finish_with(peers, 2);
}

static void a_full_service_lists_every_client(void)
{
    static struct og_peer peers[OG_STATUS_MOST_CLIENTS];
    struct rlimit limit;
    size_t accepted = 0;

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    if (limit.rlim_max < 4 * OG_COUNT(peers) + 1024 || setrlimit(RLIMIT_NOFILE, &limit) != 0) {
        og_test_skip("the limit on descriptors is too low");
        return;
    }
    og_rig_prepare();
    start_with(NULL, 0);
    for (size_t i = 0; i < OG_COUNT(peers); i++)
        accepted += og_peer_open(&peers[i], og_rig.socket) == OG_WELCOME_ACCEPTED;
    CU_ASSERT(accepted == OG_COUNT(peers));
    CU_ASSERT(run_tool_with("status", "--clients", "--json") == 0);
    CU_ASSERT(count_in(output, "{\"pid\": ") == OG_COUNT(peers));
    finish_with(peers, OG_COUNT(peers));
}

static void only_root_sees_other_users_rows_and_refusals_are_logged_sparingly(void)
{
    const uid_t member = 61001, stranger = 61100;
    static struct og_status_client rows[OG_STATUS_MOST_CLIENTS];
    struct og_status_answer answer;
    struct og_settings settings;
    struct og_peer peers[3];

    if (geteuid() != 0) {
        og_test_skip("only root can change user");
        return;
    }
    og_rig_prepare();
    og_rig.options.groups[og_rig.options.group_count++] = ALLOWED_GROUP;
    og_rig.options.log = fmemopen(output, sizeof(output), "w");
    start_with(peers, 1);
    for (uid_t i = 1; i < OG_COUNT(peers); i++)
        CU_ASSERT(open_as(&peers[i], member + i - 1, ALLOWED_GROUP, 1) == OG_WELCOME_ACCEPTED);
    og_settings_init(&settings);
    memcpy(settings.socket, og_rig.socket, sizeof(settings.socket));
    CU_ASSERT(og_status_query(&settings, 30000, &answer, rows) && answer.status.client_rows == 3);
    syscall(SYS_setresgid, -1, ALLOWED_GROUP, -1);
    syscall(SYS_setresuid, -1, member, -1);
    CU_ASSERT(og_status_query(&settings, 30000, &answer, rows));
    syscall(SYS_setresuid, -1, 0, -1);
    syscall(SYS_setresgid, -1, 0, -1);
    CU_ASSERT(answer.status.clients == 3 && answer.status.client_rows == 1 &&
              rows[0].uid == member);

    for (uid_t i = 0; i < 6 * OG_REFUSALS_PER_MINUTE; i++) {
        struct og_peer refused;
        CU_ASSERT(open_as(&refused, stranger + i / 3, 2, 1) == OG_WELCOME_NOT_ALLOWED);
        og_peer_close(&refused);
    }
    finish_with(peers, OG_COUNT(peers));
    fclose(og_rig.options.log);
    CU_ASSERT(count_in(output, "refused process ") == OG_REFUSALS_PER_MINUTE);
    CU_ASSERT(count_in(output, " of user 61100, group 2: it is not admitted") == 1);
    CU_ASSERT(said("2 more refusals were not logged"));
}

static void failures_name_their_cause(void)
{
    og_rig_prepare();
    CU_ASSERT(run_tool("status", NULL) == 1 && said(og_rig.socket));
    CU_ASSERT(run_tool("status", "--jsno") == 2 && said("--jsno"));
    CU_ASSERT(run_tool("stauts", NULL) == 2 && said("stauts"));
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(status_shows_the_counters_as_json_and_as_a_table),
        OG_TEST(a_drivers_text_stays_on_its_line),
        OG_TEST(ready_means_that_a_device_serves),
        OG_TEST(each_client_has_a_row_and_its_name_stays_text),
        OG_TEST(a_full_service_lists_every_client),
        OG_TEST(only_root_sees_other_users_rows_and_refusals_are_logged_sparingly),
        OG_TEST(failures_name_their_cause),
    };

    return og_test_main("ossl-gpu status", tests, OG_COUNT(tests));
}
