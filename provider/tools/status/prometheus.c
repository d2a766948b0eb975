#include <inttypes.h>
#include <string.h>

#include "protocol/names.h"
#include "tools/status/text.h"
#include "tools/status/views.h"

enum {
    NAME_BYTES = 80,
};

struct metric {
    char name[NAME_BYTES];
    unsigned per_unit; /* how many of the field's units make one of Prometheus's */
};

/* Prometheus counts time in seconds, and ends a counter's name in _total. */
static struct metric metric_of(const char *prefix, const struct og_field *field)
{
    const char *unit = strrchr(field->name, '_');
    struct metric metric = {.per_unit = 1};
    size_t length = strlen(field->name);

    if (unit != NULL && (strcmp(unit, "_ms") == 0 || strcmp(unit, "_us") == 0)) {
        metric.per_unit = unit[1] == 'm' ? 1000 : 1000000;
        length = unit - field->name;
    }
    snprintf(metric.name, sizeof(metric.name), "ossl_gpu_%s%.*s%s%s", prefix, (int)length,
             field->name, metric.per_unit > 1 ? "_seconds" : "",
             field->kind == OG_FIELD_COUNTER || field->kind == OG_FIELD_REASONS ? "_total" : "");
    return metric;
}

static void print_header(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void print_number(FILE *out, const struct metric *metric, uint64_t number)
{
    if (metric->per_unit == 1)
        fprintf(out, "%" PRIu64, number);
    else
        fprintf(out, "%.15g", (double)number / metric->per_unit);
}

static void print_sample(FILE *out, const struct metric *metric, const char *suffix, uint64_t value)
{
    fprintf(out, "%s%s ", metric->name, suffix);
    print_number(out, metric, value);
    fputc('\n', out);
}

static void print_histogram(FILE *out, const struct metric *metric,
                            const struct og_status_histogram *histogram, const uint32_t *bounds)
{
    uint64_t count = 0;

    for (size_t i = 0; i <= OG_STATUS_BOUNDS; i++) {
        count += histogram->buckets[i];
        fprintf(out, "%s_bucket{le=\"", metric->name);
        if (i < OG_STATUS_BOUNDS)
            print_number(out, metric, bounds[i]);
        else
            fputs("+Inf", out);
        fprintf(out, "\"} %" PRIu64 "\n", count);
    }
    print_sample(out, metric, "_sum", histogram->sum);
    fprintf(out, "%s_count %" PRIu64 "\n", metric->name, count);
}

static void print_field(FILE *out, const struct og_field *field, const struct og_status *status)
{
    const struct metric metric = metric_of("", field);
    const void *value = og_field_in(status, field);

    if (og_field_bounds(field) != NULL) {
        print_header(out, metric.name, "histogram", field->help);
        print_histogram(out, &metric, value, og_field_bounds(field));
        return;
    }
    print_header(out, metric.name, field->kind == OG_FIELD_GAUGE ? "gauge" : "counter",
                 field->help);
    if (field->kind != OG_FIELD_REASONS)
        print_sample(out, &metric, "", og_number_in(status, field));
    for (int reason = 0; field->kind == OG_FIELD_REASONS && reason < OG_CPU_REASONS; reason++)
        fprintf(out, "%s{reason=\"%s\"} %" PRIu64 "\n", metric.name, og_cpu_reason_name(reason),
                ((const uint64_t *)value)[reason]);
}

/* A record's texts are its labels, up to the field `end` unless that is NULL. */
static void print_labels(FILE *out, const struct og_field *fields, const struct og_field *end,
                         const void *record)
{
    char separator = '{';

    for (const struct og_field *field = fields; field != end && field->name != NULL; field++) {
        if (field->kind != OG_FIELD_TEXT)
            continue;
        fprintf(out, "%c%s=", separator, field->name);
        og_print_label_value(out, og_field_in(record, field));
        separator = ',';
    }
    fputc('}', out);
}

/* Only the name and the address label a row, so that a change of state begins no new series. */
static void print_peers(FILE *out, const struct og_status *status)
{
    const struct og_status_list peers = og_describe_peers(status);
    const struct og_field *numbers = peers.fields + 2;

    for (const struct og_field *field = numbers; peers.count > 0 && field->name != NULL; field++) {
        if (field->kind == OG_FIELD_TEXT)
            continue;
        const struct metric metric =
            metric_of(status->upstreams > 0 ? "upstream_" : "relay_", field);
        print_header(out, metric.name, field->kind == OG_FIELD_GAUGE ? "gauge" : "counter",
                     field->help);
        for (size_t i = 0; i < peers.count; i++) {
            fputs(metric.name, out);
            print_labels(out, peers.fields, numbers, og_list_row(&peers, i));
            fputc(' ', out);
            print_number(out, &metric, og_number_in(og_list_row(&peers, i), field));
            fputc('\n', out);
        }
    }
}

void og_status_print_prometheus(FILE *out, const struct og_status *status)
{
    print_header(out, "ossl_gpu_up", "gauge", "Whether the service answered.");
    fprintf(out, "ossl_gpu_up %d\n", status != NULL);
    if (status == NULL)
        return;
    print_header(out, "ossl_gpu_ready", "gauge", "Whether the device is serving.");
    fprintf(out, "ossl_gpu_ready %d\n", og_is_ready(status));
    print_header(out, "ossl_gpu_info", "gauge", "The service and its device.");
    fputs("ossl_gpu_info", out);
    print_labels(out, og_status_fields, NULL, status);
    fputs(" 1\n", out);
    for (const struct og_field *field = og_status_fields; field->name != NULL; field++)
        if (field->kind != OG_FIELD_TEXT && field->kind != OG_FIELD_ID)
            print_field(out, field, status);
    print_peers(out, status);
}
