#include "tools/check/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/check/isolation.h"
#include "tools/check/scratch.h"

enum {
    PATIENCE_S = 60,
    NOT_EXECUTED = 127,
    MOST_ERROR_LINES = 6,
};

static bool is_program(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

const char *og_find_program(const char *name)
{
    const char *path = getenv("PATH");
    char *folders = og_format("%s:/usr/local/sbin:/usr/sbin:/sbin", path != NULL ? path : "");

    if (strchr(name, '/') != NULL)
        return is_program(name) ? name : NULL;
    for (const char *folder; (folder = strsep(&folders, ":")) != NULL;)
        if (folder[0] == '/' && is_program(og_resolve(folder, name)))
            return og_resolve(folder, name);
    return NULL;
}

static _Noreturn void become(const char *const *arguments, const struct og_run_options *options,
                             int output, int errors)
{
    if (options->ignores_terminal)
        setsid();
    og_limit_time(options->may_take_long ? 0 : PATIENCE_S);
    if (dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0 &&
        dup2(output, STDOUT_FILENO) >= 0 && dup2(errors, STDERR_FILENO) >= 0 &&
        og_take_identity(options->identity) &&
        (options->variable == NULL || putenv((char *)options->variable) == 0))
        execv(arguments[0], (char *const *)arguments);
    dprintf(errors, "cannot run %s: %s", arguments[0], strerror(errno));
    _exit(NOT_EXECUTED);
}

static char *collect(int capture, size_t *length)
{
    char *text = NULL;

    if (lseek(capture, 0, SEEK_SET) == 0)
        text = og_read_stream(fdopen(capture, "r"), length);
    if (text != NULL)
        return text;
    *length = 0;
    return og_scratch(1);
}

/* HAProxy's notices give its version and path, and say nothing about the configuration. */
static const char *join_lines(char *lines)
{
    const char *joined = "";
    unsigned count = 0;

    for (const char *line; count < MOST_ERROR_LINES && (line = strsep(&lines, "\n")) != NULL;)
        if (line[0] != '\0' && !og_starts_with(line, "[NOTICE]"))
            joined = og_format("%s%s%s", joined, count++ > 0 ? "; " : "", line);
    return joined;
}

struct og_outcome og_run(const char *const *arguments, struct og_run_options options)
{
    struct og_outcome outcome = {.status = -1};
    int output = memfd_create("output", MFD_CLOEXEC);
    int errors = memfd_create("errors", MFD_CLOEXEC);
    pid_t child = output >= 0 && errors >= 0 ? fork() : -1;
    size_t errors_length = 0;
    int status = 0;

    if (child == 0)
        become(arguments, &options, output, errors);
    const char *trouble = NULL;
    if (!og_wait_for_child(child, &status))
        trouble = og_format("cannot run it: %s", strerror(errno));
    else if (WIFSIGNALED(status))
        trouble = WTERMSIG(status) == SIGALRM ? "it did not finish within a minute"
                                              : og_format("%s", strsignal(WTERMSIG(status)));
    else
        outcome.status = WEXITSTATUS(status);
    outcome.output = collect(output, &outcome.output_length);
    outcome.errors = join_lines(collect(errors, &errors_length));
    if (trouble != NULL)
        outcome.errors = trouble;
    return outcome;
}
