#include "tools/status/snapshot.h"

#include <stdlib.h>

enum {
    TIMEOUT_MS = 5000,
};

bool og_snapshot_take(struct og_snapshot *snapshot, const struct og_settings *settings)
{
    struct og_status_field field = {0};

    og_snapshot_free(snapshot);
    snapshot->json = og_status_query(settings, TIMEOUT_MS, snapshot->error);
    const char *rest = snapshot->json;
    while (rest != NULL && snapshot->count < OG_SNAPSHOT_FIELDS &&
           og_status_next_field(&rest, &field))
        snapshot->fields[snapshot->count++] = field;
    return snapshot->json != NULL;
}

void og_snapshot_free(struct og_snapshot *snapshot)
{
    free(snapshot->json);
    snapshot->json = NULL;
    snapshot->count = 0;
}

struct og_span og_snapshot_text(const struct og_snapshot *snapshot, const char *name)
{
    for (size_t i = 0; i < snapshot->count; i++)
        if (snapshot->fields[i].group.length == 0 && og_span_is(snapshot->fields[i].name, name))
            return snapshot->fields[i].value;
    return (struct og_span){"", 0};
}

uint64_t og_snapshot_number(const struct og_snapshot *snapshot, const char *name)
{
    return og_span_number(og_snapshot_text(snapshot, name));
}

/* Every span is followed by a quote or punctuation. */
uint64_t og_span_number(struct og_span span)
{
    return strtoull(span.start, NULL, 10);
}
