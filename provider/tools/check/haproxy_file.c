#include "tools/check/haproxy_file.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "tools/check/scratch.h"
#include "tools/check/subprocess.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_."

struct reader {
    const char *haproxy;
    struct og_directive *root, *section;
    struct og_directive *variables; /* NAME=VALUE words, from setenv and presetenv */
    /* Open conditions: all, the outer ones whose branch applies, and those that have had one. */
    unsigned open, applying, decided;
};

static const char *look_up(const struct reader *reader, const char *name)
{
    const char *prefix = og_format("%s=", name);

    for (size_t i = reader->variables->count; i-- > 0;)
        if (og_starts_with(reader->variables->words[i], prefix))
            return reader->variables->words[i] + strlen(prefix);
    return getenv(name);
}

/* $NAME, ${NAME} or ${NAME-default}. `*at` is past the dollar sign. */
static const char *expand(const struct reader *reader, const char **at)
{
    bool braced = **at == '{';
    const char *name = *at + braced;
    size_t length = strspn(name, NAME_CHARACTERS);
    const char *value = look_up(reader, og_format("%.*s", (int)length, name));
    const char *rest = name + length;
    size_t rest_length = braced ? strcspn(rest, "}") : 0;

    *at = rest + rest_length + (braced && rest[rest_length] == '}');
    if (value == NULL && braced && rest[0] == '-')
        return og_format("%.*s", (int)rest_length - 1, rest + 1);
    return value != NULL ? value : "";
}

static const char *read_word(const struct reader *reader, const char **at)
{
    const char *word = "";
    char quote = '\0';

    while (**at != '\0' && (quote != '\0' || strchr(" \t#", **at) == NULL)) {
        const char *piece = (*at)++;
        if (*piece == quote || (quote == '\0' && (*piece == '"' || *piece == '\''))) {
            quote = quote == '\0' ? *piece : '\0';
            continue;
        }
        if (*piece == '$' && quote == '"') {
            word = og_format("%s%s", word, expand(reader, at));
            continue;
        }
        if (*piece == '\\' && quote != '\'' && **at != '\0' && strchr(" #\\'\"$", **at) != NULL)
            piece = (*at)++;
        *at += strcspn(*at, " \t#\\'\"$");
        word = og_format("%s%.*s", word, (int)(*at - piece), piece);
    }
    return word;
}

static bool holds(struct reader *reader, const char *condition)
{
    const char *const arguments[] = {reader->haproxy, "-cc", condition, NULL};

    og_directive_add_word(reader->variables, NULL);
    reader->variables->count--;
    return og_run(arguments, reader->variables->words).status == 0;
}

static void follow_condition(struct reader *reader, const char *keyword, const char *condition)
{
    bool is_else = og_equal(keyword, ".else");

    if (og_equal(keyword, ".if"))
        reader->open++;
    else if (reader->open == 0 ||
             !(is_else || og_equal(keyword, ".elif") || og_equal(keyword, ".endif")))
        return;
    if (reader->applying == reader->open)
        reader->applying--;
    if (og_equal(keyword, ".endif")) {
        reader->open--;
        reader->decided = reader->decided < reader->open ? reader->decided : reader->open;
    } else if (reader->applying + 1 == reader->open && reader->decided < reader->open &&
               (is_else || holds(reader, condition))) {
        reader->applying = reader->decided = reader->open;
    }
}

static bool starts_section(const struct og_directive *line)
{
    static const char *const keywords[] = {
        "defaults",    "frontend", "backend", "listen",    "userlist", "peers",
        "resolvers",   "mailers",  "program", "cache",     "ring",     "log-forward",
        "http-errors", "fcgi-app", "traces",  "crt-store", "acme",     "log-profile"};

    for (size_t i = 0; i < sizeof(keywords) / sizeof(keywords[0]); i++)
        if (og_is(line, keywords[i]))
            return true;
    return false;
}

static void take_line(struct reader *reader, struct og_directive *line, const char *text)
{
    const char *arguments = text;
    const char *end = text;

    for (text += strspn(text, " \t"); *text != '\0' && *text != '#'; text += strspn(text, " \t")) {
        og_directive_add_word(line, read_word(reader, &text));
        arguments = line->count == 1 ? text : arguments;
        end = text;
    }
    if (og_word(line, 0)[0] == '.') {
        follow_condition(reader, og_word(line, 0),
                         og_format("%.*s", (int)(end - arguments), arguments));
    } else if (line->count == 0 || reader->applying < reader->open) {
        return;
    } else if (og_is(line, "global")) {
        reader->section = reader->root->first_child;
    } else if (starts_section(line)) {
        og_directive_adopt(reader->root, line);
        reader->section = line;
    } else {
        og_directive_adopt(reader->section, line);
        if (og_is(line, "setenv") ||
            (og_is(line, "presetenv") && look_up(reader, og_word(line, 1)) == NULL))
            og_directive_add_word(reader->variables,
                                  og_format("%s=%s", og_word(line, 1), og_word(line, 2)));
    }
}

static void read_file(struct reader *reader, const char *path)
{
    char *rest = og_read_file(path, NULL);
    unsigned number = 0;

    for (char *text; (text = strsep(&rest, "\n")) != NULL;) {
        text[strcspn(text, "\r")] = '\0';
        take_line(reader, og_directive_new(path, ++number), text);
    }
}

static int is_configuration(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && og_equal(strrchr(entry->d_name, '.'), ".cfg");
}

const struct og_directive *og_haproxy_read(const char *haproxy, const char *const *paths)
{
    struct reader reader = {
        .haproxy = haproxy,
        .root = og_directive_new(paths[0], 1),
        .section = og_directive_new(paths[0], 1),
        .variables = og_directive_new(paths[0], 1),
    };

    og_directive_add_word(reader.section, "global");
    og_directive_adopt(reader.root, reader.section);
    for (; *paths != NULL; paths++) {
        struct dirent **entries = NULL;
        int count = scandir(*paths, &entries, is_configuration, alphasort);
        if (count < 0)
            read_file(&reader, *paths);
        for (int i = 0; i < count; i++) {
            read_file(&reader, og_resolve(*paths, entries[i]->d_name));
            free(entries[i]);
        }
        free(entries);
    }
    return reader.root;
}
