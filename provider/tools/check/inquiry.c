#include "tools/check/inquiry.h"

#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "protocol/socket.h"
#include "tools/check/device.h"
#include "tools/check/imitation.h"
#include "tools/check/scratch.h"
#include "tools/check/verdict.h"

const char *og_enable_or(const struct og_inquiry *inquiry, const char *otherwise)
{
    if (inquiry->unit == NULL)
        return otherwise;
    return og_format("run \"ossl-gpu enable %1$s%2$s%1$s\"",
                     strchr(inquiry->unit, '\\') != NULL ? "'" : "", inquiry->unit);
}

static const char *user_name(const struct og_running_process *process)
{
    const struct passwd *account = getpwuid(process->user);

    return account != NULL ? og_format("%s", account->pw_name)
                           : og_format("%u", (unsigned)process->user);
}

static const char *unreachable_fix(const struct og_inquiry *inquiry,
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
        return og_enable_or(inquiry, "run \"systemctl enable --now ossl-gpud\"");
    const char *root = og_process_link(signer->pid, "root");
    const char *mount = og_format("bind-mount %1$s at %2$s%1$s where the process sees it",
                                  og_folder_of(socket), og_equal(root, "/") ? "" : root);
    return named[0] != '\0' ? mount : og_enable_or(inquiry, mount);
}

/* By what the service's socket looked like from the signer's place. */
static const char *access_fix(const struct og_inquiry *inquiry,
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
                  : "its user namespace hides the socket's owner: if only the service can write to "
                    "that folder, set socket to the path and service_user to " OG_UNMAPPED_USER;
    if (answer->outcome == OG_QUERY_NOT_ADMITTED && inquiry->program->settings.socket[0] == '\0')
        fix = og_enable_or(inquiry, fix);
    return og_format("%s (%s)", fix, answer->error[0] != '\0' ? answer->error : "it answers");
}

static struct og_trial try_in_place_of(const struct og_inquiry *inquiry,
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

bool og_try_in_place(struct og_inquiry *inquiry)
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
