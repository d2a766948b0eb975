/* What `ossl-gpu bench` prints: a table or JSON row by row, and progress on a terminal. */
#ifndef OG_TOOLS_BENCH_REPORT_H
#define OG_TOOLS_BENCH_REPORT_H

#include "tools/bench/run.h"

struct og_bench_report {
    const struct og_bench_options *options;
    size_t rows, planned_rows;
};

void og_bench_print_json_text(const char *name, const char *text);

/* The two texts are empty if no row uses a device. */
void og_bench_report_begin(const struct og_bench_report *report, const char *device,
                           const char *backend);
void og_bench_report_progress(const struct og_bench_report *report, const char *activity);
void og_bench_report_clear_progress(void);
/* `setup` is a word that needs no quoting. */
void og_bench_report_row(struct og_bench_report *report, const char *setup,
                         const struct og_bench_load *load, const struct og_bench_figures *figures);
void og_bench_report_end(const struct og_bench_report *report);

#endif
