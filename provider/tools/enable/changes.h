/* The step from a unit's files as they are to those of a plan, and back. */
#ifndef OG_TOOLS_ENABLE_CHANGES_H
#define OG_TOOLS_ENABLE_CHANGES_H

#include "tools/enable/plan.h"

struct og_changes {
    const char *problem;
    struct og_list paths, before, after; /* a NULL text is an absent file */
    struct og_list new_folders, old_folders;
    bool affects_service;
};

/* A plan without files leads to their removal. */
struct og_changes og_changes_for(const struct og_plan *plan);

void og_changes_show(const struct og_changes *changes, bool with_texts);

/* Both return NULL, or what went wrong. The first may then have made some of the changes. */
const char *og_changes_apply(const struct og_changes *changes);
const char *og_changes_undo(const struct og_changes *changes);

/* Removes the folders that are no longer needed. A mount point must not go while it is in use. */
void og_changes_finish(const struct og_changes *changes);

#endif
