/* Splits a server's configuration into statements. It follows no condition and no variable. */
#ifndef OG_TOOLS_CHECK_STATEMENTS_H
#define OG_TOOLS_CHECK_STATEMENTS_H

#include <stdbool.h>
#include <stddef.h>

enum {
    OG_STATEMENT_WORDS = 64, /* as HAProxy allows; further ones are dropped */
};

struct og_statement {
    const char *words[OG_STATEMENT_WORDS]; /* the name, then its arguments */
    size_t count;
    int depth; /* in braces */
    struct og_statement *next;
};

#define OG_EACH_STATEMENT(each, first)                                                             \
    for (const struct og_statement *(each) = (first); (each) != NULL; (each) = (each)->next)

/* Each character of `endings` ends a statement. */
struct og_statement *og_split_statements(const char *text, const char *endings);

/* The rest also take NULL for a statement. */

/* "" past the last. */
const char *og_word(const struct og_statement *statement, size_t index);
bool og_is(const struct og_statement *statement, const char *name);
/* The word after this argument, which may be ""; or NULL if there is no such argument. */
const char *og_word_after(const struct og_statement *statement, const char *argument);
/* The last statement of that name, from `first` on, and its first argument; or NULL. */
const struct og_statement *og_find_statement(const struct og_statement *first, const char *name);
const char *og_value_of(const struct og_statement *first, const char *name);

#endif
