#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/wait.h"
#include "tools/commands.h"
#include "tools/status/views.h"

static const char usage[] =
    "Usage: ossl-gpu status [OPTION]...\n"
    "Shows the service's state, rates, batch sizes, latency and fallbacks. Exits with 1 if no\n"
    "service answers.\n"
    "\n"
    "  --watch             repeat until interrupted\n"
    "  --interval SECONDS  over which rates are measured, 0.01 to 3600 (1)\n"
    "  --json              the counters, on one line\n"
    "  --prometheus        the counters, in Prometheus's text format\n"
    "  --socket S          a path or @abstract-name; default: $OSSL_GPU_SOCKET, else the\n"
    "                      system's service, else this user's\n"
    "  --service-user U    who runs the service, if neither root nor ossl-gpu\n";

static const struct option known_options[] = {
    {"watch", no_argument, NULL, 'w'},        {"interval", required_argument, NULL, 'i'},
    {"json", no_argument, NULL, 'j'},         {"prometheus", no_argument, NULL, 'p'},
    {"socket", required_argument, NULL, 's'}, {"service-user", required_argument, NULL, 'u'},
    {"help", no_argument, NULL, 'h'},         {NULL, 0, NULL, 0},
};

struct request {
    struct og_settings settings;
    bool watch, json, prometheus;
    double interval;
};

static int complain(const char *message, int status)
{
    fprintf(stderr, "ossl-gpu: %s\n", message);
    return status;
}

static void wait_one_interval(const struct request *request)
{
    const struct timespec interval = og_timespec((uint64_t)(request->interval * OG_NS_PER_S));

    nanosleep(&interval, NULL);
}

static int show(const struct request *request, const struct og_snapshot *now,
                const struct og_snapshot *before)
{
    if (request->prometheus)
        og_status_print_prometheus(now);
    else if (now->json != NULL && request->json)
        puts(now->json);
    else if (now->json != NULL)
        og_status_print_table(now, before);
    fflush(stdout);
    return now->json != NULL ? EXIT_SUCCESS : complain(now->error, EXIT_FAILURE);
}

/* A watch outlasts the service's restarts, and ends only when nobody reads it any more. */
static int run(const struct request *request)
{
    struct og_snapshot snapshots[2] = {0};
    bool is_table = !request->json && !request->prometheus;
    int status = EXIT_FAILURE;

    if (is_table && og_snapshot_take(&snapshots[1], &request->settings))
        wait_one_interval(request);
    for (int now = 0;; now = !now) {
        og_snapshot_take(&snapshots[now], &request->settings);
        if (request->watch && is_table)
            fputs(isatty(STDOUT_FILENO) ? "\033[H\033[J" : "\n", stdout);
        status = show(request, &snapshots[now], &snapshots[!now]);
        if (!request->watch || ferror(stdout))
            break;
        wait_one_interval(request);
    }
    og_snapshot_free(&snapshots[0]);
    og_snapshot_free(&snapshots[1]);
    return status;
}

/* Returns NULL, or what is wrong. */
static const char *set_option(struct request *request, int letter,
                              char error[OG_SETTING_ERROR_BYTES])
{
    char *end = NULL;

    switch (letter) {
    case 'w':
        request->watch = true;
        return NULL;
    case 'j':
        request->json = true;
        return NULL;
    case 'p':
        request->prometheus = true;
        return NULL;
    case 'i':
        request->interval = strtod(optarg, &end);
        return *end == '\0' && request->interval >= 0.01 && request->interval <= 3600
                   ? NULL
                   : "--interval takes a number of seconds from 0.01 to 3600";
    case 's':
        return og_settings_set(&request->settings, "socket", optarg, error) ? NULL : error;
    case 'u':
        return og_settings_set(&request->settings, "service_user", optarg, error) ? NULL : error;
    default:
        return "see --help for the options";
    }
}

int og_status_command(int count, char **arguments)
{
    struct request request = {.interval = 1};
    char error[OG_SETTING_ERROR_BYTES];
    int letter;

    og_settings_init(&request.settings);
    if (!og_settings_read_environment(&request.settings, error))
        return complain(error, EXIT_FAILURE);
    while ((letter = getopt_long(count, arguments, "", known_options, NULL)) != -1) {
        if (letter == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        const char *problem = set_option(&request, letter, error);
        if (problem != NULL)
            return complain(problem, OG_EXIT_USAGE);
    }
    if (optind < count) {
        fprintf(stderr, "ossl-gpu: unexpected argument \"%s\"\n%s", arguments[optind], usage);
        return OG_EXIT_USAGE;
    }
    if (request.prometheus && (request.json || request.watch))
        return complain("--prometheus goes with neither --json nor --watch", OG_EXIT_USAGE);
    return run(&request);
}
