/* Asking a server's own program. No shell is involved. */
#ifndef OG_TOOLS_CHECK_SUBPROCESS_H
#define OG_TOOLS_CHECK_SUBPROCESS_H

#include <stddef.h>

struct og_outcome {
    int status; /* the exit status; negative after a signal, which ends a run of over a minute */
    char *output;
    size_t output_length;
    const char *errors; /* its lines joined by "; " */
};

/* Looks in PATH and the usual sbin folders, unless `name` has a slash. NULL if it is not there. */
const char *og_find_program(const char *name);

/* Both lists end in NULL. `variables` holds NAME=VALUE additions to the environment, or is NULL. */
struct og_outcome og_run(const char *const *arguments, const char *const *variables);

#endif
