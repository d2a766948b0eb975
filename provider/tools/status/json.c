#include <inttypes.h>

#include "protocol/names.h"
#include "tools/status/text.h"
#include "tools/status/views.h"

static void print_histogram(FILE *out, const struct og_status_histogram *histogram,
                            const uint32_t *bounds)
{
    fputc('{', out);
    for (size_t i = 0; i < OG_STATUS_BOUNDS; i++)
        fprintf(out, "\"%" PRIu32 "\": %" PRIu64 ", ", bounds[i], histogram->buckets[i]);
    fprintf(out, "\"more\": %" PRIu64 ", \"sum\": %" PRIu64 "}",
            histogram->buckets[OG_STATUS_BOUNDS], histogram->sum);
}

static void print_reasons(FILE *out, const uint64_t *counts)
{
    for (int reason = 0; reason < OG_CPU_REASONS; reason++)
        fprintf(out, "%s\"%s\": %" PRIu64, reason > 0 ? ", " : "{", og_cpu_reason_name(reason),
                counts[reason]);
    fputc('}', out);
}

static void print_members(FILE *out, const struct og_field *fields, const void *record)
{
    for (const struct og_field *field = fields; field->name != NULL; field++) {
        fprintf(out, "%s\"%s\": ", field > fields ? ", " : "", field->name);
        if (field->kind == OG_FIELD_TEXT)
            og_print_json_string(out, og_field_in(record, field));
        else if (field->kind == OG_FIELD_REASONS)
            print_reasons(out, og_field_in(record, field));
        else if (og_field_bounds(field) != NULL)
            print_histogram(out, og_field_in(record, field), og_field_bounds(field));
        else
            fprintf(out, "%" PRIu64, og_number_in(record, field));
    }
}

static void print_list(FILE *out, const struct og_status_list *list)
{
    fprintf(out, ", \"%s\": [", list->name);
    for (size_t i = 0; i < list->count; i++) {
        fputs(i > 0 ? ", {" : "{", out);
        print_members(out, list->fields, og_list_row(list, i));
        fputc('}', out);
    }
    fputc(']', out);
}

void og_status_print_json(FILE *out, const struct og_status *status,
                          const struct og_status_list *clients)
{
    const struct og_status_list peers = og_describe_peers(status);

    fputc('{', out);
    print_members(out, og_status_fields, status);
    if (peers.count > 0 || status->listen[0] != '\0')
        print_list(out, &peers);
    if (clients != NULL)
        print_list(out, clients);
    fputs("}\n", out);
}
