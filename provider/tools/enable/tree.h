/* The system that is being changed: this one, or the one under --root. */
#ifndef OG_TOOLS_ENABLE_TREE_H
#define OG_TOOLS_ENABLE_TREE_H

#include <stdbool.h>
#include <stddef.h>

/* Texts in scratch memory. All zeros is empty, and otherwise `each` ends in NULL. */
struct og_list {
    const char **each;
    size_t count;
};

void og_list_add(struct og_list *list, const char *text);
void og_list_add_once(struct og_list *list, const char *text);
bool og_list_has(const struct og_list *list, const char *text);
/* Each entry between these two texts. */
const char *og_joined(const char *before, const struct og_list *list, const char *after);

/* Until this is called, the tree is this system's. `folder` is absolute, without links. */
void og_tree_choose(const char *folder);
bool og_tree_is_ours(void);

/* These take an absolute path in the tree. Links are followed as if the tree were the root. */
const char *og_tree_without_links(const char *path);
const char *og_tree_outside(const char *path);
bool og_tree_has(const char *path);
/* NULL unless it is a regular file that can be read. */
char *og_tree_read(const char *path);
/* The paths in a folder whose names match a shell pattern, sorted. */
struct og_list og_tree_list(const char *folder, const char *pattern);

/* These two follow no link, since others may own a part of the path. False with errno. */
bool og_tree_make_folder(const char *path);
bool og_tree_remove_folder(const char *path);

const char *og_replaced(const char *text, const char *old, const char *new);

/*
 * A loose reading that fits the servers' files and the units alike. Words end at spaces, `=` and
 * `;`, and lose their quotes. A `#` at the start of a word ends them.
 */
struct og_list og_words(const char *line);
/* What follows `key`, or `export key`, on each line that starts so. `text` may be NULL. */
struct og_list og_values(const char *text, const char *key);
const char *og_last_value(const char *text, const char *key, const char *otherwise);

#endif
