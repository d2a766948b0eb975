#include "tools/check/directive.h"

#include <string.h>

#include "tools/check/scratch.h"

struct og_directive *og_directive_new(const char *file, unsigned line)
{
    struct og_directive *directive = og_scratch(sizeof(*directive));

    directive->file = file;
    directive->line = line;
    return directive;
}

void og_directive_add_word(struct og_directive *directive, const char *word)
{
    if (directive->count == directive->capacity) {
        directive->capacity = 2 * directive->capacity + 4;
        const char **words = og_scratch(directive->capacity * sizeof(*words));
        if (directive->count > 0)
            memcpy(words, directive->words, directive->count * sizeof(*words));
        directive->words = words;
    }
    directive->words[directive->count++] = word;
}

void og_directive_adopt(struct og_directive *block, struct og_directive *child)
{
    child->parent = block;
    *(block->last_child != NULL ? &block->last_child->next : &block->first_child) = child;
    block->last_child = child;
}

const char *og_word(const struct og_directive *directive, size_t index)
{
    return directive != NULL && index < directive->count ? directive->words[index] : "";
}

bool og_is(const struct og_directive *directive, const char *name)
{
    return og_equal(og_word(directive, 0), name);
}

size_t og_argument_index(const struct og_directive *directive, const char *argument)
{
    for (size_t i = 1; directive != NULL && i < directive->count; i++)
        if (og_equal(directive->words[i], argument))
            return i;
    return 0;
}

const struct og_directive *og_child(const struct og_directive *block, const char *name)
{
    const struct og_directive *found = NULL;

    OG_EACH_CHILD(child, block) {
        if (og_is(child, name))
            found = child;
    }
    return found;
}

const char *og_setting(const struct og_directive *block, const char *name)
{
    const struct og_directive *child = og_child(block, name);

    return child != NULL ? og_word(child, 1) : NULL;
}

const char *og_at(const struct og_directive *directive, const char *finding)
{
    return directive != NULL ? og_format("%s:%u: %s", directive->file, directive->line, finding)
                             : finding;
}
