/* Standing between a caller and the program that it asked for, unnoticed by both. */
#ifndef OG_TOOLS_RUN_CHILD_H
#define OG_TOOLS_RUN_CHILD_H

#include <stdbool.h>

/* As env and timeout have them. */
enum {
    OG_EXIT_NOT_STARTED = 125,
    OG_EXIT_NOT_EXECUTABLE = 126,
    OG_EXIT_NOT_FOUND = 127,
};

struct og_ending {
    int error;  /* errno if the program did not start, and otherwise 0 */
    int status; /* as from waitpid */
    bool has_left_processes;
};

/* Passes signals on until the program ends. They stay blocked afterwards. */
struct og_ending og_supervise(char *const *command);

/* Returns the program's exit status, or dies of the signal that ended it. */
int og_end_alike(int status);

#endif
