#include "tests/support/service.h"

#include <err.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/wait.h"
#include "tools/status/views.h"

#define PATIENCE_NS (120 * OG_NS_PER_S)

enum {
    MAX_ARGUMENTS = 16,
    ANSWER_MS = 30000,
    RETRY_US = 2000,
    JSON_BYTES = 65536,
};

void og_test_socket_name(char socket[OG_SOCKET_PATH_BYTES])
{
    snprintf(socket, OG_SOCKET_PATH_BYTES, "@ossl-gpu-test-%d-%llu", (int)getpid(),
             (unsigned long long)og_now_ns());
}

const char *og_test_status(const char *socket)
{
    static _Thread_local char json[JSON_BYTES];
    struct og_status answer;
    const struct og_message question = og_message_make(OG_MESSAGE_STATUS, 0, 0);
    struct pollfd connection = {.fd = og_socket_connect(socket), .events = POLLIN};
    ssize_t length = 0;

    if (connection.fd < 0)
        return NULL;
    if (og_socket_send(connection.fd, &question, sizeof(question), -1) &&
        poll(&connection, 1, ANSWER_MS) == 1)
        length = og_socket_receive(connection.fd, &answer, sizeof(answer), NULL);
    close(connection.fd);
    FILE *text = length == sizeof(answer) ? fmemopen(json, sizeof(json), "w") : NULL;
    if (text == NULL)
        return NULL;
    og_status_print_json(text, &answer, NULL);
    fclose(text);
    return json;
}

int64_t og_test_counter(const char *socket, const char *name)
{
    char label[80];
    int length = snprintf(label, sizeof(label), "\"%s\": ", name);
    const char *status = og_test_status(socket);
    const char *found = status != NULL ? strstr(status, label) : NULL;

    return found != NULL ? strtoll(found + length, NULL, 10) : -1;
}

bool og_test_await_status(const char *socket, const char *text)
{
    for (uint64_t start = og_now_ns(); og_now_ns() - start < PATIENCE_NS; usleep(RETRY_US)) {
        const char *status = og_test_status(socket);
        if (status != NULL && strstr(status, text) != NULL)
            return true;
    }
    return false;
}

/* From a test in BUILD/tests/bin, so that a copied build tree works. */
void og_test_program_path(const char *name, char path[PATH_MAX])
{
    ssize_t length = readlink("/proc/self/exe", path, PATH_MAX);
    char *slash = length > 0 ? memrchr(path, '/', length) : NULL;

    if (slash != NULL)
        snprintf(slash, PATH_MAX - (slash - path), "/../../%s", name);
    if (slash == NULL || access(path, X_OK) != 0)
        snprintf(path, PATH_MAX, "%s/%s", OG_BUILD_DIR, name);
}

pid_t og_test_program_spawn(const char *name, const char *const *arguments)
{
    char program[PATH_MAX];
    const char *all[MAX_ARGUMENTS + 2] = {program};

    og_test_program_path(name != NULL ? name : "ossl-gpud", program);
    for (size_t i = 0; i < MAX_ARGUMENTS && arguments[i] != NULL; i++)
        all[i + 1] = arguments[i];
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL);
        closefrom(STDERR_FILENO + 1);
        execv(program, (char *const *)all);
        _exit(EXIT_FAILURE);
    }
    return child;
}

pid_t og_test_service_spawn(const char *const *arguments)
{
    return og_test_program_spawn(NULL, arguments);
}

static bool start_on(struct og_test_service *service, const char *backend)
{
    const char *const arguments[] = {"--socket", service->socket, "--backend", backend, NULL};

    service->pid = og_test_program_spawn(service->program, arguments);
    for (uint64_t start = og_now_ns(); og_now_ns() - start < PATIENCE_NS; usleep(RETRY_US)) {
        const char *status = og_test_status(service->socket);
        if (status != NULL && strstr(status, "\"state\": \"ready\"") != NULL)
            return true;
        if (status != NULL && strstr(status, "\"state\": \"no_device\"") != NULL) {
            if (!og_test_service_stop(service))
                errx(EXIT_FAILURE, "the service found no %s device, then ended badly", backend);
            return false;
        }
        if (service->pid < 0 || waitpid(service->pid, NULL, WNOHANG) != 0)
            errx(EXIT_FAILURE, "the service ended while it started on %s", backend);
    }
    errx(EXIT_FAILURE, "the service never finished starting on %s", backend);
}

bool og_test_service_start(struct og_test_service *service)
{
    const char *backend = getenv("OSSL_GPU_TEST_BACKEND");

    if (service->socket[0] == '\0')
        og_test_socket_name(service->socket);
    if (backend != NULL && backend[0] != '\0')
        return start_on(service, backend);
    return start_on(service, "cuda") || start_on(service, "opencl");
}

bool og_test_service_stop(struct og_test_service *service)
{
    pid_t pid = service->pid;
    int status = 0;

    service->pid = 0;
    if (pid <= 0)
        return false;
    kill(pid, SIGTERM);
    for (uint64_t start = og_now_ns(); og_now_ns() - start < PATIENCE_NS; usleep(RETRY_US)) {
        pid_t changed = waitpid(pid, &status, WNOHANG | WUNTRACED);
        /*
         * Only when it is stopped. At exit LeakSanitizer waits for a SIGSTOP that it sends to the
         * process, and waits for ever if a SIGCONT discards that.
         */
        if (changed == pid && WIFSTOPPED(status))
            kill(pid, SIGCONT);
        else if (changed != 0)
            return changed == pid && WIFEXITED(status) && WEXITSTATUS(status) == 0;
    }
    errx(EXIT_FAILURE, "the service did not end after SIGTERM");
}
