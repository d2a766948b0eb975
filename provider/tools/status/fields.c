#include "tools/status/fields.h"

#include <string.h>

#include "protocol/names.h"

#define PRESENT(kind, name, help) {OG_FIELD_##kind, #name, offsetof(struct og_status, name), help},
#define TOTAL(kind, name, help)                                                                    \
    {OG_FIELD_##kind, #name, offsetof(struct og_status, totals.name), help},

const struct og_field og_status_fields[] = {OG_STATUS_PRESENT(PRESENT) OG_STATUS_TOTALS(TOTAL){0}};

const uint32_t *og_field_bounds(const struct og_field *field)
{
    if (field->kind == OG_FIELD_SIZES)
        return og_batch_size_bounds;
    return field->kind == OG_FIELD_TIMES ? og_latency_us_bounds : NULL;
}

bool og_is_ready(const struct og_status *status)
{
    return strcmp(status->state, og_service_state_name(OG_SERVICE_READY)) == 0;
}
