#include "tools/enable/unit.h"

#include <stdlib.h>
#include <string.h>

#include "tools/check/scratch.h"

#define SUFFIX ".service"
#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.@-"

enum {
    /* Leaves room for the suffixes of the files that are named after the unit. */
    LONGEST_NAME = 200,
};

/* In systemd's order. */
static const char *const folders[] = {
    "/run/systemd/transient",  "/run/systemd/generator.early", "/etc/systemd/system",
    "/run/systemd/system",     "/run/systemd/generator",       "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system", "/lib/systemd/system",          "/run/systemd/generator.late",
};

enum {
    FOLDERS = sizeof(folders) / sizeof(folders[0]),
};

static bool set_name(struct og_unit *unit, const char *given)
{
    static const char *const other_kinds[] = {".socket", ".target", ".timer", ".path",
                                              ".mount",  ".slice",  ".scope"};
    char *stem = og_format("%s", given);

    for (size_t i = 0; i < sizeof(other_kinds) / sizeof(other_kinds[0]); i++)
        if (og_ends_with(stem, other_kinds[i]))
            return false;
    if (og_ends_with(stem, SUFFIX))
        stem[strlen(stem) - strlen(SUFFIX)] = '\0';
    if (strchr("-.@", stem[0]) != NULL || stem[strspn(stem, PLAIN ":\\")] != '\0' ||
        strlen(stem) > LONGEST_NAME)
        return false;
    unit->name = og_format("%s" SUFFIX, stem);
    unit->stem = strsep(&stem, "@");
    unit->instance = stem;
    return true;
}

static const char *template_of(const struct og_unit *unit)
{
    return unit->instance != NULL ? og_format("%s@" SUFFIX, unit->stem) : unit->name;
}

static const char *find_file(const char *name)
{
    for (size_t i = 0; i < FOLDERS; i++) {
        const char *path = og_tree_without_links(og_resolve(folders[i], name));
        if (og_equal(path, "/dev/null") || og_tree_has(path))
            return path;
    }
    return NULL;
}

static int by_file_name(const void *a, const void *b)
{
    return strcmp(basename(*(const char *const *)a), basename(*(const char *const *)b));
}

/* Of several with one name, the first found hides the others. */
static struct og_list find_drop_ins(const struct og_unit *unit)
{
    struct og_list owners = {0}, names = {0}, paths = {0};

    og_list_add(&owners, unit->name);
    og_list_add(&owners, template_of(unit));
    for (int length = (int)strlen(unit->stem); length > 0; length--)
        if (unit->stem[length - 1] == '-')
            og_list_add(&owners, og_format("%.*s" SUFFIX, length, unit->stem));
    og_list_add(&owners, "service");
    og_list_add(&names, OG_DROP_IN);
    for (size_t i = 0; i < FOLDERS; i++)
        for (size_t owner = 0; owner < owners.count; owner++) {
            struct og_list found =
                og_tree_list(og_format("%s/%s.d", folders[i], owners.each[owner]), "*.conf");
            for (size_t n = 0; n < found.count; n++)
                if (!og_list_has(&names, basename(found.each[n]))) {
                    og_list_add(&names, basename(found.each[n]));
                    og_list_add(&paths, found.each[n]);
                }
        }
    if (paths.count > 0)
        qsort(paths.each, paths.count, sizeof(*paths.each), by_file_name);
    return paths;
}

/* Only in a unit's file does a semicolon start a comment. NULL if it cannot be read. */
static const char *read_settings(const char *path)
{
    char *text = og_tree_read(path);

    for (char *at = text; at != NULL; at = strchr(at, '\n')) {
        at += strspn(at, " \t\n");
        if (*at == ';')
            *at = '#';
    }
    return text;
}

bool og_unit_find(const char *given, struct og_unit *unit)
{
    *unit = (struct og_unit){.later = ""};
    if (!set_name(unit, given))
        return false;
    const char *path = find_file(unit->name);
    path = path != NULL ? path : find_file(template_of(unit));
    const char *text = path != NULL && !og_equal(path, "/dev/null") ? read_settings(path) : NULL;
    if (text == NULL)
        return true;
    /* An alias is a link to a unit of another name. */
    if (unit->instance == NULL && strchr(basename(path), '@') == NULL && og_ends_with(path, SUFFIX))
        set_name(unit, basename(path));

    struct og_list drop_ins = find_drop_ins(unit);
    for (size_t i = 0; i < drop_ins.count; i++) {
        const char *more = read_settings(drop_ins.each[i]);
        if (more != NULL && strcmp(basename(drop_ins.each[i]), OG_DROP_IN) > 0)
            unit->later = og_format("%s\n%s", unit->later, more);
        text = og_format("%s\n%s", text, more != NULL ? more : "");
    }
    text = og_replaced(text, "\\\n", " ");
    bool is_instance = unit->instance != NULL && unit->instance[0] != '\0';
    unit->text = is_instance ? og_replaced(text, "%i", unit->instance) : text;
    return true;
}

const char *og_unit_setting(const struct og_unit *unit, const char *key)
{
    const char *value = og_last_value(unit->text, key, "");

    return value[0] != '\0' ? value : NULL;
}

/* What follows `key=` on each line since the last empty one, which resets the list. */
static struct og_list lines_in_force(const struct og_unit *unit, const char *key)
{
    struct og_list lines = {0};
    char *rest = og_format("%s", unit->text);

    for (const char *line; (line = strsep(&rest, "\n")) != NULL;) {
        const char *value = og_last_value(line, key, NULL);
        if (og_equal(value, ""))
            lines = (struct og_list){0};
        else if (value != NULL && strchr(line, '=') != NULL)
            og_list_add(&lines, strchr(line, '=') + 1);
    }
    return lines;
}

/* Splits at spaces alone, and takes quotes anywhere in a word, as systemd does. */
static struct og_list split(const char *line)
{
    struct og_list words = {0};

    while (*(line += strspn(line, " \t\r")) != '\0') {
        char *word = og_scratch(strlen(line) + 1);
        char quote = '\0';
        og_list_add(&words, word);
        for (; *line != '\0' && (quote != '\0' || strchr(" \t\r", *line) == NULL); line++)
            if (*line == quote)
                quote = '\0';
            else if (quote == '\0' && (*line == '"' || *line == '\''))
                quote = *line;
            else
                *word++ = *line;
    }
    return words;
}

struct og_list og_unit_words(const struct og_unit *unit, const char *key)
{
    const struct og_list lines = lines_in_force(unit, key);

    return split(og_joined("", &lines, " "));
}

const char *og_unit_variable(const struct og_unit *unit, const char *name, bool *is_from_file)
{
    struct og_list lines = lines_in_force(unit, "Environment");
    struct og_list files = lines_in_force(unit, "EnvironmentFile");
    const char *value = NULL, *from_file = NULL;

    for (size_t i = 0; i < lines.count; i++) {
        struct og_list words = split(lines.each[i]);
        for (size_t n = 0; n < words.count; n++)
            if (og_starts_with(words.each[n], og_format("%s=", name)))
                value = words.each[n] + strlen(name) + 1;
    }
    for (size_t i = 0; i < files.count; i++)
        from_file = og_last_value(og_tree_read(files.each[i] + strspn(files.each[i], " -")), name,
                                  from_file);
    if (is_from_file != NULL)
        *is_from_file = from_file != NULL;
    return from_file != NULL ? from_file : value;
}

struct og_list og_unit_command(const struct og_unit *unit)
{
    struct og_list lines = lines_in_force(unit, "ExecStart");
    struct og_list words = split(lines.count > 0 ? lines.each[lines.count - 1] : "");
    struct og_list command = {0};

    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.each[i];
        if (word[0] != '$') {
            og_list_add(&command, i == 0 ? word + strspn(word, "-@:+!") : word);
            continue;
        }
        const char *name = word + strspn(word, "${");
        const char *value =
            og_unit_variable(unit, og_format("%.*s", (int)strcspn(name, "}"), name), NULL);
        struct og_list parts = split(value != NULL ? value : "");
        for (size_t n = 0; n < parts.count; n++)
            og_list_add(&command, parts.each[n]);
    }
    return command;
}

const char *og_unit_quote(const char *text)
{
    if (text[strspn(text, PLAIN "/=")] == '\0')
        return text;
    text = og_replaced(og_replaced(og_replaced(text, "\\", "\\\\"), "\"", "\\\""), "%", "%%");
    return og_format("\"%s\"", text);
}
