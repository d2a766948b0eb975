/* Input from a file or a pipe, and output that appears whole or not at all. All calls complain. */
#ifndef OG_PMKRSA_FILES_H
#define OG_PMKRSA_FILES_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "tools/pmkrsa/place.h"

struct og_input {
    const char *name;
    int fd;
    int interruption; /* an eventfd */
    struct og_place place;
    bool is_inherited; /* the caller's descriptor, or a name for one */
    bool ended;
};

/* Finds the place without opening it, which may wait for a pipe's writer. "-" is standard input. */
bool og_input_locate(struct og_input *input, const char *path);
/* Locates it too. Needs og_input_close either way. */
bool og_input_open(struct og_input *input, const char *path);
/* Fills the buffer unless the input ends first. */
bool og_input_read(struct og_input *input, uint8_t *buffer, size_t capacity, size_t *length);
/* From any thread, after a complaint: makes a read that waits, and all later ones, fail. */
void og_input_interrupt(struct og_input *input);
void og_input_close(struct og_input *input);

struct og_output {
    const char *name;
    int fd;
    char target[PATH_MAX]; /* empty for a pipe or a device, which is written directly */
    char *temporary;       /* its name meanwhile, if it has one */
    struct og_place place; /* of what is written to, or will be replaced */
    bool must_reach_disk;
    bool must_be_new; /* the commit fails if another file has taken the name */
};

enum og_audience {
    OG_OWNER_ONLY,
    OG_ANYONE, /* whom the umask allows */
};

/* "-" is standard output. Needs og_output_close either way. At most two are open at once. */
bool og_output_open(struct og_output *output, const char *path, enum og_audience audience);
bool og_output_write(struct og_output *output, const void *bytes, size_t length);
/* Does all that may fail for want of space; then og_output_commit puts the file in its place. */
bool og_output_finish(struct og_output *output);
bool og_output_commit(struct og_output *output);
/* Removes what was not committed. */
void og_output_close(struct og_output *output);

#endif
