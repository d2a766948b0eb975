#include "tests/faults/search.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    CHUNK_BYTES = 1 << 20,
    /* Only a sanitizer's shadow and a driver's reservations are larger. */
    LARGEST_MAPPING = 1 << 30,
};

struct mapping {
    uint64_t start, end;
    bool writable;
    char line[160];
};

static bool holds_needle(int memory, const struct mapping *mapping, const struct og_needle *needles,
                         size_t count)
{
    static uint8_t chunk[CHUNK_BYTES + OG_NEEDLE_BYTES];

    for (uint64_t at = mapping->start; at < mapping->end; at += CHUNK_BYTES) {
        size_t wanted = mapping->end - at < sizeof(chunk) ? mapping->end - at : sizeof(chunk);
        ssize_t length = pread(memory, chunk, wanted, (off_t)at);
        for (size_t i = 0; i < count && length > 0; i++) {
            if (memmem(chunk, (size_t)length, needles[i].bytes, OG_NEEDLE_BYTES) != NULL) {
                printf("\n    needle %zu of %zu is in %s", i, count, mapping->line);
                return true;
            }
        }
    }
    return false;
}

size_t og_search_process(pid_t process, const struct og_needle *needles, size_t count)
{
    char path[64], line[512];
    struct mapping mapping = {0};
    size_t found = 0;

    snprintf(path, sizeof(path), "/proc/%d/mem", (int)process);
    int memory = open(path, O_RDONLY | O_CLOEXEC);
    snprintf(path, sizeof(path), "/proc/%d/smaps", (int)process);
    FILE *maps = fopen(path, "re");
    if (memory < 0 || maps == NULL)
        abort();
    while (fgets(line, sizeof(line), maps) != NULL) {
        char *rest;
        uint64_t start = strtoull(line, &rest, 16);
        if (rest[0] == '-') {
            mapping = (struct mapping){.start = start, .end = strtoull(rest + 1, &rest, 16)};
            snprintf(mapping.line, sizeof(mapping.line), "%.159s", line);
            mapping.writable = rest[2] == 'w';
        } else if (strncmp(line, "Rss:", 4) == 0 && strtoull(line + 4, NULL, 10) > 0 &&
                   mapping.writable && mapping.end - mapping.start <= LARGEST_MAPPING) {
            found += holds_needle(memory, &mapping, needles, count);
        }
    }
    fclose(maps);
    close(memory);
    return found;
}
