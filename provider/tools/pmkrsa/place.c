#include "tools/pmkrsa/place.h"

#include <errno.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum {
    MOST_LINKS = 40, /* as in the kernel */
};

static const char *last_name_of(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash != NULL ? slash + 1 : path;
}

const char *og_folder_of(const char *path, char space[PATH_MAX])
{
    snprintf(space, PATH_MAX, "%s", path);
    return dirname(space);
}

static struct og_place describe(const struct stat *facts)
{
    /* A device may have several files. */
    const bool is_device = S_ISCHR(facts->st_mode) || S_ISBLK(facts->st_mode);

    return (struct og_place){.type = facts->st_mode & S_IFMT,
                             .device = is_device ? facts->st_rdev : facts->st_dev,
                             .inode = is_device ? 0 : facts->st_ino,
                             .size = S_ISREG(facts->st_mode) ? facts->st_size : 0};
}

bool og_place_of_descriptor(int fd, struct og_place *place)
{
    struct stat facts;

    if (fstat(fd, &facts) != 0)
        return false;
    *place = describe(&facts);
    return true;
}

bool og_place_of_name(const char *target, struct og_place *place)
{
    char space[PATH_MAX];
    struct stat facts;
    const bool exists = stat(target, &facts) == 0;

    if (!exists && (errno != ENOENT || stat(og_folder_of(target, space), &facts) != 0))
        return false;
    *place = describe(&facts);
    if (!exists)
        snprintf(place->free_name, sizeof(place->free_name), "%s", last_name_of(target));
    return true;
}

bool og_same_place(const struct og_place *a, const struct og_place *b)
{
    return a->type == b->type && a->device == b->device && a->inode == b->inode &&
           strcmp(a->free_name, b->free_name) == 0;
}

static bool join(char path[PATH_MAX], const char *folder, const char *name)
{
    errno = ENAMETOOLONG;
    return snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

bool og_follow_links(const char *path, char target[PATH_MAX], bool *is_descriptor)
{
    char next[PATH_MAX], folder[PATH_MAX], space[PATH_MAX];
    struct statfs system;

    for (int links = 0; links <= MOST_LINKS; links++, path = next) {
        const char *name = last_name_of(path);
        if (realpath(*name == '\0' ? path : og_folder_of(path, space), folder) == NULL ||
            statfs(folder, &system) != 0 || !join(target, folder, name))
            return false;
        *is_descriptor = system.f_type == PROC_SUPER_MAGIC;
        const ssize_t length = *is_descriptor ? -1 : readlink(target, space, PATH_MAX - 1);
        if (length < 0)
            return true;
        space[length] = '\0';
        if (!join(next, space[0] == '/' ? "" : folder, space))
            return false;
    }
    errno = ELOOP;
    return false;
}
