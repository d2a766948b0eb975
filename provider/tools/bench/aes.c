#include "tools/bench/aes.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/cores.h"
#include "client/aes/stream.h"
#include "tools/bench/offload.h"
#include "tools/bench/report.h"

enum {
    KIB = 1 << 10,
    MIB = 1 << 20,
};

struct table {
    const struct og_bench_options *options;
    const struct og_settings *settings;
    size_t rows;
    bool failed;
};

static struct og_aes_figures measure(const struct table *table, const struct og_aes_load *load,
                                     enum og_bench_offload offload)
{
    const struct og_bench_options *options = table->options;
    uint64_t before =
        offload == OG_BENCH_NONE ? 0 : og_bench_service_count(table->settings, OG_BENCH_AES);
    struct og_aes_figures figures =
        og_bench_aes_run(load, offload, options->warm_up, options->seconds);

    if (figures.error != NULL || offload == OG_BENCH_NONE)
        return figures;
    if (offload == OG_BENCH_ALWAYS && load->bytes >= OG_STREAM_SHORTEST_UPDATE &&
        figures.device_bytes == 0)
        figures.error = "the CPU did all the work";
    else if (og_bench_service_count(table->settings, OG_BENCH_AES) < before + figures.device_bytes)
        figures.error = "the service's counters do not bear out the client's";
    return figures;
}

static void print_json_row(const struct og_aes_load *load, const char *offload,
                           const struct og_aes_figures *figures, double ratio)
{
    printf("{\"memory\": \"%s\", \"bytes\": %zu, \"threads\": %u, \"offload\": \"%s\", ",
           load->memory, load->bytes, load->threads, offload);
    if (figures->error != NULL)
        og_bench_print_json_text("error", figures->error);
    else
        printf("\"gb_per_s\": %.3f, \"ratio\": %.3f, \"device_share\": %.4f", figures->rate / 1e9,
               ratio, figures->device_share);
    puts("}");
}

/* Returns the rate, or 0. `alone` is that of OpenSSL alone, or 0 if that is not known. */
static double add_row(struct table *table, const struct og_aes_load *load,
                      enum og_bench_offload offload, double alone)
{
    const char *name = og_bench_offload_names[offload];
    struct og_aes_figures figures = measure(table, load, offload);
    double ratio = offload == OG_BENCH_NONE ? 1 : alone > 0 ? figures.rate / alone : 0;

    if (table->options->json) {
        fputs(table->rows == 0 ? "  " : ", ", stdout);
        print_json_row(load, name, &figures, ratio);
    } else {
        printf("%-8s %10zu %7u  %-7s ", load->memory, load->bytes, load->threads, name);
        if (figures.error != NULL)
            printf("failed: %s\n", figures.error);
        else if (ratio > 0)
            printf("%7.2f %7.2f %8.1f%%\n", figures.rate / 1e9, ratio, 100 * figures.device_share);
        else
            printf("%7.2f %7s %8.1f%%\n", figures.rate / 1e9, "-", 100 * figures.device_share);
    }
    fflush(stdout);
    table->rows++;
    table->failed |= figures.error != NULL;
    return figures.error == NULL ? figures.rate : 0;
}

bool og_bench_aes(const struct og_bench_options *options, const struct og_settings *settings)
{
    const struct og_aes_load loads[] = {
        {"ordinary", 16, 1, false},
        {"ordinary", KIB, 1, false},
        {"ordinary", 16 * KIB, 1, false},
        {"ordinary", 64 * MIB, 1, false},
        {"ordinary", 16 * KIB, og_core_count(), false},
        {"shared", 64 * MIB, 1, true},
        {"shared", 256 * MIB, 1, true},
    };
    struct table table = {options, settings, 0, false};

    if (options->json)
        printf("{\"operation\": \"aes\", \"seconds\": %g, \"rows\": [\n", options->seconds);
    else
        printf("AES-256-CTR, %g s of wall time a row\n\n%-8s %10s %7s  %-7s %7s %7s %9s\n",
               options->seconds, "memory", "bytes", "threads", "offload", "GB/s", "ratio",
               "on device");
    for (size_t i = 0; i < sizeof(loads) / sizeof(loads[0]); i++) {
        double alone = options->baseline ? add_row(&table, &loads[i], OG_BENCH_NONE, 0) : 0;
        for (size_t j = 0; j < options->offload.count; j++)
            add_row(&table, &loads[i], options->offload.items[j], alone);
    }
    if (options->json)
        puts("]}");
    return !table.failed;
}
