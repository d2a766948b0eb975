#include "tools/enable/systemd.h"

#include <fcntl.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/transport/status_query.h"
#include "tools/check/imitation.h"
#include "tools/check/isolation.h"
#include "tools/check/loaded_code.h"
#include "tools/check/process.h"
#include "tools/check/scratch.h"
#include "tools/check/subprocess.h"
#include "tools/enable/account.h"
#include "tools/run/configuration.h"

enum {
    /* systemd takes a simple service to have started as soon as it has forked. */
    SETTLING_S = 2,
    /* A driver may have to compile the kernels. */
    DEVICE_PATIENCE_S = 120,
    STATUS_PATIENCE_MS = 10000,
    /* A file's time, the present and a process's start are each rounded to a second. */
    ROUNDING_S = 2,
};

/* `options` are words of our own. The unit's name, which may be NULL, stays one argument. */
static struct og_outcome systemctl(const char *options, const char *unit)
{
    const char *program = og_find_program("systemctl");
    struct og_list command = og_words(og_format("systemctl %s --", options));

    command.each[0] = program != NULL ? program : "/usr/bin/systemctl";
    if (unit != NULL)
        og_list_add(&command, unit);
    return og_run(command.each,
                  (struct og_run_options){.may_take_long = true, .ignores_terminal = true});
}

static const char *property(const char *unit, const char *name)
{
    char *value = systemctl(og_format("show --value --property %s", name), unit).output;

    value[strcspn(value, "\n")] = '\0';
    return value;
}

struct og_list og_running_units(const struct og_unit *unit)
{
    char *rest = systemctl("list-units --type service --state active,reloading --plain --no-legend "
                           "--full",
                           NULL)
                     .output;
    struct og_list units = {0};

    for (char *line; (line = strsep(&rest, "\n")) != NULL;) {
        const char *name = strsep(&line, " ");
        if (og_equal(name, unit->name) ||
            (og_equal(unit->instance, "") && og_starts_with(name, og_format("%s@", unit->stem))))
            og_list_add(&units, name);
    }
    return units;
}

const char *og_validate_server(const struct og_plan *plan)
{
    const struct og_list *command = &plan->validation;
    const char *program = command->count > 0 ? og_find_program(command->each[0]) : NULL;
    const struct og_run_options options = {
        .variable = plan->paths.count > 0 ? og_format("OPENSSL_CONF=%s", plan->openssl_cnf) : NULL,
        .identity = og_unit_identity(&plan->unit),
        .ignores_terminal = true};

    /* A stand-in for its user could not open its files, so the restart is the only test. */
    if (program == NULL || og_is_nobody(options.identity))
        return NULL;
    command->each[0] = program;
    struct og_outcome outcome = og_run(command->each, options);
    if (outcome.status == 0)
        return NULL;
    return og_format("%s refuses its configuration: %s", program, outcome.errors);
}

const char *og_reload_units(bool restarts_service)
{
    const char *const sysusers[] = {og_find_program("systemd-sysusers"), "ossl-gpu.conf", NULL};

    /* `cmake --install` makes no account. */
    if (getgrnam("ossl-gpu") == NULL && sysusers[0] != NULL)
        og_run(sysusers, (struct og_run_options){.ignores_terminal = true});
    struct og_outcome outcome = systemctl("daemon-reload", NULL);
    if (outcome.status == 0 && restarts_service)
        outcome = systemctl("try-restart", "ossl-gpud.service");
    return outcome.status == 0 ? NULL : og_format("systemctl failed: %s", outcome.errors);
}

const char *og_restart_units(const struct og_list *units)
{
    const char *problem = NULL;
    struct og_list runs = {0};

    for (size_t i = 0; i < units->count; i++) {
        printf("restart %s\n", units->each[i]);
        /* Failed starts count towards a limit, which would refuse the one that repairs them. */
        systemctl("reset-failed", units->each[i]);
        struct og_outcome outcome = systemctl("restart", units->each[i]);
        if (outcome.status != 0)
            problem = og_format("%s did not restart: %s", units->each[i], outcome.errors);
        og_list_add(&runs, property(units->each[i], "InvocationID"));
    }
    sleep(units->count > 0 && problem == NULL ? SETTLING_S : 0);
    for (size_t i = 0; i < units->count && problem == NULL; i++)
        if (!og_equal(property(units->each[i], "ActiveState"), "active") ||
            !og_equal(property(units->each[i], "InvocationID"), runs.each[i]))
            problem = og_format("%s ended soon after its restart: see journalctl -u %s",
                                units->each[i], units->each[i]);
    return problem;
}

static void wait_for_device(void)
{
    struct og_settings settings;
    struct og_status_answer answer;

    og_settings_init(&settings);
    for (unsigned i = 0; i < DEVICE_PATIENCE_S; i++) {
        if (!og_status_query(&settings, STATUS_PATIENCE_MS, &answer, NULL) ||
            !og_equal(answer.status.state, "starting"))
            return;
        sleep(1);
    }
}

static bool mentions(pid_t pid, const char *file, const char *text)
{
    const char *content = og_read_process_file(pid, file, NULL);

    return content != NULL && strstr(content, text) != NULL;
}

/* Root's processes are masters that do not sign, and the younger ones come and go. */
static bool is_more_telling(const struct og_running_process *a, const struct og_running_process *b)
{
    if ((a->user == 0) != (b->user == 0))
        return a->user != 0;
    return a->started < b->started;
}

/* The unit's processes whose mappings mention this, linked as a family is. */
static const struct og_running_process *list_processes(const char *unit, const char *mapped)
{
    const char *group = og_format("%s\n", property(unit, "ControlGroup"));
    const struct og_list entries = og_tree_list("/proc", "[1-9]*");
    struct og_running_process *first = NULL;

    for (size_t i = 0; i < entries.count && group[0] == '/'; i++) {
        const pid_t pid = (pid_t)strtol(basename(entries.each[i]), NULL, 10);
        const bool fits = mentions(pid, "cgroup", group) && mentions(pid, "maps", mapped);
        struct og_running_process *each = fits ? og_inspect_process(pid) : NULL;
        if (each != NULL) {
            each->next = first;
            first = each;
        }
    }
    return first;
}

/* One of those, or NULL. */
static const struct og_running_process *find_process(const char *unit, const char *mapped)
{
    const struct og_running_process *best = list_processes(unit, mapped);

    for (const struct og_running_process *each = best; each != NULL; each = each->next)
        if (!is_more_telling(best, each))
            best = each;
    return best != NULL ? og_process_origin(best) : NULL;
}

/* Whether the unit was started with our drop-in; `otherwise` if no environment can be seen. */
static bool has_our_variable(const struct og_plan *plan, const char *unit, bool otherwise)
{
    const char *ours = og_format("OPENSSL_CONF=%s", og_own_file(plan->unit.name, "cnf"));

    for (const struct og_running_process *each = list_processes(unit, ""); each != NULL;
         each = each->next) {
        struct og_loaded_code code = {0};
        char **variable = og_inspect_code(each->pid, &code)
                              ? og_process_environment(each->pid, code.environ_address)
                              : NULL;
        otherwise &= variable == NULL;
        for (; variable != NULL && *variable != NULL; variable++)
            if (og_equal(*variable, ours))
                return true;
    }
    return otherwise;
}

static bool is_outdated(const struct og_plan *plan, const char *unit)
{
    const struct og_running_process *process = find_process(unit, "");
    struct stat status;

    if (process == NULL)
        return false;
    if (plan->paths.count == 0)
        return has_our_variable(plan, unit, false);
    for (size_t i = 0; i < plan->paths.count; i++)
        if (stat(plan->paths.each[i], &status) == 0 &&
            status.st_mtime > process->started + ROUNDING_S)
            return true;
    if (!plan->clears_environment)
        return !has_our_variable(plan, unit, true);
    /* The kernel drops a mount when the file beneath it is replaced. */
    const char *system = og_tree_without_links(og_default_openssl_cnf());
    const struct og_visit visit = og_visit_mounts(process->pid);
    const bool is_mounted = og_same_file(system, plan->openssl_cnf);
    og_end_visit(&visit);
    return !is_mounted;
}

struct og_list og_outdated_units(const struct og_plan *plan, const struct og_list *running)
{
    struct og_list units = {0};

    for (size_t i = 0; i < running->count; i++)
        if (is_outdated(plan, running->each[i]))
            og_list_add(&units, running->each[i]);
    return units;
}

bool og_needs_reload(const struct og_plan *plan)
{
    return plan->paths.count > 0 && og_equal(property(plan->unit.name, "NeedDaemonReload"), "yes");
}

bool og_service_is_outdated(const struct og_plan *plan)
{
    const struct og_running_process *service =
        plan->groups.count > 0 ? find_process("ossl-gpud.service", "/ossl-gpud") : NULL;

    for (size_t i = 0; service != NULL && i < plan->groups.count; i++)
        if (!og_process_has_option(service->pid, "--group", plan->groups.each[i]))
            return true;
    return false;
}

/* The check loads the modules of a file that is named to it, so only the unit's user names one. */
int og_check_unit(const struct og_plan *plan, const char *name)
{
    struct og_list command = og_words("ossl-gpu check");
    const struct og_running_process *process = find_process(name, "/gpu.so");
    const struct og_identity *identity = NULL;
    struct og_unit instance;
    int status = 0;

    if (process == NULL && !plan->starts_workers_on_demand)
        process = find_process(name, "");
    if (process != NULL) {
        og_list_add(&command, og_format("--pid=%d", (int)process->pid));
    } else {
        printf("\nNo process of %s uses OpenSSL yet, so the check is of its files alone.\n", name);
        const bool is_known = og_unit_find(name, &instance) && instance.text != NULL;
        identity = og_unit_identity(is_known ? &instance : &plan->unit);
        og_list_add(&command, og_format("--openssl-cnf=%s", plan->openssl_cnf));
        if (plan->user != NULL && identity == NULL)
            og_list_add(&command, og_format("--user=%s", plan->user));
    }
    putchar('\n');
    wait_for_device();

    pid_t child = fork();
    if (child == 0) {
        if (dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0 &&
            unsetenv("OPENSSL_CONF") == 0 && og_take_identity(identity))
            execv("/proc/self/exe", (char *const *)command.each);
        perror("ossl-gpu: cannot run the check");
        _exit(EXIT_FAILURE);
    }
    return og_wait_for_child(child, &status) && WIFEXITED(status) ? WEXITSTATUS(status)
                                                                  : EXIT_FAILURE;
}
