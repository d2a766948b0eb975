/* Describes a structure's members, so that each view can print any of them. */
#ifndef OG_TOOLS_STATUS_FIELDS_H
#define OG_TOOLS_STATUS_FIELDS_H

#include <stdbool.h>
#include <stddef.h>

#include "protocol/status.h"

enum og_field_kind {
    OG_FIELD_TEXT,
    OG_FIELD_ID, /* a number that is no measurement */
    OG_FIELD_GAUGE,
    OG_FIELD_COUNTER,
    OG_FIELD_SIZES,
    OG_FIELD_TIMES,
    OG_FIELD_REASONS,
};

/* An array of these ends with a NULL name. */
struct og_field {
    enum og_field_kind kind;
    const char *name;
    size_t offset;
    const char *help;
};

/* Rows of texts and numbers. */
struct og_status_list {
    const char *name;
    const struct og_field *fields;
    const void *rows;
    size_t count, row_bytes;
};

/* Of struct og_status. */
extern const struct og_field og_status_fields[];

static inline const void *og_field_in(const void *record, const struct og_field *field)
{
    return (const char *)record + field->offset;
}

static inline uint64_t og_number_in(const void *record, const struct og_field *field)
{
    return *(const uint64_t *)og_field_in(record, field);
}

static inline const void *og_list_row(const struct og_status_list *list, size_t index)
{
    return (const char *)list->rows + index * list->row_bytes;
}

/* NULL unless it is a histogram. */
const uint32_t *og_field_bounds(const struct og_field *field);

/* A relay's upstreams, or else the relays that the service serves. Each name ends in _list. */
struct og_status_list og_describe_peers(const struct og_status *status);

bool og_is_ready(const struct og_status *status);

#endif
