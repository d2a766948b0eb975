#include "tools/enable/tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/check/scratch.h"

enum {
    MOST_LINKS = 40,
};

static const char *root = "";

void og_list_add(struct og_list *list, const char *text)
{
    /* The room doubles whenever the count reaches a power of two. */
    if ((list->count & (list->count - 1)) == 0) {
        const char **larger = og_scratch((2 * list->count + 2) * sizeof(*larger));
        for (size_t i = 0; i < list->count; i++)
            larger[i] = list->each[i];
        list->each = larger;
    }
    list->each[list->count++] = text;
}

bool og_list_has(const struct og_list *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (og_equal(list->each[i], text))
            return true;
    return false;
}

void og_list_add_once(struct og_list *list, const char *text)
{
    if (!og_list_has(list, text))
        og_list_add(list, text);
}

const char *og_joined(const char *before, const struct og_list *list, const char *after)
{
    const char *text = "";

    for (size_t i = 0; i < list->count; i++)
        text = og_format("%s%s%s%s", text, before, list->each[i], after);
    return text;
}

bool og_tree_is_ours(void)
{
    return root[0] == '\0';
}

void og_tree_choose(const char *folder)
{
    root = og_equal(folder, "/") ? "" : folder;
}

const char *og_tree_without_links(const char *path)
{
    const char *done = "/";
    char *rest = og_format("%s", path);
    unsigned links = 0;

    for (const char *name; (name = strsep(&rest, "/")) != NULL;) {
        if (name[0] == '\0' || og_equal(name, "."))
            continue;
        char target[PATH_MAX] = "";
        const char *next = og_equal(name, "..") ? og_folder_of(done) : og_resolve(done, name);
        if (readlink(og_format("%s%s", root, next), target, sizeof(target) - 1) < 0) {
            done = next;
            continue;
        }
        /* A name that is too long fails every call, and leads nowhere outside the tree. */
        if (++links > MOST_LINKS)
            return og_format("/%0*d", NAME_MAX + 1, 0);
        done = target[0] == '/' ? "/" : done;
        rest = og_format("%s/%s", target, rest != NULL ? rest : "");
    }
    return done;
}

const char *og_tree_outside(const char *path)
{
    return og_format("%s%s", root, og_tree_without_links(path));
}

bool og_tree_has(const char *path)
{
    return access(og_tree_outside(path), F_OK) == 0;
}

char *og_tree_read(const char *path)
{
    return og_read_regular_file(og_tree_outside(path), NULL);
}

struct og_list og_tree_list(const char *folder, const char *pattern)
{
    struct og_list paths = {0};
    struct dirent **entries = NULL;
    int count = scandir(og_tree_outside(folder), &entries, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        if (fnmatch(pattern, entries[i]->d_name, FNM_PERIOD) == 0)
            og_list_add(&paths, og_format("%s/%s", folder, entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return paths;
}

static bool change_folder(const char *path, bool makes)
{
    int parent = open(og_tree_outside("/"), O_PATH | O_CLOEXEC);
    char *rest = og_format("%s", og_folder_of(path));

    for (const char *name; parent >= 0 && (name = strsep(&rest, "/")) != NULL;) {
        const int outer = parent;
        parent = openat(outer, name[0] != '\0' ? name : ".",
                        O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        close(outer);
    }
    if (parent < 0)
        return false;
    const bool done = (makes ? mkdirat(parent, basename(path), 0755)
                             : unlinkat(parent, basename(path), AT_REMOVEDIR)) == 0;
    close(parent);
    return done;
}

bool og_tree_make_folder(const char *path)
{
    return change_folder(path, true);
}

bool og_tree_remove_folder(const char *path)
{
    return change_folder(path, false);
}

const char *og_replaced(const char *text, const char *old, const char *new)
{
    const char *done = "";

    for (const char *at; (at = strstr(text, old)) != NULL; text = at + strlen(old))
        done = og_format("%s%.*s%s", done, (int)(at - text), text, new);
    return og_format("%s%s", done, text);
}

struct og_list og_words(const char *line)
{
    static const char gaps[] = " \t\r=;";
    struct og_list words = {0};

    while (*(line += strspn(line, gaps)) != '\0' && *line != '#') {
        bool is_quoted = *line == '"' || *line == '\'';
        const char *start = line + is_quoted;
        const char *end = is_quoted ? strchrnul(start, *line) : start + strcspn(start, gaps);
        og_list_add(&words, og_format("%.*s", (int)(end - start), start));
        line = end + (*end != '\0');
    }
    return words;
}

struct og_list og_values(const char *text, const char *key)
{
    struct og_list values = {0};
    char *rest = og_format("%s", text != NULL ? text : "");

    for (const char *line; (line = strsep(&rest, "\n")) != NULL;) {
        struct og_list words = strstr(line, key) != NULL ? og_words(line) : (struct og_list){0};
        size_t at = words.count > 1 && og_equal(words.each[0], "export");
        if (at < words.count && og_equal(words.each[at], key))
            og_list_add(&values, at + 1 < words.count ? words.each[at + 1] : "");
    }
    return values;
}

const char *og_last_value(const char *text, const char *key, const char *otherwise)
{
    struct og_list values = og_values(text, key);

    return values.count > 0 ? values.each[values.count - 1] : otherwise;
}
