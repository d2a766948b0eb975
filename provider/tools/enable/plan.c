/* The steps that every unit gets. */
#include "tools/enable/plan.h"

#include <errno.h>
#include <string.h>

#include "protocol/socket.h"
#include "tools/check/isolation.h"
#include "tools/check/scratch.h"
#include "tools/enable/account.h"
#include "tools/run/configuration.h"

/* Those that the provider adds to what any program needs in order to start. */
#define SYSTEM_CALLS                                                                               \
    "socket connect getsockopt setsockopt sendmsg recvmsg recvfrom poll ppoll memfd_create "       \
    "ftruncate fcntl madvise futex timerfd_create timerfd_settime timerfd_gettime prctl "          \
    "prlimit64 getrusage getpid geteuid getresuid sched_getaffinity sched_yield rt_sigprocmask "   \
    "getdents64 readlinkat"

const char *og_own_file(const char *unit, const char *suffix)
{
    return og_format(OG_OWN_FOLDER "/%s.%s", unit, suffix);
}

const char *og_drop_in_of(const char *unit)
{
    return og_format("/etc/systemd/system/%s.d/" OG_DROP_IN, unit);
}

/* The name becomes one word of the service's command line. */
bool og_is_group_name(const char *text)
{
    return text[0] != '\0' && og_equal(og_unit_quote(text), text);
}

void og_plan_file(struct og_plan *plan, const char *path, const char *text)
{
    og_list_add(&plan->paths, path);
    og_list_add(&plan->texts, og_format(OG_MARK "%s", text));
}

/* The field of the line in /etc/passwd or /etc/group that has `value` in the field `known`. */
static const char *look_up(const char *file, int known, const char *value, int wanted)
{
    char *rest = og_tree_read(file);

    for (char *line; (line = strsep(&rest, "\n")) != NULL;) {
        const char *fields[4];
        for (size_t i = 0; i < sizeof(fields) / sizeof(fields[0]); i++)
            fields[i] = strsep(&line, ":");
        if (og_equal(fields[known], value))
            return fields[wanted];
    }
    return NULL;
}

void og_plan_account(struct og_plan *plan, const char *user, const char *group)
{
    if (group == NULL && user != NULL) {
        group = look_up("/etc/group", 2, look_up("/etc/passwd", 0, user, 3), 0);
        group = group != NULL ? group : user;
    }
    plan->user = user != NULL ? user : plan->user;
    if (group == NULL || og_equal(group, "root"))
        return;
    if (!og_is_group_name(group))
        plan->problem = og_format("\"%s\" is not a group's name", group);
    else
        og_list_add_once(&plan->groups, group);
}

/* Every value in a drop-in goes through this. */
static const char *word(struct og_plan *plan, const char *value)
{
    if (!og_has_controls(value))
        return og_unit_quote(value);
    plan->problem = og_format("%s has a control character", value);
    return "";
}

static const char *mount_line(struct og_plan *plan, const char *options, const char *source,
                              const char *target)
{
    return og_format("BindReadOnlyPaths=%s%s:%s\n", options, word(plan, source),
                     word(plan, target));
}

/* The installed one if there is any: a server should not depend on a build folder. */
static const char *find_provider(void)
{
    return og_tree_has(OG_MODULE_DIR "/gpu.so") ? OG_MODULE_DIR "/gpu.so" : og_own_provider();
}

/*
 * A server that drops OPENSSL_CONF reads the system's file, so the unit gets ours mounted over
 * that. The real one is mounted over a file that includes it, which thus reads alike everywhere.
 */
static const char *mount_over_system_file(struct og_plan *plan, struct og_addition *addition)
{
    const char *system = og_tree_without_links(og_default_openssl_cnf());

    addition->original = og_own_file(plan->unit.name, "system.cnf");
    og_plan_file(plan, addition->original, og_format(".include %s\n", system));
    return og_format("# The server clears its environment.\n%s%s",
                     mount_line(plan, "", system, addition->original),
                     mount_line(plan, "", plan->openssl_cnf, system));
}

struct addition_job {
    struct og_addition addition;
    const struct og_identity *identity;
    struct og_configuration result;
};

static void add_provider(void *state)
{
    struct addition_job *job = state;

    if (og_take_identity(job->identity))
        job->result = og_add_provider(&job->addition);
    else
        job->result.problem = og_format("cannot change to its user: %s", strerror(errno));
}

static void plan_addition(struct og_plan *plan, const struct og_addition *addition)
{
    struct addition_job job = {.addition = *addition, .identity = og_unit_identity(&plan->unit)};
    const char *problem = og_isolate(add_provider, &job, sizeof(job));

    if (problem != NULL)
        plan->problem = og_format("its openssl.cnf: %s", problem);
    else if (job.result.problem != NULL)
        plan->problem = job.result.problem;
    else
        og_plan_file(plan, plan->openssl_cnf, job.result.text);
}

/* This and the next three return lines for the drop-in. */
static const char *plan_openssl_cnf(struct og_plan *plan, const char *module)
{
    const char *root = og_unit_setting(&plan->unit, "RootDirectory");
    const char *assignment = og_format("OPENSSL_CONF=%s", plan->openssl_cnf);
    const char *lines = og_format("Environment=%s\n", word(plan, assignment));
    bool is_from_file = false;
    const char *original = og_unit_variable(&plan->unit, "OPENSSL_CONF", &is_from_file);
    struct og_addition addition = {.program = plan->unit.name, .module = module};

    if (original == NULL || plan->clears_environment || og_equal(original, plan->openssl_cnf))
        original = og_default_openssl_cnf();
    if (original[0] != '\0' && (original[0] != '/' || strpbrk(original, "%\\") != NULL)) {
        plan->problem = og_format("its OPENSSL_CONF, %s, must be a plain absolute path", original);
    } else if (original[0] != '\0') {
        addition.original = original;
        addition.readable = og_tree_outside(og_format("%s%s", root != NULL ? root : "", original));
    }
    if (plan->clears_environment)
        lines = og_format("%s%s", lines, mount_over_system_file(plan, &addition));
    /* Such files win over Environment=, and the last of them over the others. */
    if (is_from_file) {
        og_plan_file(plan, og_own_file(plan->unit.name, "env"),
                     og_format("OPENSSL_CONF='%s'\n", plan->openssl_cnf));
        /* This setting is a shell pattern, and takes no quotes. */
        lines = og_format("%sEnvironmentFile=%s\n", lines,
                          og_replaced(og_own_file(plan->unit.name, "env"), "\\", "\\\\"));
    }
    plan_addition(plan, &addition);
    return lines;
}

static const char *plan_chroots(struct og_plan *plan)
{
    const char *sockets = og_folder_of(OG_SYSTEM_SOCKET);
    const char *lines = "";

    for (size_t i = 0; i < plan->chroots.count; i++) {
        const char *chroot = plan->chroots.each[i];
        const char *target = og_resolve(og_tree_without_links(chroot), sockets + 1);
        if (chroot[0] != '/' || strchr(chroot, '$') != NULL)
            plan->problem = og_format("its chroot, %s, must be a plain absolute path", chroot);
        if (og_equal(target, sockets))
            continue;
        /* The server's account may own what is inside. */
        if (!og_equal(og_tree_without_links(target), target))
            plan->problem = og_format("%s must not lead through a link", target);
        lines = og_format("%s%s", lines, mount_line(plan, "-", sockets, target));
        /* systemd would make it, and nothing would remove it. /run is emptied anyway. */
        if (!og_starts_with(target, "/run/"))
            og_list_add(&plan->folders, target);
    }
    return lines;
}

/*
 * The first line decides whether a list allows or denies. A later one without `~` adds to the one
 * kind, and takes from the other. Without a list, it would start one.
 */
static const char *allow(struct og_plan *plan, const char *key, const char *words)
{
    if (og_unit_setting(&plan->unit, key) == NULL)
        return "";
    if (og_values(plan->unit.later, key).count > 0)
        plan->problem =
            og_format("a drop-in that sorts after " OG_DROP_IN " sets %s: rename it", key);
    return og_format("%s=%s\n", key, words);
}

/*
 * PrivateUsers= needs nothing. It maps root, who listens on the socket, and the service sees a
 * peer's groups as they are outside.
 */
static const char *plan_sandbox(struct og_plan *plan, const char *module)
{
    const struct og_unit *unit = &plan->unit;
    const char *sockets = og_folder_of(OG_SYSTEM_SOCKET);
    const char *lines = og_format("SupplementaryGroups=ossl-gpu\n%s%s",
                                  allow(plan, "RestrictAddressFamilies", "AF_UNIX"),
                                  allow(plan, "SystemCallFilter", SYSTEM_CALLS));

    /* Starting a service of its own would take many more calls. */
    if (og_unit_setting(unit, "SystemCallFilter") != NULL)
        lines = og_format("%sEnvironment=OSSL_GPU_AUTOSTART=no\n", lines);
    if (og_unit_setting(unit, "NoExecPaths") != NULL)
        lines = og_format("%sExecPaths=-%s\n", lines, word(plan, module));
    if (og_unit_setting(unit, "RootDirectory") != NULL ||
        og_unit_setting(unit, "RootImage") != NULL ||
        og_unit_setting(unit, "TemporaryFileSystem") != NULL)
        lines = og_format("%s%s%s%s", lines, mount_line(plan, "-", sockets, sockets),
                          mount_line(plan, "-", module, module),
                          mount_line(plan, "", plan->openssl_cnf, plan->openssl_cnf));
    return lines;
}

void og_plan_make(struct og_plan *plan)
{
    const char *module = find_provider();

    if (module == NULL) {
        plan->problem = "gpu.so is not installed";
        return;
    }
    plan->openssl_cnf = og_own_file(plan->unit.name, "cnf");
    og_plan_server(plan);
    const char *environment = plan_openssl_cnf(plan, module);
    og_plan_file(plan, og_drop_in_of(plan->unit.name),
                 og_format("[Unit]\nWants=ossl-gpud.socket ossl-gpud.service\n"
                           "After=ossl-gpud.socket\n\n[Service]\n%s%s%s",
                           environment, plan_sandbox(plan, module), plan_chroots(plan)));
}
