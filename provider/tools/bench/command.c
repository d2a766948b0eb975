/* ossl-gpu bench: rate and latency through gpu.so, borne out by the service's counters. */
#include <stdio.h>
#include <stdlib.h>

#include "base/cores.h"
#include "client/transport/status_query.h"
#include "tools/bench/aes.h"
#include "tools/bench/offload.h"
#include "tools/bench/report.h"
#include "tools/commands.h"

enum {
    ACTIVITY_BYTES = 80,
};

/* Below this, a row that is labelled "always" would be crediting the device with the CPU's work. */
#define LEAST_DEVICE_SHARE 0.99

struct bench {
    struct og_bench_options options;
    struct og_settings settings;
    struct og_bench_report report;
    bool failed;
};

static uint64_t service_operations(const struct bench *bench)
{
    return og_bench_service_count(&bench->settings, bench->options.operation);
}

static void check_device_work(const struct og_bench_load *load, uint64_t before, uint64_t after,
                              struct og_bench_figures *figures)
{
    if (load->offload == OG_BENCH_ALWAYS && figures->device_share < LEAST_DEVICE_SHARE)
        snprintf(figures->error, sizeof(figures->error), "the CPU did %.1f%% of the work (%s)",
                 100 * (1 - figures->device_share), figures->cpu_reason);
    else if (after < before + figures->device_operations)
        snprintf(figures->error, sizeof(figures->error),
                 "the service's counters do not bear out the provider's");
}

static void measure_row(struct bench *bench, const char *setup, const struct og_bench_load *load)
{
    bool uses_device = load->offload != OG_BENCH_NONE;
    uint64_t before = uses_device ? service_operations(bench) : 0;
    struct og_bench_figures figures;
    char activity[ACTIVITY_BYTES];

    snprintf(activity, sizeof(activity), "RSA-%u, %s, %u at once", load->keys->bits, setup,
             load->concurrency);
    og_bench_report_progress(&bench->report, activity);
    og_bench_run(load, &figures);
    if (uses_device && figures.error[0] == '\0')
        check_device_work(load, before, service_operations(bench), &figures);
    bench->failed |= figures.error[0] != '\0';
    og_bench_report_row(&bench->report, setup, load, &figures);
}

static void measure_baselines(struct bench *bench, const struct og_bench_keys *keys)
{
    struct og_bench_load load = {
        keys, OG_BENCH_NONE, 1, 1, true, 0, bench->options.seconds, bench->options.warm_up / 4,
        NULL};

    measure_row(bench, "none, one core", &load);
    load.concurrency = load.processes = og_core_count();
    measure_row(bench, "none, all cores", &load);
}

static void measure_size(struct bench *bench, const struct og_bench_keys *keys)
{
    const struct og_bench_options *options = &bench->options;
    struct og_bench_load load = {.keys = keys,
                                 .rate = options->rate,
                                 .seconds = options->seconds,
                                 .warm_up = options->warm_up,
                                 .relays = options->relays};

    if (options->baseline)
        measure_baselines(bench, keys);
    for (size_t i = 0; i < options->concurrency.count; i++) {
        load.concurrency = options->concurrency.items[i];
        load.processes =
            load.concurrency < options->processes ? load.concurrency : options->processes;
        load.blocking = options->blocking || load.concurrency == load.processes;
        for (size_t j = 0; j < options->offload.count; j++) {
            load.offload = options->offload.items[j];
            measure_row(bench, og_bench_offload_names[load.offload], &load);
        }
    }
}

/* One operation under `always` finds or starts the service as any program would. */
static bool find_device(const struct bench *bench, const struct og_bench_keys *keys,
                        struct og_status_answer *answer)
{
    const struct og_bench_keys first = {keys->operation, keys->bits, 1, keys->keys};
    const struct og_bench_load load = {&first, OG_BENCH_ALWAYS, 1, 1, true, 0, 0, 0, NULL};
    struct og_bench_figures figures;

    og_bench_report_progress(&bench->report, "waiting for the device");
    og_bench_run(&load, &figures);
    bool answered = og_status_query(&bench->settings, OG_BENCH_STATUS_TIMEOUT_MS, answer, NULL);
    if (answered && figures.error[0] == '\0' && figures.device_operations > 0)
        return true;

    og_bench_report_clear_progress();
    if (figures.error[0] != '\0')
        fprintf(stderr, "ossl-gpu: %s\n", figures.error);
    else if (!answered)
        fprintf(stderr, "ossl-gpu: no device serves: %s\n", answer->error);
    else
        fprintf(stderr, "ossl-gpu: no device serves this key (%s)%s%s\n",
                figures.cpu_reason[0] != '\0' ? figures.cpu_reason : "gpu.so is bypassed",
                answer->status.note[0] != '\0' ? ": " : "", answer->status.note);
    return false;
}

static bool begin(const struct bench *bench, const struct og_bench_keys *keys)
{
    struct og_status_answer answer = {0};
    bool needs_device = false;

    for (size_t i = 0; i < bench->options.offload.count; i++)
        needs_device |= bench->options.offload.items[i] != OG_BENCH_NONE;
    if (needs_device && !find_device(bench, keys, &answer))
        return false;
    og_bench_report_begin(&bench->report, answer.status.device, answer.status.backend);
    return true;
}

static bool obtain_keys(const struct bench *bench, unsigned bits, struct og_bench_keys *keys)
{
    const struct og_bench_options *options = &bench->options;
    const char *failure;

    if (options->key_file != NULL) {
        failure = og_bench_keys_read(keys, options->operation, options->key_file);
    } else {
        og_bench_report_progress(&bench->report, "generating keys");
        failure = og_bench_keys_generate(keys, options->operation, bits, options->keys);
    }
    og_bench_report_clear_progress();
    if (failure != NULL)
        fprintf(stderr, "ossl-gpu: %s: %s\n", options->key_file ? options->key_file : "keys",
                failure);
    return failure == NULL;
}

static bool measure_all(struct bench *bench)
{
    const struct og_bench_options *options = &bench->options;
    size_t sizes = options->key_file != NULL ? 1 : options->bits.count;
    size_t rows = options->concurrency.count * options->offload.count + (options->baseline ? 2 : 0);
    bool going = true;

    bench->report = (struct og_bench_report){options, 0, sizes * rows};
    for (size_t i = 0; going && i < sizes; i++) {
        struct og_bench_keys keys;
        going = obtain_keys(bench, options->bits.items[i], &keys) && (i > 0 || begin(bench, &keys));
        if (going)
            measure_size(bench, &keys);
        og_bench_keys_free(&keys);
    }
    if (bench->report.rows > 0)
        og_bench_report_end(&bench->report);
    return going && !bench->failed;
}

int og_bench_command(int count, char **arguments)
{
    struct bench bench = {0};
    char error[OG_SETTING_ERROR_BYTES];

    if (!og_bench_options_read(&bench.options, count, arguments)) {
        fputs("See ossl-gpu bench --help.\n", stderr);
        return OG_EXIT_USAGE;
    }
    if (bench.options.help) {
        fputs(og_bench_usage, stdout);
        return EXIT_SUCCESS;
    }
    og_settings_init(&bench.settings);
    if (!og_settings_read_environment(&bench.settings, error)) {
        fprintf(stderr, "ossl-gpu: %s\n", error);
        return EXIT_FAILURE;
    }
    /* The expected results must come from OpenSSL alone, even where openssl.cnf enables gpu. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
    bool only_aes = bench.options.operation == OG_BENCH_AES;
    bool succeeded = only_aes || measure_all(&bench);
    if (count == 1 && succeeded)
        putchar('\n');
    if (only_aes || (count == 1 && succeeded))
        succeeded = og_bench_aes(&bench.options, &bench.settings);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
