/* `ossl-gpu status` against the service. */
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/service/fixture.h"

static char output[OG_STATUS_BYTES];

/* Returns the exit status, and leaves both streams in `output`. */
static int run_tool(const char *command, const char *option)
{
    char program[PATH_MAX];
    char setting[sizeof("OSSL_GPU_SOCKET=") + OG_SOCKET_PATH_BYTES];
    char *const arguments[] = {program, (char *)command, (char *)option, NULL};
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
    CU_ASSERT(said(" no \\\"card\\\"\\u000a\\u00ff\nsocket "));
    CU_ASSERT(run_tool("status", "--prometheus") == 0);
    CU_ASSERT(said("no \\\"card\\\"\\n\xc3\xbf\",socket="));
    finish_with(NULL, 0);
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
        OG_TEST(failures_name_their_cause),
    };

    return og_test_main("ossl-gpu status", tests, OG_COUNT(tests));
}
