#include "tools/check/running.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/names.h"
#include "protocol/socket.h"
#include "tools/check/findings.h"
#include "tools/check/imitation.h"
#include "tools/check/inquiry.h"
#include "tools/check/isolation.h"
#include "tools/check/openssl_cnf.h"
#include "tools/check/scratch.h"
#include "tools/check/server.h"
#include "tools/check/verdict.h"

#define PROCESS "process"
#define CHECK_UNDER_LOAD "check again once it has been under load"

enum {
    /* A file's time, the present and a process's start are each rounded to a second. */
    ROUNDING_S = 2,
};

static const char *turn_on_fix(const struct og_inquiry *inquiry)
{
    return og_enable_or(inquiry, "start it again as \"ossl-gpu run -- COMMAND\"");
}

static bool is_newer_than(const char *path, const struct og_running_process *process)
{
    struct stat status;

    return stat(path, &status) == 0 && !S_ISCHR(status.st_mode) &&
           status.st_mtime > process->started + ROUNDING_S;
}

/* Where other code in it does use providers, only the service can tell which of them signs. */
static bool report_bypass(const struct og_inquiry *inquiry, bool is_certain)
{
    const struct og_loaded_code *code = &inquiry->code;
    const bool is_private = code->private_openssl != NULL;
    const char *fix = is_private ? "use a build of it that is linked to the system's OpenSSL"
                                 : "no setting helps: use a version that signs through EVP";

    if (!is_private && code->direct_caller == NULL)
        return false;
    const char *finding =
        is_private ? og_format("%s has its own copy of OpenSSL, which cannot use the provider",
                               code->private_openssl)
                   : og_format("%s calls RSA_sign or the like, which bypasses every provider",
                               code->direct_caller);
    if (is_certain)
        og_fail(PROCESS, finding, fix);
    else
        og_warn(PROCESS, finding, og_format("if that is what signs, %s", fix));
    return true;
}

static bool check_code(const struct og_inquiry *inquiry)
{
    const struct og_loaded_code *code = &inquiry->code;

    if (!code->signs_through_providers && report_bypass(inquiry, true))
        return false;
    if (!code->has_openssl)
        return og_fail(
            PROCESS, og_format("%s has not loaded the system's OpenSSL", inquiry->title),
            "if a child of it signs, check that one; other TLS libraries cannot use the provider");
    if (code->module == NULL) {
        report_bypass(inquiry, false);
        return og_fail(PROCESS, og_format("%s has not loaded gpu.so", inquiry->title),
                       turn_on_fix(inquiry));
    }
    og_pass(PROCESS, og_format("%s has loaded gpu.so", inquiry->title));
    return !(code->other_provider != NULL &&
             og_starts_with(basename(code->other_provider), "fips.so")) ||
           og_reaches_provider(inquiry->program, &(struct og_trial){.outcome = OG_TRIAL_FIPS},
                               PROCESS);
}

/* With the process's ids, variables and mounts in place of ours. False if the provider is inactive.
 */
static bool read_configuration(struct og_inquiry *inquiry, bool was_named)
{
    struct og_program *program = inquiry->program;

    inquiry->has_module_folder = getenv("OPENSSL_MODULES") != NULL;
    inquiry->runtime_folder = getenv("XDG_RUNTIME_DIR");
    /* Without the provider, only a file that was meant to load it has something to explain. */
    if (!program->is_loaded && program->openssl_cnf_is_implied)
        return false;
    if (was_named && !inquiry->reads_chosen_cnf)
        og_warn(PROCESS,
                og_format("%s reads %s, not the file that was named", inquiry->title,
                          program->openssl_cnf),
                "leave out that file's name, or restart the process with it as OPENSSL_CONF");
    og_check_nginx_variables(program);
    inquiry->cnf = og_check_openssl_cnf(program);
    /* HAProxy executes itself anew at each reload, and keeps its process id. */
    if (program->haproxy_global == NULL && is_newer_than(program->openssl_cnf, inquiry->origin))
        og_warn(PROCESS,
                og_format("%s changed after %s started", program->openssl_cnf, inquiry->title),
                "restart it: a reload is not enough");
    return og_check_settings(program);
}

struct reading {
    struct og_inquiry inquiry;
    struct og_program program;
    char **environment;
    struct stat chosen;
    bool was_named, is_active;
};

static void read_as_process(void *state)
{
    struct reading *reading = state;
    const struct og_visit visit = og_visit_mounts(reading->inquiry.origin->pid);
    const char *obstacle = NULL;
    struct stat read;

    reading->inquiry.reads_chosen_cnf = stat(reading->program.openssl_cnf, &read) == 0 &&
                                        read.st_dev == reading->chosen.st_dev &&
                                        read.st_ino == reading->chosen.st_ino;
    /* The operator vouches for a named file, which the process may have read while it was root. */
    if (!reading->was_named || !reading->inquiry.reads_chosen_cnf) {
        og_end_visit(&visit);
        obstacle = og_imitate_reader(reading->inquiry.origin);
    }
    if (obstacle != NULL) {
        og_fail(PROCESS,
                og_format("cannot change to the program's %s: %s", obstacle, strerror(errno)),
                "run the check as the host's root");
        return;
    }
    environ = reading->environment;
    reading->inquiry.program = &reading->program;
    reading->is_active = read_configuration(&reading->inquiry, reading->was_named);
}

static bool check_configuration(struct og_inquiry *inquiry, bool was_named)
{
    struct og_program *program = inquiry->program;
    const pid_t pid = inquiry->origin->pid;
    char **const ours = environ;
    struct reading reading = {.environment =
                                  og_process_environment(pid, inquiry->code.environ_address),
                              .was_named = was_named};

    if (reading.environment == NULL)
        return og_fail(PROCESS, og_format("cannot see the environment of %s", inquiry->title),
                       "run the check as the host's root");
    inquiry->chosen_cnf = program->openssl_cnf;
    stat(inquiry->chosen_cnf, &reading.chosen);
    program->is_loaded = inquiry->code.module != NULL;
    program->loads_by_name |= og_process_has_option(pid, "-provider", "gpu");
    environ = reading.environment;
    og_choose_openssl_cnf(program, NULL, og_process_link(pid, "cwd"));
    environ = ours;

    reading.inquiry = *inquiry;
    reading.program = *program;
    og_findings_include_children();
    const char *problem = og_isolate(read_as_process, &reading, sizeof(reading));
    if (problem != NULL)
        return og_fail(OG_OPENSSL_CNF, og_format("%s: %s", program->openssl_cnf, problem),
                       "let it include only ordinary files");
    *program = reading.program;
    *inquiry = reading.inquiry;
    inquiry->program = program;
    return reading.is_active && inquiry->cnf != OG_CNF_WRONG;
}

/* Only the operator's file is loaded, and by the operator's path. */
static void try_configuration(const struct og_inquiry *inquiry)
{
    const struct og_program *program = inquiry->program;
    const struct og_trial_plan plan = {
        .module_folder = inquiry->has_module_folder ? og_folder_of(inquiry->module) : NULL};

    if (inquiry->cnf != OG_CNF_RIGHT)
        return;
    if (inquiry->reads_chosen_cnf && (program->haproxy_global != NULL || !program->loads_by_name)) {
        struct og_program chosen = *program;
        chosen.openssl_cnf = inquiry->chosen_cnf;
        chosen.module = NULL;
        const struct og_trial trial = og_run_trial(&chosen, &plan);
        if (!og_reaches_provider(program, &trial, OG_OPENSSL_CNF))
            return;
    }
    og_pass(OG_OPENSSL_CNF, og_format("%s: RSA goes to the gpu provider", program->openssl_cnf));
}

static bool has_filter(const struct og_running_process *family)
{
    while (family != NULL && !family->has_seccomp_filter)
        family = family->next;
    return family != NULL;
}

static bool has_same_content(const char *a, const char *b)
{
    size_t a_length = 0, b_length = 0;
    const char *first = og_read_regular_file(a, &a_length), *second = og_read_file(b, &b_length);

    return first != NULL && second != NULL && a_length == b_length &&
           memcmp(first, second, a_length) == 0;
}

/* What no trial can copy. A connection to the service settles each of these. */
static void check_unconnected(const struct og_inquiry *inquiry)
{
    const bool was_requested = inquiry->program->settings.offload_was_requested;
    const bool is_filtered = has_filter(inquiry->family);

    if (!was_requested && (is_filtered || inquiry->code.has_libseccomp))
        og_fail(PROCESS,
                og_format("%s uses seccomp, so it stays on the CPU until offload is asked for",
                          inquiry->title),
                og_format("%s, or set OSSL_GPU_OFFLOAD=auto for it; its filter must allow unix "
                          "sockets and memfd_create",
                          turn_on_fix(inquiry)));
    else if (is_filtered)
        og_warn(
            OG_SIGNATURE, "the trial ran without the process's seccomp filter",
            "see that it allows unix sockets and memfd_create, as systemd's @system-service and "
            "Docker's do, or " CHECK_UNDER_LOAD);
    else if (!was_requested && access("/dev/nvidiactl", F_OK) != 0 &&
             is_newer_than(OG_SYSTEM_DIRECTORY, inquiry->origin))
        og_warn(PROCESS, "it may have started before the service, and would then never look for it",
                turn_on_fix(inquiry));
    if (inquiry->cnf == OG_CNF_NOT_THE_SOURCE)
        og_warn(PROCESS,
                og_format("it has the provider, but not from what its user can read of %s, so its "
                          "settings may differ",
                          inquiry->program->openssl_cnf),
                CHECK_UNDER_LOAD);
    if (!has_same_content(inquiry->code.module, inquiry->module))
        og_warn(PROCESS, og_format("its gpu.so is not the same as %s", inquiry->module),
                "restart it, or check with the ossl-gpu that came with its gpu.so");
}

static void report_observation(const struct og_inquiry *inquiry)
{
    const struct og_observation *seen = &inquiry->seen;
    const enum og_cpu_reason reason = seen->last_cpu_reason;
    const bool is_lasting = reason == OG_CPU_KEY_UNSUPPORTED || reason == OG_CPU_KEY_MULTI_PRIME ||
                            reason == OG_CPU_KEY_WITHOUT_PRIMES || reason == OG_CPU_KEY_REFUSED ||
                            reason == OG_CPU_NO_RESOURCES;
    const char *finding = og_format(
        "so far the device has done %" PRIu64 " of its private operations, and the CPU %" PRIu64
        " operations%s%s",
        seen->private_ops, seen->cpu_ops, reason != OG_CPU_NONE ? ", lately because of " : "",
        reason != OG_CPU_NONE ? og_cpu_reason_name(reason) : "");

    if (seen->connections == 0)
        og_pass(PROCESS,
                "the service has not seen it yet; it connects when it has work to offload");
    else if (seen->private_ops == 0 && !seen->has_other_work && reason == OG_CPU_NONE)
        og_warn(PROCESS, "it has connected, but none of its work has reached the device",
                "if that lasts under load, restart it with OSSL_GPU_LOG=FILE and read why");
    else if (!is_lasting)
        og_pass(PROCESS, finding);
    else if (seen->private_ops == 0)
        og_fail(PROCESS, finding, og_fallback_fix(reason));
    else
        og_warn(PROCESS, finding, og_fallback_fix(reason));
}

void og_check_running(struct og_program *program, bool cnf_was_named)
{
    struct og_running_process *process = og_inspect_process(program->pid);
    struct og_inquiry inquiry = {.program = program, .process = process};

    if (process == NULL || !og_inspect_code(program->pid, &inquiry.code)) {
        og_fail(PROCESS,
                og_format("cannot look into process %d: %s", (int)program->pid, strerror(errno)),
                process == NULL ? "name a process that is running" : "run the check as root");
        return;
    }
    inquiry.origin = og_process_origin(process);
    inquiry.family = og_process_family(process);
    inquiry.unit = og_process_unit(process);
    inquiry.title = og_format("%s process %d", process->name, (int)process->pid);

    const bool has_provider = check_code(&inquiry);
    if (!inquiry.code.has_openssl || !check_configuration(&inquiry, cnf_was_named) ||
        !has_provider || (inquiry.module = og_require_module()) == NULL)
        return;
    try_configuration(&inquiry);
    const bool can_sign = og_try_in_place(&inquiry);
    if (inquiry.seen.connections == 0)
        check_unconnected(&inquiry);
    if (inquiry.seen.private_ops == 0) {
        report_bypass(&inquiry, false);
        if (inquiry.code.other_provider != NULL)
            og_warn(PROCESS, og_format("RSA may stay with %s", inquiry.code.other_provider),
                    CHECK_UNDER_LOAD);
    }
    if (can_sign || inquiry.seen.connections > 0)
        report_observation(&inquiry);
}
