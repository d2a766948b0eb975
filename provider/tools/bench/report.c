#include "tools/bench/report.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/cores.h"
#include "tools/status/text.h"

enum {
    LINE_BYTES = 256,
};

static const char *cpu_model(char line[LINE_BYTES])
{
    FILE *file = fopen("/proc/cpuinfo", "re");
    const char *separator = NULL;

    if (file == NULL)
        return "unknown";
    while (separator == NULL && fgets(line, LINE_BYTES, file) != NULL) {
        line[strcspn(line, "\n")] = '\0';
        if (strstr(line, "model name") == line)
            separator = strstr(line, ": ");
    }
    fclose(file);
    return separator != NULL ? separator + 2 : "unknown";
}

void og_bench_print_json_text(const char *name, const char *text)
{
    printf("\"%s\": ", name);
    og_print_json_string(stdout, text);
}

void og_bench_report_begin(const struct og_bench_report *report, const char *device,
                           const char *backend)
{
    const struct og_bench_options *options = report->options;
    const char *operation = og_bench_operation_names[options->operation];
    const char *openssl = OpenSSL_version(OPENSSL_VERSION_STRING);
    char line[LINE_BYTES];

    og_bench_report_clear_progress();
    if (options->json) {
        putchar('{');
        og_bench_print_json_text("device", device);
        printf(", \"backend\": \"%s\", ", backend);
        og_bench_print_json_text("cpu", cpu_model(line));
        printf(", \"cores\": %u, \"openssl\": \"%s\", \"operation\": \"%s\", \"keys\": %u, "
               "\"seconds\": %g, \"rows\": [\n",
               og_core_count(), openssl, operation, options->keys, options->seconds);
        return;
    }
    if (device[0] != '\0')
        printf("Device: %s (%s)\n", device, backend);
    printf("CPU: %s, %u cores, OpenSSL %s\n", cpu_model(line), og_core_count(), openssl);
    printf("RSA %s, %u key%s, %g s of wall time a row", operation, options->keys,
           options->keys == 1 ? "" : "s", options->seconds);
    if (options->rate != 0)
        printf(", %u a second offered", options->rate);
    printf("\n\n%4s  %-15s %11s %11s %9s %9s %9s\n", "bits", "offload", "concurrency", "per second",
           "p50, ms", "p99, ms", "on device");
}

void og_bench_report_progress(const struct og_bench_report *report, const char *activity)
{
    fflush(stdout);
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "\r\033[K[%zu/%zu] %s", report->rows + 1, report->planned_rows, activity);
}

void og_bench_report_clear_progress(void)
{
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

static void print_json_row(const char *setup, const struct og_bench_load *load,
                           const struct og_bench_figures *figures)
{
    printf("{\"bits\": %u, \"offload\": \"%s\", \"concurrency\": %u, \"processes\": %u, "
           "\"blocking\": %s, \"offered\": %u, ",
           load->keys->bits, setup, load->concurrency, load->processes,
           load->blocking ? "true" : "false", load->rate);
    if (figures->error[0] != '\0')
        og_bench_print_json_text("error", figures->error);
    else
        printf("\"rate\": %.1f, \"p50_ms\": %.4f, \"p99_ms\": %.4f, \"device_share\": %.4f, "
               "\"cpu_reason\": \"%s\"",
               figures->rate, (double)figures->p50_ns / 1e6, (double)figures->p99_ns / 1e6,
               figures->device_share, figures->cpu_reason);
    putchar('}');
}

static void print_table_row(const char *setup, const struct og_bench_load *load,
                            const struct og_bench_figures *figures)
{
    printf("%4u  %-15s %11u ", load->keys->bits, setup, load->concurrency);
    if (figures->error[0] != '\0') {
        printf("failed: %s\n", figures->error);
        return;
    }
    printf("%11.0f %9.3f %9.3f", figures->rate, (double)figures->p50_ns / 1e6,
           (double)figures->p99_ns / 1e6);
    if (load->offload != OG_BENCH_NONE)
        printf(" %8.1f%%", figures->device_share * 100);
    if (figures->cpu_reason[0] != '\0')
        printf("  (CPU: %s)", figures->cpu_reason);
    putchar('\n');
}

void og_bench_report_row(struct og_bench_report *report, const char *setup,
                         const struct og_bench_load *load, const struct og_bench_figures *figures)
{
    og_bench_report_clear_progress();
    if (report->options->json) {
        /* Each row ends its line, so that progress on the same terminal does not erase it. */
        fputs(report->rows == 0 ? "  " : ", ", stdout);
        print_json_row(setup, load, figures);
        putchar('\n');
    } else {
        print_table_row(setup, load, figures);
    }
    report->rows++;
}

void og_bench_report_end(const struct og_bench_report *report)
{
    if (report->options->json)
        puts("]}");
}
