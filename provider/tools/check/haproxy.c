#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tools/check/findings.h"
#include "tools/check/haproxy_file.h"
#include "tools/check/scratch.h"
#include "tools/check/server.h"

#define HAPROXY "haproxy"

enum {
    /* HAProxy budgets two descriptors for each connection. An async handshake adds its own. */
    BUDGETED_DESCRIPTORS = 2,
};

static bool is_frontend(const struct og_directive *section)
{
    return og_is(section, "frontend") || og_is(section, "listen");
}

static bool has_tls(const struct og_directive *section, const char *keyword)
{
    OG_EACH_CHILD(line, section) {
        if (og_is(line, keyword) && og_argument_index(line, "ssl"))
            return true;
    }
    return false;
}

/* The defaults that a section names after "from", or else the last ones above a proxy. */
static const struct og_directive *defaults_of(const struct og_directive *section)
{
    size_t from = og_argument_index(section, "from");
    const struct og_directive *found = NULL;

    for (const struct og_directive *other = section->parent->first_child; other != section;
         other = other->next)
        if (og_is(other, "defaults") &&
            (from > 0 ? og_equal(og_word(other, 1), og_word(section, from + 1))
                      : !og_is(section, "defaults")))
            found = other;
    return found;
}

/* 0 if there is none. */
static unsigned long connection_limit(const struct og_directive *section)
{
    while (section != NULL && og_child(section, "maxconn") == NULL)
        section = defaults_of(section);
    return strtoul(og_word(og_child(section, "maxconn"), 1), NULL, 10);
}

static bool connects_by_tls(const struct og_directive *root)
{
    OG_EACH_CHILD(section, root) {
        if (has_tls(section, "server") || has_tls(section, "default-server") ||
            has_tls(section, "server-template"))
            return true;
    }
    return false;
}

static void check_descriptor_budget(const struct og_directive *root)
{
    const struct og_directive *global_limit = og_child(root->first_child, "maxconn");
    unsigned long limit = strtoul(og_word(global_limit, 1), NULL, 10);
    unsigned long each = BUDGETED_DESCRIPTORS + connects_by_tls(root);
    unsigned long descriptors = 0;
    const char *danger = "HAProxy does not count wait descriptors, and crashes when they run over";

    OG_EACH_CHILD(section, root) {
        if (!is_frontend(section))
            continue;
        if (connection_limit(section) == 0) {
            og_fail(HAPROXY,
                    og_at(section, og_format("%s %s has no maxconn of its own: %s",
                                             og_word(section, 0), og_word(section, 1), danger)),
                    og_format("give each frontend a maxconn, and make the global maxconn at least "
                              "%g times their sum",
                              (double)(each + 1) / BUDGETED_DESCRIPTORS));
            return;
        }
        descriptors += connection_limit(section) * (each + has_tls(section, "bind"));
    }
    unsigned long needed = (descriptors + BUDGETED_DESCRIPTORS - 1) / BUDGETED_DESCRIPTORS;
    const char *fix = og_format(
        "set \"maxconn %lu\" or more in the global section; ulimit-n does not help", needed);
    if (limit == 0)
        og_warn(HAPROXY,
                og_format("the global maxconn is left to the process's limits: %s", danger), fix);
    else if (limit < needed)
        og_fail(
            HAPROXY,
            og_at(global_limit, og_format("maxconn %lu leaves too little room: %s", limit, danger)),
            fix);
}

static void count_listed(struct og_certificates *certificates, const char *base, const char *list)
{
    char *rest = og_read_file(list, NULL);

    certificates->unread += rest == NULL;
    for (char *line; (line = strsep(&rest, "\n")) != NULL;) {
        line += strspn(line, " \t");
        line[strcspn(line, " \t\r#")] = '\0';
        if (line[0] != '\0')
            og_count_certificates(certificates, og_resolve(base, line));
    }
}

static void check_certificates(const struct og_program *program, const struct og_directive *root)
{
    const char *base = og_setting(root->first_child, "crt-base");
    struct og_certificates certificates = {0};

    OG_EACH_CHILD(section, root) {
        OG_EACH_CHILD(line, section) {
            certificates.unread += og_is(line, "ssl-f-use");
            for (size_t i = 1; og_is(line, "bind") && i + 1 < line->count; i++) {
                if (og_equal(line->words[i], "crt"))
                    og_count_certificates(&certificates, og_resolve(base, line->words[i + 1]));
                else if (og_equal(line->words[i], "crt-list"))
                    count_listed(&certificates, base, line->words[i + 1]);
            }
        }
    }
    og_check_certificates(program, &certificates);
}

static void check_late_variables(const struct og_directive *global)
{
    OG_EACH_CHILD(line, global) {
        if ((og_is(line, "setenv") || og_is(line, "presetenv")) &&
            og_equal(og_word(line, 1), "OPENSSL_CONF") &&
            !og_equal(getenv("OPENSSL_CONF"), og_word(line, 2)))
            og_warn(HAPROXY, og_at(line, "OpenSSL has read its configuration before this line"),
                    "put OPENSSL_CONF in the environment that starts HAProxy");
    }
}

static const char *either(const struct og_directive *global, const char *name, const char *other)
{
    return og_setting(global, og_child(global, name) != NULL ? name : other);
}

static void describe(struct og_program *program, const struct og_directive *global)
{
    const char *pid_file = og_setting(global, "pidfile");

    program->haproxy_global = global;
    program->is_async = og_child(global, "ssl-mode-async") != NULL;
    program->chroot = og_setting(global, "chroot");
    if (program->user == NULL) {
        program->user = either(global, "user", "uid");
        program->group = either(global, "group", "gid");
        program->drops_other_groups = true;
        /* Without a group of its own, it keeps root's. */
        if (program->user != NULL && program->group == NULL)
            program->group = "0";
    }
    /* The distributions' units name this file on the command line. */
    if (pid_file == NULL && og_same_file(global->file, "/etc/haproxy/haproxy.cfg"))
        pid_file = "/run/haproxy.pid";
    og_server_find_process(program, pid_file);
}

static bool is_accepted(const struct og_program *program, const char *const *paths)
{
    struct og_directive *command = og_directive_new(paths[0], 0);
    struct stat status;

    og_directive_add_word(command, program->executable);
    og_directive_add_word(command, "-c");
    for (; *paths != NULL; paths++) {
        bool is_folder = stat(*paths, &status) == 0 && S_ISDIR(status.st_mode);
        if (!is_folder && !og_server_can_read(program, *paths))
            return false;
        og_directive_add_word(command, "-f");
        og_directive_add_word(command, *paths);
    }
    og_directive_add_word(command, NULL);
    struct og_outcome run = og_server_test(program, command->words);
    if (run.status != 0)
        og_server_rejects(program, run.errors[0] != '\0' ? run.errors : run.output);
    return run.status == 0;
}

void og_check_haproxy(struct og_program *program, const char *const *paths)
{
    program->name = HAPROXY;
    if (og_server_identify(program, "-vv") == NULL || !is_accepted(program, paths))
        return;

    const struct og_directive *root = og_haproxy_read(program->executable, paths);
    const struct og_directive *global = root->first_child;
    describe(program, global);
    og_pass(HAPROXY, og_format("%s is valid; handshakes %s", paths[0],
                               program->is_async ? "pause for the device" : "block their thread"));
    check_certificates(program, root);
    og_check_curves(program, og_child(global, "ssl-default-bind-curves"));
    check_late_variables(global);
    if (program->is_async)
        check_descriptor_budget(root);
    else
        og_warn(HAPROXY, "each thread waits for its signature, so the device saves little",
                "add \"ssl-mode-async\" to the global section, and run this check again");
}
