#include "tools/check/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_FILE_BYTES = 256 << 20,
};

static struct block {
    struct block *next;
    max_align_t content[];
} * blocks;

static max_align_t *area_next, *area_end;

static void free_blocks(void)
{
    for (struct block *next; blocks != NULL; blocks = next) {
        next = blocks->next;
        free(blocks);
    }
}

static void require_memory(bool enough)
{
    if (enough)
        return;
    fputs("ossl-gpu: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

void *og_shared_memory(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    require_memory(memory != MAP_FAILED);
    return memory;
}

void og_take_scratch_from(void *area, size_t bytes)
{
    area_next = area;
    area_end = area_next + bytes / sizeof(*area_next);
}

void *og_scratch(size_t bytes)
{
    if (area_next != NULL) {
        const size_t units = bytes / sizeof(*area_next) + 1;
        require_memory(units <= (size_t)(area_end - area_next));
        area_next += units;
        return area_next - units;
    }
    struct block *block = calloc(1, sizeof(*block) + bytes);

    require_memory(block != NULL && (blocks != NULL || atexit(free_blocks) == 0));
    block->next = blocks;
    blocks = block;
    return block->content;
}

static char *keep(char *allocated, size_t length)
{
    char *text = memcpy(og_scratch(length + 1), allocated, length);

    free(allocated);
    return text;
}

char *og_format(const char *format, ...)
{
    va_list values;
    char *text = NULL;

    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    require_memory(length >= 0);
    return keep(text, length);
}

const char *og_resolve(const char *folder, const char *path)
{
    char working[PATH_MAX];

    if (folder == NULL)
        folder = getcwd(working, sizeof(working));
    if (path[0] == '/' || folder == NULL || folder[0] == '\0')
        return path;
    return og_format("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", path);
}

const char *og_folder_of(const char *path)
{
    return dirname(og_format("%s", path));
}

char *og_read_stream(FILE *stream, size_t *length)
{
    char piece[BUFSIZ];
    char *content = NULL;
    size_t used = 0;

    if (stream == NULL)
        return NULL;
    FILE *copy = open_memstream(&content, &used);
    require_memory(copy != NULL);
    while (!feof(stream) && !ferror(stream) && ftell(copy) <= MOST_FILE_BYTES) {
        size_t count = fread(piece, 1, sizeof(piece), stream);
        require_memory(fwrite(piece, 1, count, copy) == count);
    }
    int error = ferror(stream) ? errno : feof(stream) ? 0 : EFBIG;
    fclose(stream);
    require_memory(fclose(copy) == 0);
    if (length != NULL)
        *length = used;
    if (error == 0)
        return keep(content, used);
    free(content);
    errno = error;
    return NULL;
}

char *og_read_file(const char *path, size_t *length)
{
    return og_read_stream(fopen(path, "re"), length);
}

char *og_read_regular_file(const char *path, size_t *length)
{
    /* O_PATH does not open a device, and what is then opened is what was examined. */
    const int place = open(path, O_PATH | O_CLOEXEC);
    struct stat status;
    char *text = NULL;

    if (place < 0)
        return NULL;
    errno = EINVAL;
    if (fstat(place, &status) == 0 && S_ISREG(status.st_mode)) {
        const char *held = og_format("/proc/self/fd/%d", place);
        text = og_read_file(access(held, F_OK) == 0 ? held : path, length);
    }
    close(place);
    return text;
}

const char *og_read_configuration(const char *path, char **text)
{
    struct stat status;
    size_t length = 0;

    /* The file is read again by the program that it configures, and a pipe would be empty then. */
    if (stat(path, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
        return "it is a pipe, not a file";
    *text = og_read_file(path, &length);
    if (*text == NULL)
        return og_format("%s", strerror(errno));
    if (strlen(*text) < length)
        return "it is binary or UTF-16, and must be saved as UTF-8";
    if (strchr(*text, '\r') != NULL && strchr(*text, '\n') == NULL)
        return "its lines end in CR alone, and must end in LF or CRLF";
    return NULL;
}

bool og_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool og_ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && og_equal(text + strlen(text) - strlen(end), end);
}

bool og_has_controls(const char *text)
{
    while ((unsigned char)*text >= ' ' && *text != '\x7f')
        text++;
    return *text != '\0';
}

bool og_equal(const char *a, const char *b)
{
    return a != NULL && b != NULL && strcmp(a, b) == 0;
}

bool og_same_file(const char *a, const char *b)
{
    struct stat first, second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}
