/*
 * HAProxy has no folder for additions, so its own file must change. It reserves two descriptors for
 * each connection that the global maxconn allows, and aborts past that. An offloaded one takes
 * three.
 */
#include <stdlib.h>
#include <string.h>

#include "tools/check/scratch.h"
#include "tools/enable/plan.h"

enum {
    SUGGESTED_MAXCONN = 2000,
};

struct limits {
    unsigned long global, sum;
    struct og_list unlimited; /* the first lines of frontends that have none */
};

static const char *read_files(struct og_plan *plan, const char **first)
{
    struct og_list command = og_unit_command(&plan->unit);
    struct og_list named = {0};
    const char *all = "";

    for (size_t i = 1; i + 1 < command.count; i++)
        if (og_equal(command.each[i], "-f"))
            og_list_add(&named, command.each[i + 1]);
    if (named.count == 0)
        og_list_add(&named, "/etc/haproxy/haproxy.cfg");
    *first = named.each[0];
    plan->validation = og_words("haproxy -c");
    for (size_t i = 0; i < named.count; i++) {
        struct og_list files = og_tree_list(named.each[i], "*.cfg");
        og_list_add(&files, named.each[i]);
        for (size_t n = 0; n < files.count; n++) {
            const char *text = og_tree_read(files.each[n]);
            all = og_format("%s\n%s", all, text != NULL ? text : "");
        }
        og_list_add(&plan->validation, "-f");
        og_list_add(&plan->validation, named.each[i]);
    }
    return all;
}

static struct limits read_limits(const char *text)
{
    const struct og_list sections =
        og_words("global defaults frontend listen backend peers resolvers userlist mailers program "
                 "cache ring http-errors fcgi-app log-forward crt-store");
    struct limits limits = {0};
    unsigned long inherited = 0, own = 0, *current = NULL;
    const char *frontend = NULL;
    /* The last line closes the last section. */
    char *rest = og_format("%s\nglobal", text);

    for (const char *line; (line = strsep(&rest, "\n")) != NULL;) {
        struct og_list words = og_words(line);
        const char *key = words.count > 0 ? words.each[0] : "";
        const char *value = words.count > 1 ? words.each[1] : "";
        if (og_equal(key, "maxconn") && current != NULL)
            *current = strtoul(value, NULL, 10);
        if (!og_list_has(&sections, key))
            continue;
        if (frontend != NULL && own == 0)
            og_list_add(&limits.unlimited, frontend);
        limits.sum += frontend != NULL ? own : 0;
        bool accepts = og_equal(key, "frontend") || og_equal(key, "listen");
        frontend = accepts ? og_format("%s %s", key, value) : NULL;
        own = inherited;
        current = accepts ? &own : og_equal(key, "global") ? &limits.global : NULL;
        if (og_equal(key, "defaults"))
            *(current = &inherited) = 0;
    }
    return limits;
}

/* Lines that keep what each frontend may accept today. Empty if the limits are safe. */
static const char *limit_lines(const struct limits *limits)
{
    const unsigned long each = limits->global > 0 ? limits->global : SUGGESTED_MAXCONN;
    const unsigned long needed = 2 * (limits->sum + limits->unlimited.count * each);

    /* Without a global limit, HAProxy derives one from the unit's half a million descriptors. */
    if (limits->unlimited.count == 0 && (limits->global == 0 || limits->global >= needed))
        return "";
    const char *lines = og_format("\n        maxconn %lu", needed);
    for (size_t i = 0; i < limits->unlimited.count; i++)
        lines =
            og_format("%s\n    %s\n        maxconn %lu", lines, limits->unlimited.each[i], each);
    return lines;
}

void og_plan_haproxy(struct og_plan *plan)
{
    static const char rule[] = "Every frontend needs a maxconn, and the global one must be twice "
                               "their sum, or a busy HAProxy aborts.";
    const char *path = NULL;
    const char *text = read_files(plan, &path);
    const char *chroot = og_last_value(text, "chroot", NULL);
    const char *query = og_last_value(text, "ssl-propquery", NULL);
    const struct limits limits = read_limits(text);
    const char *lines = limit_lines(&limits);
    /* Later sections, such as userlist, have `user` and `group` lines too. */
    const struct og_list users = og_values(text, "user"), groups = og_values(text, "group");

    og_plan_account(plan, users.count > 0 ? users.each[0] : NULL,
                    groups.count > 0 ? groups.each[0] : og_last_value(text, "gid", NULL));
    if (chroot != NULL)
        og_list_add(&plan->chroots, chroot);
    if (query != NULL && strstr(query, "gpu") == NULL)
        og_list_add(&plan->notes, "Add ?ossl.gpu=yes to HAProxy's ssl-propquery.");
    if (og_values(text, "ssl-mode-async").count == 0) {
        og_list_add(&plan->notes,
                    og_format("HAProxy gains only once %s has these lines, and is reloaded:\n\n"
                              "    global\n        ssl-mode-async%s\n\n%s",
                              path, lines, rule));
    } else if (lines[0] != '\0') {
        plan->problem = "with offload, its connections could use up its descriptors";
        og_list_add(&plan->notes,
                    og_format("First set this in %s:\n\n    global%s\n\n%s", path, lines, rule));
    }
}
