#include "tests/provider/vector_file.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", folder, name);
    return fopen(path, "re");
}

FILE *og_vector_file_open(const char *name)
{
    const char *named = getenv("OSSL_GPU_VECTORS");
    FILE *file = open_in(named != NULL ? named : OG_SOURCE_DIR "/../shared/vectors", name);

    return file != NULL || named != NULL ? file : open_in(OG_SOURCE_DIR "/build/vectors", name);
}

static void add_line(struct og_paragraph *paragraph, const char *line)
{
    if (paragraph->pem[0] != '\0' || strncmp(line, "-----BEGIN", 10) == 0) {
        size_t used = strlen(paragraph->pem);
        snprintf(paragraph->pem + used, sizeof(paragraph->pem) - used, "%s\n", line);
    } else if (paragraph->count < OG_COUNT(paragraph->lines) &&
               sscanf(line, "%31[A-Za-z] = %2399[^\n]", paragraph->lines[paragraph->count].name,
                      paragraph->lines[paragraph->count].value) == 2) {
        paragraph->count++;
    }
}

bool og_paragraph_read(FILE *file, struct og_paragraph *paragraph)
{
    char line[4096];

    paragraph->count = 0;
    paragraph->pem[0] = '\0';
    while (fgets(line, sizeof(line), file) != NULL) {
        line[strcspn(line, "\r\n")] = '\0';
        add_line(paragraph, line);
        bool ended =
            paragraph->pem[0] != '\0' ? strncmp(line, "-----END", 8) == 0 : line[0] == '\0';
        if (ended && paragraph->count > 0)
            break;
    }
    return paragraph->count > 0;
}

const char *og_paragraph_value(const struct og_paragraph *paragraph, const char *name)
{
    for (size_t i = 0; i < paragraph->count; i++)
        if (strcasecmp(paragraph->lines[i].name, name) == 0)
            return paragraph->lines[i].value;
    return NULL;
}

struct og_bytes og_paragraph_bytes(const struct og_paragraph *paragraph, const char *name)
{
    struct og_bytes bytes = {0};

    for (size_t i = 0; i < paragraph->count; i++) {
        const char *value = paragraph->lines[i].value;
        size_t room = sizeof(bytes.data) - bytes.length;
        size_t length = strlen(value) - 2;
        if (strcasecmp(paragraph->lines[i].name, name) != 0)
            continue;
        if (value[0] == '"' && length <= room)
            memcpy(bytes.data + bytes.length, value + 1, length);
        else
            CU_ASSERT_FATAL(
                OPENSSL_hexstr2buf_ex(bytes.data + bytes.length, room, &length, value, '\0'));
        bytes.length += length;
    }
    return bytes;
}
