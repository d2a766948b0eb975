/* Reads the public test files: paragraphs of "Name = value" lines, some with a PEM block. */
#ifndef OG_TESTS_VECTOR_FILE_H
#define OG_TESTS_VECTOR_FILE_H

#include <stdbool.h>
#include <stdio.h>

#include "tests/provider/operation.h"

struct og_paragraph {
    size_t count;
    struct {
        char name[32];
        char value[2400];
    } lines[16];
    char pem[8192];
};

/* From OSSL_GPU_VECTORS, or else ../shared/vectors or build/vectors, which scripts/test fills. */
FILE *og_vector_file_open(const char *name);

/* False at the end of the file. */
bool og_paragraph_read(FILE *file, struct og_paragraph *paragraph);
/* The first value of that name in any case, or NULL. */
const char *og_paragraph_value(const struct og_paragraph *paragraph, const char *name);
/* All values of that name, joined; each is hexadecimal or in double quotes. */
struct og_bytes og_paragraph_bytes(const struct og_paragraph *paragraph, const char *name);

#endif
