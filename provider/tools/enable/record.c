#include "tools/enable/record.h"

#include <string.h>

#include "protocol/socket.h"
#include "tools/check/scratch.h"

#define SUFFIX ".record"

static struct og_list listed(const char *text, const char *kind)
{
    struct og_list values = {0};
    char *rest = og_format("%s", text != NULL && og_starts_with(text, OG_MARK) ? text : "");

    for (char *line; (line = strsep(&rest, "\n")) != NULL;)
        if (og_equal(strsep(&line, " "), kind) && line != NULL && !og_has_controls(line))
            og_list_add_once(&values, line);
    return values;
}

/* Whether one of these is the folder, or inside it. */
static bool leads_to(const char *folder, const struct og_list *needed)
{
    for (size_t i = 0; i < needed->count; i++)
        if (og_starts_with(og_format("%s/", needed->each[i]), og_format("%s/", folder)))
            return folder[0] == '/';
    return false;
}

static void add_record(struct og_record *record, const char *unit)
{
    static const char *const suffixes[] = {"system.cnf", "env", "cnf"};
    const char *text = og_tree_read(og_own_file(unit, SUFFIX + 1));
    const struct og_list files = listed(text, "file"), folders = listed(text, "folder");
    const struct og_list groups = listed(text, "group");
    struct og_list needed = {0};

    for (size_t i = 0; i < files.count; i++)
        if (og_is_nginx_file(unit, files.each[i]))
            og_list_add_once(&record->files, files.each[i]);
    for (size_t i = 0; i < sizeof(suffixes) / sizeof(suffixes[0]); i++)
        og_list_add(&record->files, og_own_file(unit, suffixes[i]));
    og_list_add(&record->files, og_drop_in_of(unit));
    for (size_t i = 0; i < groups.count; i++)
        if (og_is_group_name(groups.each[i]))
            og_list_add_once(&record->groups, groups.each[i]);

    og_list_add(&needed, og_tree_without_links(og_folder_of(OG_GROUPS_FILE)));
    for (size_t i = 0; i < record->files.count; i++)
        og_list_add(&needed, og_tree_without_links(og_folder_of(record->files.each[i])));
    for (size_t i = 0; i < folders.count; i++)
        if (og_ends_with(folders.each[i], OG_SYSTEM_DIRECTORY) &&
            !og_starts_with(folders.each[i], "/run/"))
            og_list_add(&needed, folders.each[i]);
    for (size_t i = 0; i < folders.count; i++)
        if (leads_to(folders.each[i], &needed) &&
            og_equal(og_tree_without_links(folders.each[i]), folders.each[i]))
            og_list_add_once(&record->folders, folders.each[i]);
}

struct og_record og_own_record(const char *unit)
{
    struct og_record record = {0};

    add_record(&record, unit);
    return record;
}

struct og_record og_other_records(const char *unit)
{
    const struct og_list paths = og_tree_list(OG_OWN_FOLDER, "*.service" SUFFIX);
    struct og_record record = {0};

    for (size_t i = 0; i < paths.count; i++) {
        const char *name = basename(paths.each[i]);
        name = og_format("%.*s", (int)(strlen(name) - strlen(SUFFIX)), name);
        if (!og_equal(name, unit))
            add_record(&record, name);
    }
    return record;
}

const char *og_record_text(const struct og_record *record)
{
    if (og_has_controls(og_format("%s%s%s", og_joined("", &record->files, ""),
                                  og_joined("", &record->folders, ""),
                                  og_joined("", &record->groups, ""))))
        return NULL;
    return og_format(OG_MARK "%s%s%s", og_joined("file ", &record->files, "\n"),
                     og_joined("folder ", &record->folders, "\n"),
                     og_joined("group ", &record->groups, "\n"));
}
