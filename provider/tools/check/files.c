#include "tools/check/files.h"

#include <unistd.h>

#include "protocol/socket.h"
#include "tools/check/device.h"
#include "tools/check/findings.h"
#include "tools/check/openssl_cnf.h"
#include "tools/check/scratch.h"
#include "tools/check/server.h"
#include "tools/check/verdict.h"

static bool is_worker(const struct og_program *program)
{
    return program->user != NULL || program->chroot != NULL;
}

/* The service has answered this check, so what differs is the worker's identity. */
static const char *access_fix(const struct og_program *program, enum og_cpu_reason reason)
{
    const char *socket =
        program->settings.socket[0] != '\0' ? program->settings.socket : OG_SYSTEM_SOCKET;
    const bool is_path = socket[0] != '@';

    if (reason == OG_CPU_UNTRUSTED_SERVICE)
        return OG_TRUST_FIX;
    if (!is_worker(program))
        return "read the service's log";
    if (program->settings.socket[0] == '\0' && access(OG_SYSTEM_SOCKET, F_OK) != 0)
        return "only this user's own service runs, and a worker needs the system's: run "
               "\"systemctl enable --now ossl-gpud\"";
    if (is_path && program->chroot != NULL &&
        !og_same_file(socket, og_format("%s%s", program->chroot, socket)))
        return og_format("the chroot lacks the socket: add \"BindReadOnlyPaths=%1$s:%2$s%1$s\" to "
                         "the server's unit, and check again while the server runs",
                         og_folder_of(socket), program->chroot);
    const char *also = is_path && program->settings.socket[0] != '\0'
                           ? ", and let it reach the socket's folder"
                           : "";
    if (program->drops_other_groups)
        return og_format("HAProxy drops supplementary groups: put OSSL_GPUD_OPTIONS=\"--group %s\" "
                         "in /etc/default/ossl-gpud and restart ossl-gpud%s",
                         program->group != NULL ? program->group : "haproxy", also);
    return og_format("admit the user: run \"usermod -aG " OG_SERVICE_GROUP " %s\" and restart the "
                     "server, or give ossl-gpud the user's --group%s",
                     program->user != NULL ? program->user : "root", also);
}

static void report_signature(const struct og_program *program, const struct og_trial_plan *plan,
                             const struct og_trial *trial)
{
    const char *how = "";

    if (plan->becomes_worker)
        how = og_format(", as user %s", program->user != NULL ? program->user : "root");
    if (plan->becomes_worker && program->chroot != NULL)
        how = og_format("%s in the chroot %s", how, program->chroot);
    if (plan->module != NULL)
        how = og_format("%s, without openssl.cnf, through %s", how, plan->module);
    og_report_signature(trial, how, access_fix(program, trial->reason));
    if (is_worker(program) && !plan->becomes_worker)
        og_warn(OG_SIGNATURE, "it was not tried under the server's user, groups and chroot",
                "run the check as root");
}

static void check_own_sandbox(const struct og_program *program)
{
    const struct og_running_process *self = og_inspect_process(getpid());

    if (!program->settings.offload_was_requested && self != NULL && self->has_seccomp_filter)
        og_warn("settings",
                "programs here run under a seccomp filter, so they stay on the CPU until offload "
                "is asked for",
                "start them through \"ossl-gpu run\", or set OSSL_GPU_OFFLOAD=auto");
}

/* Unless openssl.cnf works, the module is tried without it, so that one run finds all faults. */
void og_check_files(struct og_program *program)
{
    struct og_observation seen;
    struct og_trial trial = {0};

    og_check_nginx_variables(program);
    const bool looks_right = og_check_openssl_cnf(program) == OG_CNF_RIGHT;
    const bool can_load = og_check_settings(program);
    og_observe(&program->settings, NULL, &seen);
    struct og_trial_plan plan = {
        .may_start_service = seen.answer.outcome == OG_QUERY_NO_SERVICE &&
                             program->settings.autostart && program->name == NULL &&
                             !is_worker(program),
        .becomes_worker = is_worker(program) && geteuid() == 0,
    };
    plan.offloads = plan.may_start_service || (seen.answer.outcome == OG_QUERY_ANSWERED &&
                                               !og_equal(seen.answer.status.state, "no_device"));

    bool has_signed = false;
    if (can_load && looks_right) {
        trial = og_run_trial(program, &plan);
        has_signed = og_reaches_provider(program, &trial, OG_OPENSSL_CNF);
    }
    if (has_signed) {
        og_pass(OG_OPENSSL_CNF,
                og_format("%s: RSA goes to the gpu provider", program->openssl_cnf));
        check_own_sandbox(program);
    } else if (can_load && trial.outcome != OG_TRIAL_NO_SUCH_IDENTITY &&
               (plan.module = og_require_module()) != NULL) {
        trial = og_run_trial(program, &plan);
        has_signed = og_reaches_provider(program, &trial, OG_SIGNATURE);
    }
    og_observe(&program->settings, NULL, &seen);
    og_check_service(program, &seen.answer, plan.may_start_service);
    if (has_signed && (trial.outcome != OG_TRIAL_ON_CPU || og_is_ready(&seen.answer.status)))
        report_signature(program, &plan, &trial);
}
