#include "tools/check/statements.h"

#include <ctype.h>
#include <string.h>

#include "tools/check/scratch.h"

/* Copies one word to `*out` without its quotes and backslashes, and moves both on. */
static const char *take_word(const char **at, const char *endings, char **out)
{
    const char *word = *out;
    char quote = '\0';

    for (; **at != '\0'; ++*at) {
        if (quote == '\0' && (isspace((unsigned char)**at) || strchr(endings, **at) != NULL))
            break;
        if (**at == quote)
            quote = '\0';
        else if (*out == word && quote == '\0' && strchr("\"'", **at) != NULL)
            quote = **at;
        else if (**at == '\\' && (*at)[1] != '\0')
            *(*out)++ = *++*at;
        else
            *(*out)++ = **at;
    }
    *(*out)++ = '\0';
    return word;
}

struct og_statement *og_split_statements(const char *text, const char *endings)
{
    struct og_statement *first = NULL, *open = NULL, **link = &first;
    char *words = og_scratch(2 * strlen(text) + 1);
    int depth = 0;

    for (const char *at = text; *at != '\0';) {
        if (*at == '#') {
            at += strcspn(at, "\n");
        } else if (strchr(endings, *at) != NULL) {
            depth += (*at == '{') - (*at == '}');
            open = NULL;
            at++;
        } else if (isspace((unsigned char)*at)) {
            at++;
        } else {
            if (open == NULL) {
                open = *link = og_scratch(sizeof(*open));
                open->depth = depth;
                link = &open->next;
            }
            const char *word = take_word(&at, endings, &words);
            if (open->count < OG_STATEMENT_WORDS)
                open->words[open->count++] = word;
        }
    }
    return first;
}

const char *og_word(const struct og_statement *statement, size_t index)
{
    return statement != NULL && index < statement->count ? statement->words[index] : "";
}

bool og_is(const struct og_statement *statement, const char *name)
{
    return og_equal(og_word(statement, 0), name);
}

const char *og_word_after(const struct og_statement *statement, const char *argument)
{
    for (size_t i = 1; statement != NULL && i < statement->count; i++)
        if (og_equal(statement->words[i], argument))
            return og_word(statement, i + 1);
    return NULL;
}

const struct og_statement *og_find_statement(const struct og_statement *first, const char *name)
{
    const struct og_statement *found = NULL;

    OG_EACH_STATEMENT(each, first) {
        if (og_is(each, name))
            found = each;
    }
    return found;
}

const char *og_value_of(const struct og_statement *first, const char *name)
{
    const struct og_statement *found = og_find_statement(first, name);

    return found != NULL ? og_word(found, 1) : NULL;
}
