/* Walks the service's status: a JSON object of strings, whole numbers, and objects of these. */
#ifndef OG_TOOLS_STATUS_FIELDS_H
#define OG_TOOLS_STATUS_FIELDS_H

#include <stdbool.h>

/* Part of the JSON text, without quotes. Escapes stay as they are, so it is safe to print. */
struct og_span {
    const char *start;
    int length;
};

struct og_status_field {
    struct og_span group; /* the enclosing object's name; empty at the top */
    struct og_span name;
    struct og_span value;
};

/* `field` starts zeroed and `*json` at the text. False at the end, or at anything unexpected. */
bool og_status_next_field(const char **json, struct og_status_field *field);

/* A value at the top; empty if there is none, or if `json` is NULL. */
struct og_span og_status_value(const char *json, const char *name);

bool og_span_is(struct og_span span, const char *text);

#endif
