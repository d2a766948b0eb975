#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "tools/check/findings.h"
#include "tools/check/scratch.h"
#include "tools/check/server.h"

#define HAPROXY "haproxy"
#define DANGER "HAProxy does not count wait descriptors, and crashes when they run over"

enum {
    /* HAProxy budgets two descriptors for each connection. An async handshake adds its own. */
    BUDGETED_DESCRIPTORS = 2,
};

struct haproxy_section {
    const struct og_statement *heading;
    const char *maxconn; /* its own, or else that of its defaults; or NULL */
    bool accepts_tls;
    struct haproxy_section *earlier;
};

struct haproxy_survey {
    struct haproxy_section *last;
    struct og_statement *global, *last_global; /* the lines of all global sections */
    bool connects_by_tls, may_have_rsa, has_conditions;
};

static int is_configuration(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && og_equal(strrchr(entry->d_name, '.'), ".cfg");
}

static const char *append_file(const char *text, const char *path)
{
    const char *more = og_read_file(path, NULL);

    return og_format("%s%s\n", text, more != NULL ? more : "");
}

static const char *read_all(const char *const *paths)
{
    const char *text = "";

    for (; *paths != NULL; paths++) {
        struct dirent **entries = NULL;
        int count = scandir(*paths, &entries, is_configuration, alphasort);
        if (count < 0)
            text = append_file(text, *paths);
        for (int i = 0; i < count; i++) {
            text = append_file(text, og_resolve(*paths, entries[i]->d_name));
            free(entries[i]);
        }
        free(entries);
    }
    return text;
}

/* Those that may hold a keyword which is looked for here. */
static bool starts_section(const struct og_statement *line)
{
    return strstr(
               " global defaults frontend backend listen userlist peers program ring log-forward ",
               og_format(" %s ", og_word(line, 0))) != NULL;
}

/* It inherits from the defaults that it names after "from", or a proxy from the last above it. */
static void start_section(struct haproxy_survey *survey, const struct og_statement *heading)
{
    struct haproxy_section *section = og_scratch(sizeof(*section));
    const struct haproxy_section *defaults = survey->last;
    const char *from = og_word_after(heading, "from");

    while (defaults != NULL && !(og_is(defaults->heading, "defaults") &&
                                 (from != NULL ? og_equal(og_word(defaults->heading, 1), from)
                                               : !og_is(heading, "defaults"))))
        defaults = defaults->earlier;
    *section = (struct haproxy_section){heading, defaults != NULL ? defaults->maxconn : NULL, false,
                                        survey->last};
    survey->last = section;
}

static void survey_bind(struct haproxy_survey *survey, const struct og_statement *line)
{
    const char *base = og_value_of(survey->global, "crt-base");

    survey->last->accepts_tls |= og_word_after(line, "ssl") != NULL;
    survey->may_have_rsa |= og_word_after(line, "crt-list") != NULL;
    for (size_t i = 1; i < line->count && !survey->may_have_rsa; i++)
        if (og_equal(line->words[i], "crt"))
            survey->may_have_rsa =
                og_may_be_rsa_certificate(og_resolve(base, og_word(line, i + 1)));
}

static void survey_line(struct haproxy_survey *survey, const struct og_statement *line)
{
    survey->has_conditions |=
        og_is(line, ".if") || (og_is(line, "maxconn") && strchr(og_word(line, 1), '$') != NULL);
    survey->may_have_rsa |= og_is(line, "ssl-f-use");
    if (starts_section(line)) {
        start_section(survey, line);
    } else if (survey->last == NULL) {
        return;
    } else if (og_is(survey->last->heading, "global")) {
        struct og_statement *copy = memcpy(og_scratch(sizeof(*copy)), line, sizeof(*copy));
        copy->next = NULL;
        *(survey->global != NULL ? &survey->last_global->next : &survey->global) = copy;
        survey->last_global = copy;
    } else if (og_is(line, "maxconn")) {
        survey->last->maxconn = og_word(line, 1);
    } else if (og_is(line, "bind")) {
        survey_bind(survey, line);
    } else if (strstr(og_word(line, 0), "server") != NULL) {
        survey->connects_by_tls |= og_word_after(line, "ssl") != NULL;
    }
}

static unsigned long number_in(const char *text)
{
    return text != NULL ? strtoul(text, NULL, 10) : 0;
}

static void check_descriptor_budget(const struct haproxy_survey *survey)
{
    const unsigned long limit = number_in(og_value_of(survey->global, "maxconn"));
    const unsigned long each = BUDGETED_DESCRIPTORS + survey->connects_by_tls;
    const char *rule = og_format("give each frontend a maxconn, and make the global maxconn at "
                                 "least %g times their sum",
                                 (double)(each + 1) / BUDGETED_DESCRIPTORS);
    unsigned long descriptors = 0;

    if (survey->has_conditions) {
        og_warn(HAPROXY, "conditions or variables keep this check from judging maxconn: " DANGER,
                rule);
        return;
    }
    for (const struct haproxy_section *at = survey->last; at != NULL; at = at->earlier) {
        if (!og_is(at->heading, "frontend") && !og_is(at->heading, "listen"))
            continue;
        if (number_in(at->maxconn) == 0) {
            og_fail(HAPROXY,
                    og_format("%s %s has no maxconn of its own: " DANGER, og_word(at->heading, 0),
                              og_word(at->heading, 1)),
                    rule);
            return;
        }
        descriptors += number_in(at->maxconn) * (each + at->accepts_tls);
    }
    unsigned long needed = (descriptors + BUDGETED_DESCRIPTORS - 1) / BUDGETED_DESCRIPTORS;
    const char *fix = og_format(
        "set \"maxconn %lu\" or more in the global section; ulimit-n does not help", needed);
    if (limit == 0)
        og_warn(HAPROXY, "the global maxconn is left to the process's limits: " DANGER, fix);
    else if (limit < needed)
        og_fail(HAPROXY, og_format("maxconn %lu leaves too little room: " DANGER, limit), fix);
}

static const char *either(const struct og_statement *global, const char *name, const char *other)
{
    return og_value_of(global, og_find_statement(global, name) != NULL ? name : other);
}

static void describe(struct og_program *program, const struct og_statement *global,
                     const char *path)
{
    const char *pid_file = og_value_of(global, "pidfile");

    program->haproxy_global = global;
    program->is_async = og_find_statement(global, "ssl-mode-async") != NULL;
    program->chroot = og_value_of(global, "chroot");
    OG_EACH_STATEMENT(line, global) {
        program->loads_by_name |= og_is(line, "ssl-provider") && og_equal(og_word(line, 1), "gpu");
    }
    if (program->user == NULL) {
        program->user = either(global, "user", "uid");
        program->group = either(global, "group", "gid");
        program->drops_other_groups = true;
        /* Without a group of its own, it keeps root's. */
        if (program->user != NULL && program->group == NULL)
            program->group = "0";
    }
    /* The distributions' units name this file on the command line. */
    if (pid_file == NULL && og_same_file(path, "/etc/haproxy/haproxy.cfg"))
        pid_file = "/run/haproxy.pid";
    og_server_find_process(program, pid_file);
}

static bool is_accepted(const struct og_program *program, const char *const *paths)
{
    size_t count = 0;

    while (paths[count] != NULL)
        count++;
    const char **arguments = og_scratch((2 * count + 3) * sizeof(*arguments));
    arguments[0] = program->executable;
    arguments[1] = "-c";
    for (size_t i = 0; i < count; i++) {
        arguments[2 * i + 2] = "-f";
        arguments[2 * i + 3] = paths[i];
    }
    return og_server_test(program, arguments) != NULL;
}

void og_check_haproxy(struct og_program *program, const char *const *paths)
{
    struct haproxy_survey survey = {0};

    program->name = HAPROXY;
    if (og_server_identify(program, "-vv") == NULL || !is_accepted(program, paths))
        return;
    OG_EACH_STATEMENT(line, og_split_statements(read_all(paths), "\n")) {
        survey_line(&survey, line);
    }
    describe(program, survey.global, paths[0]);
    og_report_server(program, paths[0], survey.may_have_rsa);
    if (program->is_async)
        check_descriptor_budget(&survey);
    else
        og_warn(HAPROXY, "each thread waits for its signature, so the device saves little",
                "add \"ssl-mode-async\" to the global section, and run this check again");
}
