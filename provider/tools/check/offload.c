#include "tools/check/offload.h"

#include <unistd.h>

#include "protocol/names.h"
#include "protocol/socket.h"
#include "tools/check/device.h"
#include "tools/check/findings.h"
#include "tools/check/host_policy.h"
#include "tools/check/openssl_cnf.h"
#include "tools/check/process.h"
#include "tools/check/scratch.h"
#include "tools/check/trial.h"

#define SIGNATURE "signature"

static bool is_worker(const struct og_program *program)
{
    return program->user != NULL || program->chroot != NULL;
}

static bool check_settings(struct og_program *program)
{
    struct og_settings *settings = &program->settings;
    char error[OG_SETTING_ERROR_BYTES];

    if (!og_settings_read_environment(settings, error))
        return og_fail("settings", og_format("the provider loads, but stays inactive: %s", error),
                       "correct or unset that variable");
    if (settings->offload == OG_OFFLOAD_NEVER)
        og_fail("settings", "offload is \"never\"",
                "remove \"offload = never\" from openssl.cnf, and unset OSSL_GPU_OFFLOAD");
    if (settings->shared_wait_fd && program->is_async)
        og_fail(
            "settings",
            og_format("wait_fd is \"shared\", but %s needs one for each connection, and may crash",
                      program->name),
            "remove \"wait_fd = shared\" from openssl.cnf, and unset OSSL_GPU_WAIT_FD");
    return true;
}

/* Reports how far the configuration got, unless it got as far as the provider's own choice. */
static bool reaches_provider(const struct og_program *program, const struct og_trial *trial,
                             const char *subject)
{
    const struct og_directive *query = og_child(program->haproxy_global, "ssl-propquery");
    const char *query_fix =
        query != NULL ? og_at(query, "remove ssl-propquery, or add \"" OG_PREFERENCE "\" to it")
                      : "remove what default_properties says about providers";

    switch (trial->outcome) {
    case OG_TRIAL_BROKE:
        return og_fail(subject, og_format("the trial broke off: %s", trial->detail),
                       "see whether \"openssl list -providers\" works with the same OPENSSL_CONF");
    case OG_TRIAL_CONFIGURATION_REFUSED:
        return og_fail(subject, og_format("OpenSSL stops at a mistake: %s", trial->detail),
                       "correct what it names");
    case OG_TRIAL_NOT_LOADED:
        return og_fail(subject, og_format("the module does not load: %s", trial->detail),
                       "install the gpu.so that was built for this system's OpenSSL");
    case OG_TRIAL_FIPS:
        return og_fail(subject,
                       "FIPS is in use, and excludes the gpu provider, which is not validated",
                       "none is needed: programs stay with the FIPS provider");
    case OG_TRIAL_INACTIVE:
        return og_fail(subject,
                       og_format("the provider loads, but stays inactive: %s", trial->detail),
                       "correct what it names");
    case OG_TRIAL_CANNOT_SIGN:
        return og_fail(subject, og_format("signing fails: %s", trial->detail), query_fix);
    case OG_TRIAL_BYPASSED:
        return og_fail(subject, "the provider is active, but another one signs", query_fix);
    default:
        return true;
    }
}

static const char *describe_signer(const struct og_program *program)
{
    const char *user = program->user != NULL ? program->user : "root";

    if (!is_worker(program) || geteuid() != 0)
        return "";
    return og_format(", as user %s%s%s", user, program->chroot != NULL ? " in the chroot " : "",
                     program->chroot != NULL ? program->chroot : "");
}

/* The service has answered this check, so what differs is the worker's identity. */
static const char *access_fix(const struct og_program *program)
{
    const char *socket =
        program->settings.socket[0] != '\0' ? program->settings.socket : OG_SYSTEM_SOCKET;
    const bool is_path = socket[0] != '@';

    if (program->settings.socket[0] == '\0' && access(OG_SYSTEM_SOCKET, F_OK) != 0)
        return "only this user's own service runs, and a worker needs the system's: run "
               "\"systemctl enable --now ossl-gpud\"";
    if (is_path && program->chroot != NULL &&
        !og_same_file(socket, og_format("%s%s", og_chroot_as_mounted(program), socket)))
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

static const char *fallback_fix(const struct og_program *program, enum og_cpu_reason reason)
{
    switch (reason) {
    case OG_CPU_NO_SERVICE:
        return is_worker(program) ? access_fix(program) : "read the service's log";
    case OG_CPU_UNTRUSTED_SERVICE:
        return "start the service through ossl-gpud.socket, or name its user as service_user in "
               "openssl.cnf";
    case OG_CPU_OTHER_VERSION:
        return "install one version of gpu.so and ossl-gpud, and restart the service";
    case OG_CPU_NO_RESOURCES:
        return "raise the limits on descriptors, memory and file size (17 MiB)";
    case OG_CPU_QUEUE_FULL:
    case OG_CPU_DEADLINE:
    case OG_CPU_KEY_LOADING:
        return "the service is overloaded: see \"ossl-gpu status\"";
    default:
        return "read the service's log";
    }
}

static void report_signature(const struct og_program *program,
                             const struct og_status_answer *answer, const struct og_trial *trial,
                             const char *module)
{
    const char *how = og_format("%s%s%s", describe_signer(program),
                                module != NULL ? ", without openssl.cnf, through " : "",
                                module != NULL ? module : "");

    if (trial->outcome == OG_TRIAL_NO_SUCH_IDENTITY)
        og_fail(SIGNATURE, og_format("cannot change to the server's %s", trial->detail),
                "create it, or correct the configuration");
    else if (trial->outcome == OG_TRIAL_WRONG_SIGNATURE)
        og_fail(SIGNATURE, "the signature is wrong",
                "set \"offload = never\" at once, and report this with the device and driver");
    else if (trial->outcome == OG_TRIAL_ON_DEVICE)
        og_pass(SIGNATURE, og_format("RSA-2048 was signed on the device and verified%s", how));
    else if (og_is_ready(&answer->status))
        og_fail(
            SIGNATURE,
            og_format("the CPU signed%s; the reason is %s", how, og_cpu_reason_name(trial->reason)),
            fallback_fix(program, trial->reason));
    if (is_worker(program) && geteuid() != 0)
        og_warn(SIGNATURE, "it was not tried under the server's user, groups and chroot",
                "run the check as root");
}

static struct og_trial_plan make_plan(const struct og_program *program,
                                      const struct og_status_answer *answer)
{
    struct og_trial_plan plan = {
        .may_start_service = answer->outcome == OG_QUERY_NO_SERVICE &&
                             program->settings.autostart && program->name == NULL &&
                             !is_worker(program),
    };

    plan.offloads = plan.may_start_service || (answer->outcome == OG_QUERY_ANSWERED &&
                                               !og_equal(answer->status.state, "no_device"));
    return plan;
}

void og_check_offload(struct og_program *program, bool looks_right)
{
    struct og_status_answer *answer = og_scratch(sizeof(*answer));
    struct og_trial trial = {0};
    bool can_load = check_settings(program);

    const bool answered = og_ask_service(&program->settings, answer, NULL);
    struct og_trial_plan plan = make_plan(program, answer);
    bool is_configured = can_load && looks_right;
    if (is_configured) {
        trial = og_run_trial(program, &plan);
        is_configured = reaches_provider(program, &trial, OG_OPENSSL_CNF);
    }
    if (is_configured && trial.outcome != OG_TRIAL_NO_SUCH_IDENTITY)
        og_pass(OG_OPENSSL_CNF,
                og_format("%s: RSA goes to the gpu provider", program->openssl_cnf));
    if (!is_configured && can_load)
        plan.module = og_find_module();
    if (plan.module != NULL)
        trial = og_run_trial(program, &plan);
    if (program->pid != 0)
        og_check_running_server(program);
    if (is_configured)
        og_check_sandbox(program);

    const bool answers =
        plan.offloads ? og_ask_service(&program->settings, answer, NULL) : answered;
    og_check_service(program, answer, answers && plan.may_start_service);
    if (is_configured || (plan.module != NULL && reaches_provider(program, &trial, SIGNATURE)))
        report_signature(program, answer, &trial, plan.module);
    else if (can_load && plan.module == NULL)
        og_fail(SIGNATURE, og_format("there is no gpu.so in %s", og_module_folder()),
                "install ossl-gpu, or set OPENSSL_MODULES to the folder that has it");
}
