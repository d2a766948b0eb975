/* ossl-gpu run: any program, with the provider added to the configuration that it would have had.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <openssl/crypto.h>

#include "tools/check/process.h"
#include "tools/check/scratch.h"
#include "tools/commands.h"
#include "tools/run/child.h"
#include "tools/run/configuration.h"
#include "tools/run/summary.h"
#include "tools/status/text.h"

static const char usage[] =
    "Usage: ossl-gpu run [--] COMMAND [ARGUMENT]...\n"
    "Runs the command with the provider added to its OpenSSL configuration, and exits as it\n"
    "does. A last line on standard error says what was offloaded, or why nothing was.\n";

/* The program may change user, so others can reach these files, though not list them. */
struct files {
    char *folder;
    const char *openssl_cnf;
    char *own_log; /* NULL if the caller has named one */
};

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value != NULL && value[0] != '\0' ? value : NULL;
}

static struct og_configuration configure(const char *program)
{
    const char *original = getenv("OPENSSL_CONF");
    struct og_addition addition = {.program = basename(program), .module = og_own_provider()};

    if (addition.module == NULL)
        return (struct og_configuration){.problem = "gpu.so is not installed"};
    original = original != NULL ? original : og_default_openssl_cnf();
    /* OpenSSL does without a file that is absent, or that it may not read. */
    if (access(original, R_OK) == 0)
        addition.original = addition.readable = og_resolve(NULL, original);
    return og_add_provider(&addition);
}

/* Closes the file, which may be negative after a failure. */
static bool fill(int file, const char *text, mode_t mode)
{
    if (file < 0)
        return false;
    bool done = dprintf(file, "%s", text) >= 0 && fchmod(file, mode) == 0;
    return close(file) == 0 && done;
}

/* Only a program that can change user needs a log that others may write, if they know its name. */
static mode_t log_mode(void)
{
    const struct og_running_process *self = og_inspect_process(getpid());

    return geteuid() == 0 || (self != NULL && (self->capabilities >> CAP_SETUID & 1) != 0) ? 0622
                                                                                           : 0600;
}

static bool make_files(struct files *files, const char *text)
{
    const char *const places[] = {variable("TMPDIR"), "/tmp", "/dev/shm"};

    for (size_t i = 0; i < sizeof(places) / sizeof(places[0]) && files->folder == NULL; i++)
        if (places[i] != NULL)
            files->folder = mkdtemp(og_format("%s/ossl-gpu-XXXXXX", og_resolve(NULL, places[i])));
    if (files->folder == NULL)
        return false;
    /* systemd-tmpfiles spares an old folder while it is locked. */
    flock(open(files->folder, O_RDONLY | O_CLOEXEC), LOCK_SH);
    files->openssl_cnf = og_resolve(files->folder, "openssl.cnf");
    if (variable("OSSL_GPU_LOG") == NULL) {
        files->own_log = og_format("%s/log-XXXXXX", files->folder);
        if (!fill(mkstemp(files->own_log), "", log_mode()) ||
            setenv("OSSL_GPU_LOG", files->own_log, 1) != 0)
            return false;
    }
    return fill(creat(files->openssl_cnf, 0600), text, 0644) && chmod(files->folder, 0711) == 0 &&
           setenv("OPENSSL_CONF", files->openssl_cnf, 1) == 0;
}

static void remove_files(const struct files *files)
{
    if (files->folder == NULL)
        return;
    if (files->own_log != NULL)
        unlink(files->own_log);
    unlink(files->openssl_cnf);
    rmdir(files->folder);
}

/* At its end, since a caller's log may have earlier lines. NULL unless it is a plain file. */
static FILE *open_log(void)
{
    const char *path = getenv("OSSL_GPU_LOG");
    struct stat status;

    if (path == NULL || og_equal(path, "stderr") ||
        (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
        return NULL;
    int file = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    return file >= 0 && lseek(file, 0, SEEK_END) >= 0 ? fdopen(file, "r") : NULL;
}

static int run(char *const *command)
{
    const struct og_configuration configuration = configure(command[0]);
    struct files files = {0};

    if (configuration.problem != NULL)
        return og_complain(configuration.problem, OG_EXIT_NOT_STARTED);
    if (!make_files(&files, configuration.text)) {
        const char *problem = og_format("cannot write a temporary file: %s", strerror(errno));
        remove_files(&files);
        return og_complain(problem, OG_EXIT_NOT_STARTED);
    }

    FILE *log = open_log();
    const struct og_ending ending = og_supervise(command);
    const char *summary =
        log != NULL ? og_summarise(log) : "OSSL_GPU_LOG has been told what was offloaded";
    if (log != NULL)
        fclose(log);
    /* A daemon may read its openssl.cnf again, and nobody else must get to write that. */
    if (ending.has_left_processes)
        summary =
            og_format("%s (%s stays for the processes that still run)", summary, files.folder);
    else
        remove_files(&files);
    if (ending.error != 0)
        return og_complain(og_format("cannot run \"%s\": %s", command[0], strerror(ending.error)),
                           ending.error == ENOENT ? OG_EXIT_NOT_FOUND : OG_EXIT_NOT_EXECUTABLE);
    og_complain(summary, EXIT_SUCCESS);
    return og_end_alike(ending.status);
}

int og_run_command(int count, char **arguments)
{
    const int first = og_equal(arguments[1], "--") ? 2 : 1;

    if (og_equal(arguments[1], "--help")) {
        fputs(usage, stdout);
        return EXIT_SUCCESS;
    }
    if (first >= count || (first == 1 && arguments[1][0] == '-'))
        return og_complain("name a command, as in: ossl-gpu run -- openssl speed rsa2048",
                           OG_EXIT_USAGE);
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
    return run(arguments + first);
}
