#include "tools/check/process.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "tools/check/findings.h"
#include "tools/check/scratch.h"
#include "tools/check/server.h"

enum {
    /* Spaces in /proc/PID/stat between the program's name and its start time. */
    START_TIME_FIELD = 20,
};

const char *og_read_process_file(pid_t pid, const char *name, size_t *length)
{
    return og_read_file(og_format("/proc/%d/%s", (int)pid, name), length);
}

static bool changed_since_start(const char *path, pid_t pid)
{
    const char *text = og_read_process_file(pid, "stat", NULL);
    const char *field = text != NULL ? strrchr(text, ')') : NULL;
    struct timespec since_boot;
    struct stat status;

    for (int i = 0; i < START_TIME_FIELD && field != NULL; i++)
        field = strchr(field + 1, ' ');
    if (field == NULL || stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        clock_gettime(CLOCK_BOOTTIME, &since_boot) != 0)
        return false;
    time_t age = since_boot.tv_sec - strtol(field, NULL, 10) / sysconf(_SC_CLK_TCK);
    /* Each of the three times is rounded to a second. */
    return status.st_mtime > time(NULL) - age + 2;
}

void og_check_running_server(const struct og_program *program)
{
    const char *process = og_format("the running process %d", (int)program->pid);
    const char *maps = og_read_process_file(program->pid, "maps", NULL);

    if (maps == NULL)
        og_warn("process", og_format("cannot look into %s: %s", process, strerror(errno)),
                "run the check as root, while the server runs");
    else if (strstr(maps, "/gpu.so") == NULL)
        og_fail("process", og_format("%s has not loaded gpu.so", process),
                og_needs_openssl_conf(program)
                    ? og_format("restart it (a reload is not enough) with OPENSSL_CONF=%s in the "
                                "environment that starts it, such as its unit's Environment=",
                                program->openssl_cnf)
                    : "restart it: a reload is not enough");
    else if (strstr(maps, "/gpu.so (deleted)") != NULL)
        og_warn("process", og_format("%s has a gpu.so that has since been replaced", process),
                "restart it");
    else if (program->haproxy_global == NULL &&
             changed_since_start(program->openssl_cnf, program->pid))
        og_warn("process", og_format("%s changed after %s started", program->openssl_cnf, process),
                "restart it: a reload is not enough");
    else
        og_pass("process", og_format("%s has loaded gpu.so", process));
}

static bool mentions(pid_t pid, const char *name, const char *text)
{
    const char *content = og_read_process_file(pid, name, NULL);

    return content != NULL && strstr(content, text) != NULL;
}

/* nginx writes its title over these, so the check's own variables count as well. */
static bool started_with(pid_t pid, const char *assignment)
{
    size_t length = 0;
    const char *all = og_read_process_file(pid, "environ", &length);

    for (const char *each = all; each != NULL && each < all + length; each += strlen(each) + 1)
        if (og_starts_with(each, assignment) && each[strlen(assignment)] != '\0')
            return true;
    return false;
}

void og_check_sandbox(const struct og_program *program)
{
    const pid_t pid = program->pid != 0 ? program->pid : getpid();
    const char *fix = "set OSSL_GPU_OFFLOAD=auto for the program and for this check, if its filter "
                      "allows unix sockets and memfd_create, as those of systemd and Docker do";

    if (program->settings.offload_was_requested || started_with(pid, "OSSL_GPU_OFFLOAD=") ||
        started_with(pid, "OSSL_GPU_SOCKET=") ||
        !(mentions(pid, "status", "\nSeccomp:\t2") || mentions(pid, "maps", "/libseccomp.so")))
        return;
    if (program->pid != 0)
        og_fail("process",
                og_format("the running process %d uses seccomp, so it stays on the CPU until "
                          "offload is asked for",
                          (int)pid),
                fix);
    else
        og_warn("settings",
                "programs here run under a seccomp filter, so they stay on the CPU until offload "
                "is asked for",
                fix);
}

const char *og_chroot_as_mounted(const struct og_program *program)
{
    const char *root = og_format("/proc/%d/root", (int)program->pid);
    const char *inside = og_format("%s%s", root, og_resolve(NULL, program->chroot));

    /* A master process stays outside the chroot, and a lone one is in it. */
    if (program->pid != 0 && access(inside, F_OK) == 0)
        return inside;
    return program->pid != 0 && og_same_file(root, program->chroot) ? root : program->chroot;
}
