/* What a name or a descriptor leads to, however it is spelt. */
#ifndef OG_PMKRSA_PLACE_H
#define OG_PMKRSA_PLACE_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* A file, pipe, socket or device; or a name that is still free in a folder. */
struct og_place {
    mode_t type; /* S_IF*; for a free name, that of its folder */
    dev_t device;
    ino_t inode;
    char free_name[NAME_MAX + 1];
    off_t size;
};

/* Both return false with errno. */
bool og_place_of_descriptor(int fd, struct og_place *place);
/* `target` is from og_follow_links. */
bool og_place_of_name(const char *target, struct og_place *place);

bool og_same_place(const struct og_place *a, const struct og_place *b);

/*
 * The absolute name at the end of the symbolic links, which need not exist. Stops at a name in
 * /proc, such as /dev/stdout leads to, which stands for an open descriptor. False with errno.
 */
bool og_follow_links(const char *path, char target[PATH_MAX], bool *is_descriptor);

/* Returns a pointer into `space`, or a constant. */
const char *og_folder_of(const char *path, char space[PATH_MAX]);

#endif
