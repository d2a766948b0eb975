/* A server's configuration, as a tree. Functions that take a directive also take NULL. */
#ifndef OG_TOOLS_CHECK_DIRECTIVE_H
#define OG_TOOLS_CHECK_DIRECTIVE_H

#include <stdbool.h>
#include <stddef.h>

struct og_directive {
    const char *file;
    unsigned line;
    const char **words; /* the name, then its arguments */
    size_t count, capacity;
    struct og_directive *parent, *next, *first_child, *last_child;
};

#define OG_EACH_CHILD(child, block)                                                                \
    for (const struct og_directive *(child) = (block) != NULL ? (block)->first_child : NULL;       \
         (child) != NULL; (child) = (child)->next)

struct og_directive *og_directive_new(const char *file, unsigned line);
void og_directive_add_word(struct og_directive *directive, const char *word);
void og_directive_adopt(struct og_directive *block, struct og_directive *child);

/* "" past the last. */
const char *og_word(const struct og_directive *directive, size_t index);
bool og_is(const struct og_directive *directive, const char *name);
/* The position of an argument, or 0. */
size_t og_argument_index(const struct og_directive *directive, const char *argument);

/* The block's last child of that name, and that child's first argument; or NULL. */
const struct og_directive *og_child(const struct og_directive *block, const char *name);
const char *og_setting(const struct og_directive *block, const char *name);

/* "FILE:LINE: finding" */
const char *og_at(const struct og_directive *directive, const char *finding);

#endif
