#include "tools/enable/changes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "service/service.h"
#include "tools/check/scratch.h"
#include "tools/enable/record.h"

/* The path outside the tree of the entry itself, even if that is a link. */
static const char *entry(const char *path)
{
    return og_resolve(og_tree_outside(og_folder_of(path)), basename(path));
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* This also puts a folder before those in it. */
static void sort(struct og_list *list)
{
    if (list->count > 0)
        qsort(list->each, list->count, sizeof(*list->each), by_text);
}

/* Returns whether the file changes. One without the mark is the operator's, and stays. */
static bool add_file(struct og_changes *changes, const char *path, const char *after)
{
    struct stat status;
    bool exists = lstat(entry(path), &status) == 0;
    const char *before = exists && S_ISREG(status.st_mode) ? og_tree_read(path) : NULL;
    bool is_foreign = exists && (before == NULL || !og_starts_with(before, OG_MARK));

    if (is_foreign && after != NULL)
        changes->problem = og_format("%s is in the way, and ossl-gpu did not write it", path);
    if (is_foreign || before == after || og_equal(before, after))
        return false;
    og_list_add(&changes->paths, path);
    og_list_add(&changes->before, before);
    og_list_add(&changes->after, after);
    return true;
}

/* Every unit that needs a folder of ours records it, so that the last one removes it. */
static void claim_folder(const char *folder, const struct og_list *made, struct og_list *claimed)
{
    for (; !og_equal(folder, "/"); folder = og_folder_of(folder))
        if (!og_tree_has(folder) || og_list_has(made, folder))
            og_list_add_once(claimed, folder);
}

static struct og_list claim_folders(const struct og_plan *plan, const struct og_record *own,
                                    const struct og_record *others)
{
    struct og_list made = {0}, claimed = {0};

    for (size_t i = 0; i < own->folders.count; i++)
        og_list_add(&made, own->folders.each[i]);
    for (size_t i = 0; i < others->folders.count; i++)
        og_list_add(&made, others->folders.each[i]);
    for (size_t i = 0; i < plan->paths.count; i++)
        claim_folder(og_tree_without_links(og_folder_of(plan->paths.each[i])), &made, &claimed);
    for (size_t i = 0; i < plan->folders.count; i++)
        claim_folder(plan->folders.each[i], &made, &claimed);
    if (plan->groups.count > 0)
        claim_folder(og_tree_without_links(og_folder_of(OG_GROUPS_FILE)), &made, &claimed);
    sort(&claimed);
    return claimed;
}

static void add_groups(struct og_changes *changes, const struct og_plan *plan,
                       struct og_list groups)
{
    for (size_t i = 0; i < plan->groups.count; i++)
        og_list_add_once(&groups, plan->groups.each[i]);
    sort(&groups);
    /* The shipped unit names one more. */
    if (groups.count >= OG_SERVICE_MAX_GROUPS)
        changes->problem = "the service cannot admit so many groups";
    changes->affects_service = add_file(
        changes, OG_GROUPS_FILE,
        groups.count == 0 ? NULL
                          : og_format(OG_MARK "[Service]\nEnvironment=\"OSSL_GPUD_GROUPS=%s\"\n",
                                      og_joined(" --group ", &groups, "") + 1));
}

struct og_changes og_changes_for(const struct og_plan *plan)
{
    const char *record = og_own_file(plan->unit.name, "record");
    const struct og_record old = og_own_record(plan->unit.name);
    const struct og_record others = og_other_records(plan->unit.name);
    const struct og_list folders = claim_folders(plan, &old, &others);
    const char *text = og_record_text(&(struct og_record){plan->paths, folders, plan->groups});
    struct og_changes changes = {0};

    if (text == NULL)
        return (struct og_changes){.problem = "one of its paths has a control character"};
    /* The record comes first and goes last, so that `disable` can clean up after a crash. */
    if (plan->paths.count > 0)
        add_file(&changes, record, text);
    for (size_t i = 0; i < plan->paths.count; i++)
        add_file(&changes, plan->paths.each[i], plan->texts.each[i]);
    for (size_t i = old.files.count; i-- > 0;)
        if (!og_list_has(&plan->paths, old.files.each[i]) &&
            !og_list_has(&others.files, old.files.each[i]))
            add_file(&changes, old.files.each[i], NULL);
    add_groups(&changes, plan, others.groups);
    if (plan->paths.count == 0)
        add_file(&changes, record, NULL);

    for (size_t i = 0; i < folders.count; i++)
        if (!og_tree_has(folders.each[i]))
            og_list_add(&changes.new_folders, folders.each[i]);
    for (size_t i = 0; i < old.folders.count; i++)
        if (!og_list_has(&folders, old.folders.each[i]) &&
            !og_list_has(&others.folders, old.folders.each[i]))
            og_list_add(&changes.old_folders, old.folders.each[i]);
    return changes;
}

void og_changes_show(const struct og_changes *changes, bool with_texts)
{
    fputs(og_joined("make    ", &changes->new_folders, "/\n"), stdout);
    for (size_t i = 0; i < changes->paths.count; i++) {
        const char *text = changes->after.each[i];
        printf("%s %s\n", text != NULL ? "write  " : "remove ", changes->paths.each[i]);
        if (text == NULL || !with_texts)
            continue;
        char *rest = og_format("%s", text + strlen(OG_MARK));
        for (const char *line; (line = strsep(&rest, "\n")) != NULL;)
            printf("%s%s\n", line[0] != '\0' ? "            " : "", line);
    }
    fputs(og_joined("remove  ", &changes->old_folders, "/\n"), stdout);
}

/* A reader sees the old text or the new, even after a crash. */
static bool replace_file(const char *path, const char *text)
{
    char *draft = og_format("%s/.ossl-gpu-XXXXXX", og_folder_of(path));
    int file = mkostemp(draft, O_CLOEXEC);

    if (file < 0)
        return false;
    bool done = dprintf(file, "%s", text) >= 0 && fchmod(file, 0644) == 0 && fsync(file) == 0 &&
                rename(draft, path) == 0;
    int error = errno;
    close(file);
    if (!done)
        unlink(draft);
    errno = error;
    return done;
}

static const char *set_file(const char *path, const char *text)
{
    if (text != NULL ? og_equal(og_tree_read(path), text) || replace_file(entry(path), text)
                     : !og_tree_has(path) || unlink(entry(path)) == 0)
        return NULL;
    return og_format("cannot %s %s: %s", text != NULL ? "write" : "remove", path, strerror(errno));
}

/* One that has gained other content stays. */
static void remove_folders(const struct og_list *folders)
{
    for (size_t i = folders->count; i-- > 0;)
        og_tree_remove_folder(folders->each[i]);
}

const char *og_changes_apply(const struct og_changes *changes)
{
    const char *problem = NULL;

    umask(022);
    for (size_t i = 0; i < changes->new_folders.count; i++)
        if (!og_tree_make_folder(changes->new_folders.each[i]))
            return og_format("cannot make %s: %s", changes->new_folders.each[i], strerror(errno));
    for (size_t i = 0; i < changes->paths.count && problem == NULL; i++)
        problem = set_file(changes->paths.each[i], changes->after.each[i]);
    return problem;
}

const char *og_changes_undo(const struct og_changes *changes)
{
    const char *problem = NULL;

    for (size_t i = changes->paths.count; i-- > 0 && problem == NULL;)
        problem = set_file(changes->paths.each[i], changes->before.each[i]);
    remove_folders(&changes->new_folders);
    return problem;
}

void og_changes_finish(const struct og_changes *changes)
{
    remove_folders(&changes->old_folders);
}
