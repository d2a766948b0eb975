#include "tools/check/running.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "protocol/names.h"
#include "protocol/socket.h"
#include "tools/check/device.h"
#include "tools/check/findings.h"
#include "tools/check/imitation.h"
#include "tools/check/loaded_code.h"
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

struct inquiry {
    struct og_program *program;
    const struct og_running_process *process, *origin, *family;
    const char *title; /* for findings */
    const char *unit;  /* or NULL */
    struct og_loaded_code code;

    enum og_cnf_verdict cnf;
    const char *chosen_cnf; /* the operator's, by option or environment */
    bool reads_chosen_cnf;
    bool has_module_folder;
    const char *runtime_folder;
    const char *module; /* ours */
    struct og_observation seen;
};

static const char *link_in_proc(pid_t pid, const char *name)
{
    char *target = og_scratch(PATH_MAX);

    return readlink(og_format("/proc/%d/%s", (int)pid, name), target, PATH_MAX - 1) > 0 ? target
                                                                                        : "/";
}

/* `otherwise` is for a process that is no part of a unit. */
static const char *enable_or(const struct inquiry *inquiry, const char *otherwise)
{
    if (inquiry->unit == NULL)
        return otherwise;
    return og_format("run \"ossl-gpu enable %1$s%2$s%1$s\"",
                     strchr(inquiry->unit, '\\') != NULL ? "'" : "", inquiry->unit);
}

static const char *turn_on_fix(const struct inquiry *inquiry)
{
    return enable_or(inquiry, "start it again as \"ossl-gpu run -- COMMAND\"");
}

static bool is_newer_than(const char *path, const struct og_running_process *process)
{
    struct stat status;

    return stat(path, &status) == 0 && !S_ISCHR(status.st_mode) &&
           status.st_mtime > process->started + ROUNDING_S;
}

/* Where other code in it does use providers, only the service can tell which of them signs. */
static bool report_bypass(const struct inquiry *inquiry, bool is_certain)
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

static bool check_code(const struct inquiry *inquiry)
{
    const struct og_loaded_code *code = &inquiry->code;

    if (!code->signs_through_providers && report_bypass(inquiry, true))
        return false;
    if (!code->has_openssl)
        return og_fail(PROCESS, og_format("%s has not loaded the system's OpenSSL", inquiry->title),
                       "check the process that signs; other TLS libraries cannot use the provider");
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

/* With the process's variables and mounts in place of ours. False if the provider is inactive. */
static bool read_configuration(struct inquiry *inquiry, const struct stat *chosen, bool was_named)
{
    struct og_program *program = inquiry->program;
    struct stat read;

    inquiry->reads_chosen_cnf = stat(program->openssl_cnf, &read) == 0 &&
                                read.st_dev == chosen->st_dev && read.st_ino == chosen->st_ino;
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

static bool check_configuration(struct inquiry *inquiry, bool was_named)
{
    struct og_program *program = inquiry->program;
    const pid_t pid = inquiry->origin->pid;
    char **const ours = environ;
    char **const theirs = og_process_environment(pid, inquiry->code.environ_address);
    const char *folder = link_in_proc(pid, "cwd");
    struct stat chosen = {0};

    if (theirs == NULL)
        return og_fail(PROCESS, og_format("cannot see the environment of %s", inquiry->title),
                       "run the check as the host's root");
    inquiry->chosen_cnf = program->openssl_cnf;
    stat(inquiry->chosen_cnf, &chosen);
    program->is_loaded = inquiry->code.module != NULL;
    program->loads_by_name |= og_process_has_option(pid, "-provider", "gpu");
    const struct og_visit visit = og_visit_mounts(pid);
    environ = theirs;
    og_choose_openssl_cnf(program, NULL, folder);
    const bool is_active = read_configuration(inquiry, &chosen, was_named);
    environ = ours;
    og_end_visit(&visit);
    return is_active && inquiry->cnf != OG_CNF_WRONG;
}

/* Only the operator's file is loaded, and by the operator's path. */
static void try_configuration(const struct inquiry *inquiry)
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

static const char *user_name(const struct og_running_process *process)
{
    const struct passwd *account = getpwuid(process->user);

    return account != NULL ? og_format("%s", account->pw_name)
                           : og_format("%u", (unsigned)process->user);
}

static const char *unreachable_fix(const struct inquiry *inquiry,
                                   const struct og_running_process *signer)
{
    const char *named = inquiry->program->settings.socket;
    const char *socket = named[0] != '\0' ? named : OG_SYSTEM_SOCKET;

    if (socket[0] == '@' && !og_processes_share(signer->pid, getpid(), "ns/net"))
        return "an abstract name does not cross network namespaces: give the service and the "
               "process a path as their socket";
    if (socket[0] == '@' || (named[0] != '\0' && access(socket, F_OK) != 0))
        return "start a service on that socket, or correct the process's socket setting";
    if (access(socket, F_OK) != 0)
        return enable_or(inquiry, "run \"systemctl enable --now ossl-gpud\"");
    const char *root = link_in_proc(signer->pid, "root");
    const char *mount = og_format("bind-mount %1$s at %2$s%1$s where the process sees it",
                                  og_folder_of(socket), og_equal(root, "/") ? "" : root);
    return named[0] != '\0' ? mount : enable_or(inquiry, mount);
}

/* By what the service's socket looked like from the signer's place. */
static const char *access_fix(const struct inquiry *inquiry,
                              const struct og_running_process *signer,
                              const struct og_status_answer *answer)
{
    const char *fix = "read the service's log";

    if (answer->outcome == OG_QUERY_NO_SERVICE)
        fix = unreachable_fix(inquiry, signer);
    else if (answer->outcome == OG_QUERY_NOT_ADMITTED)
        fix = og_format("start ossl-gpud with \"--group %u\", and let that group reach its socket",
                        (unsigned)signer->group);
    else if (answer->outcome == OG_QUERY_UNTRUSTED)
        fix = og_processes_share(signer->pid, getpid(), "ns/user")
                  ? OG_TRUST_FIX
                  : "run it outside its user namespace, or in one that maps the socket's owner";
    if (answer->outcome == OG_QUERY_NOT_ADMITTED && inquiry->program->settings.socket[0] == '\0')
        fix = enable_or(inquiry, fix);
    return og_format("%s (%s)", fix, answer->error[0] != '\0' ? answer->error : "it answers");
}

static struct og_trial try_in_place_of(const struct inquiry *inquiry,
                                       const struct og_running_process *signer, bool may_start)
{
    const struct og_trial_plan plan = {.module = inquiry->module,
                                       .offloads = true,
                                       .may_start_service = may_start,
                                       .process = signer,
                                       .family = inquiry->family,
                                       .runtime_folder = inquiry->runtime_folder};
    struct og_trial trial = og_run_trial(inquiry->program, &plan);

    /* Having changed its user, the trial distrusts that user's own service, unlike the signer. */
    if (trial.outcome == OG_TRIAL_ON_CPU && trial.reason == OG_CPU_UNTRUSTED_SERVICE &&
        og_processes_share(signer->pid, getpid(), "ns/user") &&
        og_process_trusts_own_user(signer)) {
        struct og_program trusting = *inquiry->program;
        snprintf(trusting.settings.service_user, sizeof(trusting.settings.service_user), "%u",
                 (unsigned)signer->user);
        trial = og_run_trial(&trusting, &plan);
    }
    return trial;
}

static bool is_first_of_its_kind(const struct og_running_process *family,
                                 const struct og_running_process *member)
{
    while (family != member && !og_processes_are_alike(family, member))
        family = family->next;
    return family == member;
}

/* Tries each kind of worker and then the process itself. Reports the first, or one that fails. */
static bool try_signing(struct inquiry *inquiry)
{
    const struct og_running_process *self = og_inspect_process(getpid());
    const struct og_running_process *signer = NULL;
    struct og_trial trial = {.outcome = OG_TRIAL_ON_DEVICE};

    og_observe(&inquiry->program->settings, inquiry->family, &inquiry->seen);
    const bool may_start = inquiry->seen.answer.outcome == OG_QUERY_NO_SERVICE &&
                           inquiry->program->settings.autostart && self != NULL &&
                           og_processes_are_alike(self, inquiry->family) &&
                           og_process_trusts_own_user(inquiry->family);
    for (const struct og_running_process *each = inquiry->family;
         each != NULL && trial.outcome == OG_TRIAL_ON_DEVICE; each = each->next) {
        if (!is_first_of_its_kind(inquiry->family, each) ||
            (each != inquiry->process && og_inspect_process(each->pid) == NULL))
            continue;
        const struct og_trial result = try_in_place_of(inquiry, each, may_start);
        if (signer == NULL || result.outcome != OG_TRIAL_ON_DEVICE) {
            signer = each;
            trial = result;
        }
    }
    if (signer == NULL || !og_reaches_provider(inquiry->program, &trial, OG_SIGNATURE))
        return false;
    if (trial.observation.answer.outcome == OG_QUERY_ANSWERED)
        inquiry->seen = trial.observation;
    if (inquiry->seen.answer.outcome == OG_QUERY_ANSWERED)
        og_check_service(inquiry->program, &inquiry->seen.answer, may_start);
    if (trial.outcome != OG_TRIAL_ON_CPU || trial.reason != OG_CPU_NO_DEVICE ||
        og_is_ready(&inquiry->seen.answer.status) ||
        inquiry->seen.answer.outcome != OG_QUERY_ANSWERED)
        og_report_signature(&trial,
                            og_format(", as user %s in the place of process %d", user_name(signer),
                                      (int)signer->pid),
                            access_fix(inquiry, signer, &trial.observation.answer));
    return trial.outcome == OG_TRIAL_ON_DEVICE;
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
    const char *first = og_read_file(a, &a_length), *second = og_read_file(b, &b_length);

    return first != NULL && second != NULL && a_length == b_length &&
           memcmp(first, second, a_length) == 0;
}

/* What no trial can copy. A connection to the service settles each of these. */
static void check_unconnected(const struct inquiry *inquiry)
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
                og_format("it has the provider, but not from %s, so its settings may differ",
                          inquiry->program->openssl_cnf),
                CHECK_UNDER_LOAD);
    if (!has_same_content(inquiry->code.module, inquiry->module))
        og_warn(PROCESS, og_format("its gpu.so is not the same as %s", inquiry->module),
                "restart it, or check with the ossl-gpu that came with its gpu.so");
}

static void report_observation(const struct inquiry *inquiry)
{
    const struct og_observation *seen = &inquiry->seen;
    const enum og_cpu_reason reason = seen->last_cpu_reason;
    const bool is_lasting = reason == OG_CPU_KEY_UNSUPPORTED || reason == OG_CPU_KEY_MULTI_PRIME ||
                            reason == OG_CPU_KEY_WITHOUT_PRIMES || reason == OG_CPU_KEY_REFUSED ||
                            reason == OG_CPU_NO_RESOURCES;
    const char *finding = og_format(
        "so far the device has done %" PRIu64 " of its private operations, and the CPU %" PRIu64
        " operations%s%s",
        seen->private_ops, seen->cpu_ops, reason < OG_CPU_REASONS ? ", lately because of " : "",
        reason < OG_CPU_REASONS ? og_cpu_reason_name(reason) : "");

    if (seen->connections == 0)
        og_pass(PROCESS,
                "the service has not seen it yet; it connects when it has work to offload");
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
    struct inquiry inquiry = {.program = program, .process = process};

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
    const bool can_sign = try_signing(&inquiry);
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
