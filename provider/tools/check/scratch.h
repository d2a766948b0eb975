/* Memory, texts and files that last until the check ends. Running out of memory ends it. */
#ifndef OG_TOOLS_CHECK_SCRATCH_H
#define OG_TOOLS_CHECK_SCRATCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* Zeroed. */
void *og_scratch(size_t bytes);
/* Zeroed too, and shared with the children that are forked later. */
void *og_shared_memory(size_t bytes);
/* From now on, scratch memory is taken from this zeroed area alone. */
void og_take_scratch_from(void *area, size_t bytes);

char *og_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* `path`, or the same under `folder` if it is relative. A NULL folder is the working one. */
const char *og_resolve(const char *folder, const char *path);
const char *og_folder_of(const char *path);

/*
 * Both return the whole content, ended by a zero byte, or NULL with errno; EFBIG past 256 MiB.
 * `length` may be NULL. The first closes the stream, which may be NULL.
 */
char *og_read_stream(FILE *stream, size_t *length);
char *og_read_file(const char *path, size_t *length);
/* The same for a path that a stranger may control: it reads no pipe and no device. */
char *og_read_regular_file(const char *path, size_t *length);

/* Why the file cannot be a configuration, or NULL and its text. */
const char *og_read_configuration(const char *path, char **text);

bool og_starts_with(const char *text, const char *prefix);
bool og_ends_with(const char *text, const char *end);
/* Such a text could end its line in a file, and start another. */
bool og_has_controls(const char *text);
/* False if either is NULL. */
bool og_equal(const char *a, const char *b);
bool og_same_file(const char *a, const char *b);

#endif
