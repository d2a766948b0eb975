/* Asking a server's own program. No shell is involved. */
#ifndef OG_TOOLS_CHECK_SUBPROCESS_H
#define OG_TOOLS_CHECK_SUBPROCESS_H

#include <stdbool.h>
#include <stddef.h>

#include "tools/check/imitation.h"

struct og_outcome {
    int status; /* the exit status; negative after a signal, which ends a run of over a minute */
    char *output;
    size_t output_length;
    const char *errors; /* its lines joined by "; " */
};

/* Looks in PATH and the usual sbin folders, unless `name` has a slash. NULL if it is not there. */
const char *og_find_program(const char *name);

struct og_run_options {
    const char *variable;               /* NAME=VALUE, added to the environment; or NULL */
    const struct og_identity *identity; /* NULL for ours */
    bool may_take_long;                 /* it has time limits of its own */
    bool ignores_terminal;              /* Ctrl-C does not reach it */
};

/* `arguments` ends in NULL. */
struct og_outcome og_run(const char *const *arguments, struct og_run_options options);

#endif
