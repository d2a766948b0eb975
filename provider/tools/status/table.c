#include <inttypes.h>
#include <string.h>

#include "base/bounds.h"
#include "protocol/names.h"
#include "tools/status/text.h"
#include "tools/status/views.h"

enum {
    NAME_WIDTH = 22,
    CELL_WIDTH = 16,
    CELL_BYTES = 48,
    INDENT = 2,
    ID_WIDTH = 7,
};

/* Counters start again when the service is restarted. */
static bool follows(const struct og_status *now, const struct og_status *before)
{
    return now->pid == before->pid && now->uptime_ms > before->uptime_ms;
}

/* A client may lower the counts that it reports. */
static void print_counter(FILE *out, int indent, const char *name, uint64_t now, uint64_t before,
                          double seconds)
{
    fprintf(out, "%*s%-*s %*" PRIu64 " %*.0f/s\n", indent, "", NAME_WIDTH - indent, name,
            CELL_WIDTH, now, CELL_WIDTH - 2,
            seconds > 0 ? (double)og_excess(now, before) / seconds : 0);
}

/* The mean if `percent` is 0, or else the bucket that holds that percentile. */
static const char *summarize(const struct og_status_histogram *histogram, const uint32_t *bounds,
                             unsigned percent, char cell[CELL_BYTES])
{
    uint64_t total = 0;
    size_t bucket = 0;

    for (size_t i = 0; i <= OG_STATUS_BOUNDS; i++)
        total += histogram->buckets[i];
    if (total == 0)
        return "-";
    for (uint64_t seen = histogram->buckets[0];
         bucket < OG_STATUS_BOUNDS && seen * 100 < total * percent;)
        seen += histogram->buckets[++bucket];
    if (percent == 0)
        snprintf(cell, CELL_BYTES, "%.1f", (double)histogram->sum / (double)total);
    else if (bucket < OG_STATUS_BOUNDS)
        snprintf(cell, CELL_BYTES, "<= %" PRIu32, bounds[bucket]);
    else
        snprintf(cell, CELL_BYTES, "> %" PRIu32, bounds[bucket - 1]);
    return cell;
}

static void print_histogram(FILE *out, const struct og_status_histogram *now,
                            const struct og_status_histogram *before, const uint32_t *bounds)
{
    static const struct {
        const char *name;
        unsigned percent;
    } rows[] = {{"mean", 0}, {"p50", 50}, {"p99", 99}};
    struct og_status_histogram recent = {.sum = og_excess(now->sum, before->sum)};
    char cells[2][CELL_BYTES];

    for (size_t i = 0; i <= OG_STATUS_BOUNDS; i++)
        recent.buckets[i] = og_excess(now->buckets[i], before->buckets[i]);
    for (size_t i = 0; i < sizeof(rows) / sizeof(rows[0]); i++)
        fprintf(out, "%*s%-*s %*s %*s\n", INDENT, "", NAME_WIDTH - INDENT, rows[i].name, CELL_WIDTH,
                summarize(now, bounds, rows[i].percent, cells[0]), CELL_WIDTH,
                summarize(&recent, bounds, rows[i].percent, cells[1]));
}

/* Reasons that never applied are left out. */
static void print_reasons(FILE *out, const uint64_t *now, const uint64_t *before, double seconds)
{
    bool any = false;

    for (int reason = 0; reason < OG_CPU_REASONS; reason++) {
        if (now[reason] > 0)
            print_counter(out, INDENT, og_cpu_reason_name(reason), now[reason], before[reason],
                          seconds);
        any |= now[reason] > 0;
    }
    if (!any)
        fprintf(out, "%*snone\n", INDENT, "");
}

static void print_present(FILE *out, const struct og_field *field, const struct og_status *now)
{
    const char *text = og_field_in(now, field);

    if (field->kind == OG_FIELD_ID || field->kind == OG_FIELD_GAUGE) {
        fprintf(out, "%-*s %" PRIu64 "\n", NAME_WIDTH, field->name, og_number_in(now, field));
    } else if (field->kind == OG_FIELD_TEXT && text[0] != '\0') {
        fprintf(out, "%-*s ", NAME_WIDTH, field->name);
        og_print_plain(out, text);
        fputc('\n', out);
    }
}

static void print_total(FILE *out, const struct og_field *field, const struct og_status *now,
                        const struct og_status *before, double seconds)
{
    if (field->kind == OG_FIELD_COUNTER) {
        print_counter(out, 0, field->name, og_number_in(now, field), og_number_in(before, field),
                      seconds);
    } else if (field->kind == OG_FIELD_REASONS) {
        fprintf(out, "%s\n", field->name);
        print_reasons(out, og_field_in(now, field), og_field_in(before, field), seconds);
    } else if (og_field_bounds(field) != NULL) {
        fprintf(out, "%s\n", field->name);
        print_histogram(out, og_field_in(now, field), og_field_in(before, field),
                        og_field_bounds(field));
    }
}

void og_status_print_table(FILE *out, const struct og_status *now, const struct og_status *before)
{
    const struct og_status at_start = {0};
    const struct og_status *from = follows(now, before) ? before : &at_start;
    const double seconds = (double)(now->uptime_ms - from->uptime_ms) / 1000;
    const struct og_status_list peers = og_describe_peers(now);
    char heading[CELL_BYTES];

    for (const struct og_field *field = og_status_fields; field->name != NULL; field++)
        print_present(out, field, now);
    snprintf(heading, sizeof(heading), "last %.1f s", seconds);
    fprintf(out, "\n%*s %*s %*s\n", NAME_WIDTH, "", CELL_WIDTH, "since the start", CELL_WIDTH,
            heading);
    for (const struct og_field *field = og_status_fields; field->name != NULL; field++)
        print_total(out, field, now, from, seconds);
    if (peers.count > 0) {
        fprintf(out, "\n%s\n", peers.name);
        og_status_print_list(out, &peers);
    }
}

/* Texts stand on the left of their column, and numbers on the right. No `row` means the heading. */
static void print_cell(FILE *out, const struct og_field *field, const void *row)
{
    int width = strlen(field->name) > ID_WIDTH ? (int)strlen(field->name) : ID_WIDTH;

    if (field->kind == OG_FIELD_TEXT) {
        const char *text = row != NULL ? og_field_in(row, field) : field->name;
        int used = og_print_plain(out, text[0] != '\0' ? text : "-");
        if (field[1].name != NULL && used < CELL_WIDTH - 1)
            fprintf(out, "%*s", CELL_WIDTH - 1 - used, "");
    } else if (row != NULL) {
        fprintf(out, "%*" PRIu64, width, og_number_in(row, field));
    } else {
        fprintf(out, "%*s", width, field->name);
    }
    fputs(field[1].name != NULL ? "  " : "\n", out);
}

void og_status_print_list(FILE *out, const struct og_status_list *list)
{
    for (size_t line = 0; line <= list->count; line++)
        for (const struct og_field *field = list->fields; field->name != NULL; field++)
            print_cell(out, field, line > 0 ? og_list_row(list, line - 1) : NULL);
}

void og_status_print_state(FILE *out, const struct og_status *status)
{
    og_print_plain(out, status->state);
    if (!og_is_ready(status) && status->note[0] != '\0') {
        fputs(": ", out);
        og_print_plain(out, status->note);
    }
    fputc('\n', out);
}
