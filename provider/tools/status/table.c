#include <inttypes.h>
#include <stdio.h>

#include "tools/status/metrics.h"
#include "tools/status/views.h"

enum {
    NAME_WIDTH = 22,
    CELL_WIDTH = 16,
    CELL_BYTES = 48,
    INDENT = 2,
};

/* What each field has grown by. */
struct growth {
    uint64_t by[OG_SNAPSHOT_FIELDS];
    double seconds;
};

/* Counters start again when the service is restarted, or executes itself anew. */
static bool follows(const struct og_snapshot *now, const struct og_snapshot *before)
{
    return now->count == before->count &&
           og_snapshot_number(now, "pid") == og_snapshot_number(before, "pid") &&
           og_snapshot_number(now, "uptime_ms") > og_snapshot_number(before, "uptime_ms");
}

/* `before` may be NULL. A client may lower the counts that it reports. */
static void measure(struct growth *growth, const struct og_snapshot *now,
                    const struct og_snapshot *before)
{
    uint64_t from_ms = before != NULL ? og_snapshot_number(before, "uptime_ms") : 0;

    *growth = (struct growth){0};
    growth->seconds = (double)(og_snapshot_number(now, "uptime_ms") - from_ms) / 1000;
    for (size_t i = 0; i < now->count; i++) {
        uint64_t from = before != NULL ? og_span_number(before->fields[i].value) : 0;
        uint64_t to = og_span_number(now->fields[i].value);
        growth->by[i] = to > from ? to - from : 0;
    }
}

static void print_name(struct og_span name, int indent)
{
    printf("%*s%-*.*s", indent, "", NAME_WIDTH - indent, name.length, name.start);
}

static void print_counter(const struct og_status_field *field, uint64_t grown, double seconds)
{
    print_name(field->name, field->group.length > 0 ? INDENT : 0);
    printf(" %*" PRIu64 " %*.0f/s\n", CELL_WIDTH, og_span_number(field->value), CELL_WIDTH - 2,
           seconds > 0 ? (double)grown / seconds : 0);
}

/* The mean if `percent` is 0, or else the bucket that holds that percentile. */
static const char *summarize(const struct og_status_field *fields, const uint64_t *counts,
                             size_t width, unsigned percent, char cell[CELL_BYTES])
{
    size_t more = width - 2;
    uint64_t total = 0;
    size_t bucket = 0;

    for (size_t i = 0; i <= more; i++)
        total += counts[i];
    if (total == 0)
        return "-";
    if (percent == 0) {
        snprintf(cell, CELL_BYTES, "%.1f", (double)counts[width - 1] / (double)total);
        return cell;
    }
    for (uint64_t seen = counts[0]; bucket < more && seen * 100 < total * percent;)
        seen += counts[++bucket];
    snprintf(cell, CELL_BYTES, "%s %" PRIu64, bucket < more ? "<=" : ">",
             og_span_number(fields[bucket < more ? bucket : more - 1].name));
    return cell;
}

static void print_histogram(const struct og_status_field *fields, const uint64_t *total,
                            const uint64_t *recent, size_t width)
{
    static const struct {
        const char *name;
        unsigned percent;
    } rows[] = {{"mean", 0}, {"p50", 50}, {"p99", 99}};
    char cells[2][CELL_BYTES];

    printf("%.*s\n", fields->group.length, fields->group.start);
    for (size_t i = 0; i < sizeof(rows) / sizeof(rows[0]); i++)
        printf("%*s%-*s %*s %*s\n", INDENT, "", NAME_WIDTH - INDENT, rows[i].name, CELL_WIDTH,
               summarize(fields, total, width, rows[i].percent, cells[0]), CELL_WIDTH,
               summarize(fields, recent, width, rows[i].percent, cells[1]));
}

/* Reasons that never applied are left out. */
static void print_reasons(const struct og_status_field *fields, const uint64_t *recent,
                          size_t width, double seconds)
{
    bool any = false;

    printf("%.*s\n", fields->group.length, fields->group.start);
    for (size_t i = 0; i < width; i++) {
        if (og_span_number(fields[i].value) > 0) {
            print_counter(&fields[i], recent[i], seconds);
            any = true;
        }
    }
    if (!any)
        printf("%*snone\n", INDENT, "");
}

static void print_present_state(const struct og_snapshot *now)
{
    for (size_t i = 0; i < now->count; i++) {
        const struct og_status_field *field = &now->fields[i];
        const struct og_metric *metric = og_metric_of(field);
        if (field->group.length > 0 || field->value.length == 0 ||
            (metric != NULL && metric->kind != OG_METRIC_GAUGE))
            continue;
        print_name(field->name, 0);
        printf(" %.*s\n", field->value.length, field->value.start);
    }
}

void og_status_print_table(const struct og_snapshot *now, const struct og_snapshot *before)
{
    struct growth total, recent;
    char heading[CELL_BYTES];

    measure(&total, now, NULL);
    measure(&recent, now, follows(now, before) ? before : NULL);
    print_present_state(now);
    snprintf(heading, sizeof(heading), "last %.1f s", recent.seconds);
    printf("\n%*s %*s %*s\n", NAME_WIDTH, "", CELL_WIDTH, "since the start", CELL_WIDTH, heading);
    for (size_t i = 0; i < now->count; i += og_metric_width(now, i)) {
        const struct og_metric *metric = og_metric_of(&now->fields[i]);
        size_t width = og_metric_width(now, i);
        if (metric == NULL)
            continue;
        if (metric->kind == OG_METRIC_COUNTER)
            print_counter(&now->fields[i], recent.by[i], recent.seconds);
        else if (metric->kind == OG_METRIC_HISTOGRAM && width > 2)
            print_histogram(&now->fields[i], &total.by[i], &recent.by[i], width);
        else if (metric->kind == OG_METRIC_BY_REASON)
            print_reasons(&now->fields[i], &recent.by[i], width, recent.seconds);
    }
}
