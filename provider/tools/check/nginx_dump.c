#include "tools/check/nginx_dump.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "tools/check/scratch.h"

#define HEADING "# configuration file "

enum {
    DEEPEST_INCLUDE = 32,
};

struct file {
    const char *name;
    const char *at, *end;
    unsigned line;
    struct file *next;
};

/* nginx ends each file with a line break. Its size tells a heading from a comment like one. */
static const char *find_end(const struct file *file, const char *dump_end)
{
    struct stat status;

    if (stat(file->name, &status) == 0 && status.st_size < dump_end - file->at) {
        const char *end = file->at + status.st_size;
        if (end + 1 == dump_end || og_starts_with(end, "\n" HEADING))
            return end;
    }
    const char *heading = strstr(file->at, "\n" HEADING);
    return heading != NULL ? heading : dump_end;
}

static const struct file *split(const char *dump, size_t length)
{
    struct file *first = NULL;
    struct file **link = &first;

    for (const char *at = dump; (at = strstr(at, HEADING)) != NULL;) {
        const char *name = at + strlen(HEADING);
        const char *name_end = strstr(name, ":\n");
        if (name_end == NULL)
            break;
        struct file *file = og_scratch(sizeof(*file));
        file->name = og_format("%.*s", (int)(name_end - name), name);
        file->line = 1;
        file->at = name_end + strlen(":\n");
        at = file->end = find_end(file, dump + length);
        *link = file;
        link = &file->next;
    }
    return first;
}

static bool is_one_of(char character, const char *set)
{
    return character != '\0' && strchr(set, character) != NULL;
}

static void advance(struct file *file)
{
    file->line += *file->at++ == '\n';
}

/* A comment starts only where a word could. */
static void skip_blanks(struct file *file)
{
    bool in_comment = false;

    for (; file->at < file->end; advance(file)) {
        in_comment = *file->at == '#' || (in_comment && *file->at != '\n');
        if (!in_comment && !is_one_of(*file->at, " \t\r\n"))
            return;
    }
}

static const char *unescape(const char *at, const char *end)
{
    char *word = og_scratch(end - at + 1);

    for (char *out = word; at < end; *out++ = *at++)
        at += *at == '\\' && at + 1 < end && is_one_of(at[1], "\"'\\");
    return word;
}

static const char *read_word(struct file *file)
{
    char quote = is_one_of(*file->at, "\"'") ? *file->at++ : '\0';
    const char *start = file->at;

    for (; file->at < file->end; advance(file)) {
        char character = *file->at;
        if (quote != '\0' ? character == quote : is_one_of(character, " \t\r\n;{"))
            break;
        if (file->at + 1 < file->end &&
            (character == '\\' || (character == '$' && file->at[1] == '{')))
            advance(file);
    }
    const char *word = unescape(start, file->at);
    file->at += quote != '\0' && file->at < file->end;
    return word;
}

/* Returns the character that ends the directive: ';', '{', '}', or 0 at the end of the file. */
static char read_directive(struct file *file, struct og_directive **directive)
{
    skip_blanks(file);
    *directive = og_directive_new(file->name, file->line);
    for (; file->at < file->end && !is_one_of(*file->at, ";{}"); skip_blanks(file))
        og_directive_add_word(*directive, read_word(file));
    return file->at < file->end ? *file->at++ : '\0';
}

static bool is_included(const struct file *file, const char *pattern)
{
    if (strpbrk(pattern, "*?[") == NULL)
        return og_equal(pattern, file->name);
    return fnmatch(pattern, file->name, FNM_PATHNAME | FNM_PERIOD) == 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): includes nest, to a bounded depth. */
static void parse(const struct file *files, struct file file, struct og_directive *outer,
                  unsigned depth)
{
    struct og_directive *block = outer;
    struct og_directive *directive = NULL;

    for (char ending; (ending = read_directive(&file, &directive)) != '\0';) {
        if (ending == '}') {
            block = block != outer ? block->parent : outer;
        } else if (ending == ';' && og_is(directive, "include") && depth < DEEPEST_INCLUDE) {
            const char *pattern = og_resolve(og_folder_of(files->name), og_word(directive, 1));
            for (const struct file *other = files; other != NULL; other = other->next)
                if (is_included(other, pattern))
                    parse(files, *other, block, depth + 1);
        } else {
            og_directive_adopt(block, directive);
            block = ending == '{' ? directive : block;
        }
    }
}

const struct og_directive *og_nginx_read_dump(const char *dump, size_t length)
{
    const struct file *files = split(dump, length);

    if (files == NULL)
        return NULL;
    struct og_directive *main_context = og_directive_new(files->name, 1);
    parse(files, *files, main_context, 0);
    return main_context;
}
