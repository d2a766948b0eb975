#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/status/metrics.h"
#include "tools/status/views.h"

#define PREFIX "ossl_gpu_"

static void print_header(const char *name, const char *type, const char *help)
{
    printf("# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

/* Takes one character off the span. The service escapes single bytes only. */
static unsigned next_character(struct og_span *text)
{
    const char *at = text->start;
    unsigned character = (unsigned char)at[0];
    int length = 1;

    if (at[0] == '\\' && text->length >= 6 && at[1] == 'u') {
        character = strtoul((char[]){at[4], at[5], '\0'}, NULL, 16);
        length = 6;
    } else if (at[0] == '\\') {
        character = (unsigned char)at[1];
        length = 2;
    }
    text->start += length;
    text->length -= length;
    return character;
}

/* The format has three escapes and must be UTF-8. Other control characters become spaces. */
static void print_label(const char *name, struct og_span text)
{
    printf("%s=\"", name);
    while (text.length > 0) {
        unsigned character = next_character(&text);
        if (character == '\n')
            fputs("\\n", stdout);
        else if (character == '"' || character == '\\')
            printf("\\%c", character);
        else if (character < ' ' || (character >= 0x7f && character < 0xa0))
            putchar(' ');
        else if (character >= 0xa0)
            printf("%c%c", 0xc0 | character >> 6, 0x80 | (character & 0x3f));
        else
            putchar((int)character);
    }
    putchar('"');
}

static void print_number(const struct og_metric *metric, struct og_span number)
{
    if (metric->per_unit == 1)
        printf("%" PRIu64, og_span_number(number));
    else
        printf("%.15g", (double)og_span_number(number) / metric->per_unit);
}

static void print_sample(const struct og_metric *metric, const char *suffix,
                         const struct og_status_field *field)
{
    printf(PREFIX "%s%s", metric->name, suffix);
    if (metric->kind == OG_METRIC_BY_REASON) {
        putchar('{');
        print_label("reason", field->name);
        putchar('}');
    }
    putchar(' ');
    print_number(metric, field->value);
    putchar('\n');
}

static void print_histogram(const struct og_metric *metric, const struct og_status_field *fields,
                            size_t width)
{
    uint64_t count = 0;

    for (size_t i = 0; i + 1 < width; i++) {
        count += og_span_number(fields[i].value);
        printf(PREFIX "%s_bucket{le=\"", metric->name);
        if (i + 2 < width)
            print_number(metric, fields[i].name);
        else
            fputs("+Inf", stdout);
        printf("\"} %" PRIu64 "\n", count);
    }
    print_sample(metric, "_sum", &fields[width - 1]);
    printf(PREFIX "%s_count %" PRIu64 "\n", metric->name, count);
}

static void print_metric(const struct og_metric *metric, const struct og_status_field *fields,
                         size_t width)
{
    if (metric->kind == OG_METRIC_HISTOGRAM) {
        print_header(metric->name, "histogram", metric->help);
        print_histogram(metric, fields, width);
        return;
    }
    print_header(metric->name, metric->kind == OG_METRIC_GAUGE ? "gauge" : "counter", metric->help);
    for (size_t i = 0; i < width; i++)
        print_sample(metric, "", &fields[i]);
}

static void print_identity(const struct og_snapshot *snapshot)
{
    static const char *const labels[] = {"state", "backend", "device", "note", "socket", "version"};

    print_header("ready", "gauge", "Whether the device is serving.");
    printf(PREFIX "ready %d\n", og_span_is(og_snapshot_text(snapshot, "state"), "ready"));
    print_header("info", "gauge", "The service and its device.");
    fputs(PREFIX "info", stdout);
    for (size_t i = 0; i < sizeof(labels) / sizeof(labels[0]); i++) {
        putchar(i == 0 ? '{' : ',');
        print_label(labels[i], og_snapshot_text(snapshot, labels[i]));
    }
    puts("} 1");
}

void og_status_print_prometheus(const struct og_snapshot *snapshot)
{
    print_header("up", "gauge", "Whether the service answered.");
    printf(PREFIX "up %d\n", snapshot->json != NULL);
    if (snapshot->json != NULL)
        print_identity(snapshot);
    for (size_t i = 0; i < snapshot->count; i += og_metric_width(snapshot, i)) {
        const struct og_metric *metric = og_metric_of(&snapshot->fields[i]);
        if (metric != NULL)
            print_metric(metric, &snapshot->fields[i], og_metric_width(snapshot, i));
    }
}
