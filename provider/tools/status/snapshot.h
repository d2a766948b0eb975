/* One answer of the service, split into its fields. */
#ifndef OG_TOOLS_STATUS_SNAPSHOT_H
#define OG_TOOLS_STATUS_SNAPSHOT_H

#include <stddef.h>
#include <stdint.h>

#include "client/transport/status_query.h"
#include "tools/status/fields.h"

enum {
    OG_SNAPSHOT_FIELDS = 256,
};

struct og_snapshot {
    char *json; /* NULL if the service did not answer; `error` then says why */
    char error[OG_STATUS_ERROR_BYTES];
    struct og_status_field fields[OG_SNAPSHOT_FIELDS];
    size_t count;
};

/* `snapshot` is zeroed or holds an earlier answer, which this replaces. */
bool og_snapshot_take(struct og_snapshot *snapshot, const struct og_settings *settings);
void og_snapshot_free(struct og_snapshot *snapshot);

/* For fields outside any group. A missing one is empty, or 0. */
struct og_span og_snapshot_text(const struct og_snapshot *snapshot, const char *name);
uint64_t og_snapshot_number(const struct og_snapshot *snapshot, const char *name);

uint64_t og_span_number(struct og_span span);

#endif
