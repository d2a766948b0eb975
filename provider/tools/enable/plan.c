/* The steps that every unit gets. */
#include "tools/enable/plan.h"

#include <string.h>

#include "protocol/socket.h"
#include "tools/check/scratch.h"
#include "tools/run/configuration.h"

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
    /* The name becomes one word of the service's command line. */
    if (group[0] == '\0' || !og_equal(og_unit_quote(group), group))
        plan->problem = og_format("\"%s\" is not a group's name", group);
    else
        og_list_add_once(&plan->groups, group);
}

static const char *own_path(const struct og_plan *plan, const char *suffix)
{
    return og_format(OG_OWN_FOLDER "/%s.%s", plan->unit.name, suffix);
}

static const char *mount_line(const char *options, const char *source, const char *target)
{
    return og_format("BindReadOnlyPaths=%s%s:%s\n", options, og_unit_quote(source),
                     og_unit_quote(target));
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

    addition->original = own_path(plan, "system.cnf");
    og_plan_file(plan, addition->original, og_format(".include %s\n", system));
    return og_format("# The server clears its environment.\n%s%s",
                     mount_line("", system, addition->original),
                     mount_line("", plan->openssl_cnf, system));
}

/* This and the next two return lines for the drop-in. */
static const char *plan_openssl_cnf(struct og_plan *plan, const char *module)
{
    const char *root = og_unit_setting(&plan->unit, "RootDirectory");
    const char *assignment = og_format("OPENSSL_CONF=%s", plan->openssl_cnf);
    const char *lines = og_format("Environment=%s\n", og_unit_quote(assignment));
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
        og_plan_file(plan, own_path(plan, "env"),
                     og_format("OPENSSL_CONF='%s'\n", plan->openssl_cnf));
        /* This setting is a shell pattern, and takes no quotes. */
        lines = og_format("%sEnvironmentFile=%s\n", lines,
                          og_replaced(own_path(plan, "env"), "\\", "\\\\"));
    }

    struct og_configuration configuration = og_add_provider(&addition);
    if (configuration.problem != NULL)
        plan->problem = configuration.problem;
    else
        og_plan_file(plan, plan->openssl_cnf, configuration.text);
    return lines;
}

static const char *plan_chroots(struct og_plan *plan)
{
    const char *sockets = og_folder_of(OG_SYSTEM_SOCKET);
    const char *lines = "";

    for (size_t i = 0; i < plan->chroots.count; i++) {
        const char *chroot = plan->chroots.each[i];
        const char *target = og_tree_without_links(og_format("%s%s", chroot, sockets));
        if (chroot[0] != '/' || strchr(chroot, '$') != NULL)
            plan->problem = og_format("its chroot, %s, must be a plain absolute path", chroot);
        if (og_equal(target, sockets))
            continue;
        lines = og_format("%s%s", lines, mount_line("-", sockets, target));
        /* systemd would make it, and nothing would remove it. /run is emptied anyway. */
        if (!og_starts_with(target, "/run/"))
            og_list_add(&plan->folders, target);
    }
    return lines;
}

/*
 * PrivateUsers= needs nothing. It maps root, who listens on the socket, and the service sees a
 * peer's groups as they are outside.
 */
static const char *plan_sandbox(const struct og_plan *plan, const char *module)
{
    const struct og_unit *unit = &plan->unit;
    const char *sockets = og_folder_of(OG_SYSTEM_SOCKET);
    const char *families = og_unit_setting(unit, "RestrictAddressFamilies");
    const char *lines = "SupplementaryGroups=ossl-gpu\n";

    /* Without a list, these lines would start one. */
    if (families != NULL)
        lines = og_format("%sRestrictAddressFamilies=AF_UNIX\n", lines);
    if (og_unit_setting(unit, "NoExecPaths") != NULL)
        lines = og_format("%sExecPaths=-%s\n", lines, og_unit_quote(module));
    if (og_unit_setting(unit, "RootDirectory") != NULL ||
        og_unit_setting(unit, "RootImage") != NULL ||
        og_unit_setting(unit, "TemporaryFileSystem") != NULL)
        lines = og_format("%s%s%s%s", lines, mount_line("-", sockets, sockets),
                          mount_line("-", module, module),
                          mount_line("", plan->openssl_cnf, plan->openssl_cnf));
    return lines;
}

void og_plan_make(struct og_plan *plan)
{
    const char *module = find_provider();

    if (module == NULL) {
        plan->problem = "gpu.so is not installed";
        return;
    }
    plan->openssl_cnf = own_path(plan, "cnf");
    og_plan_server(plan);
    const char *environment = plan_openssl_cnf(plan, module);
    og_plan_file(plan, og_format("/etc/systemd/system/%s.d/" OG_DROP_IN, plan->unit.name),
                 og_format("[Unit]\nWants=ossl-gpud.socket ossl-gpud.service\n"
                           "After=ossl-gpud.socket\n\n[Service]\n%s%s%s",
                           environment, plan_sandbox(plan, module), plan_chroots(plan)));
}
