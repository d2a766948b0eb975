/* ossl-gpu status. */
#include <getopt.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/wait.h"
#include "tools/commands.h"
#include "tools/status/ask.h"
#include "tools/status/clients.h"
#include "tools/status/text.h"
#include "tools/status/views.h"

static const char usage[] =
    "Usage: ossl-gpu status [OPTION]...\n"
    "Shows the service's state, rates, batch sizes, latency and fallbacks. Exits with 1 if no\n"
    "service answers.\n"
    "\n"
    "  --clients           a row for each connected process; others' only for root\n"
    "  --ready             only the state; exits with 0 only while a device serves\n"
    "  --watch             repeat until interrupted\n"
    "  --interval SECONDS  over which rates are measured, 0.01 to 3600 (1)\n"
    "  --json              the counters, on one line\n"
    "  --prometheus        the counters, in Prometheus's text format\n" OG_SERVICE_OPTIONS_USAGE;

static const struct option known_options[] = {
    {"clients", no_argument, NULL, 'c'},      {"ready", no_argument, NULL, 'r'},
    {"watch", no_argument, NULL, 'w'},        {"interval", required_argument, NULL, 'i'},
    {"json", no_argument, NULL, 'j'},         {"prometheus", no_argument, NULL, 'p'},
    {"socket", required_argument, NULL, 's'}, {"service-user", required_argument, NULL, 'u'},
    {"help", no_argument, NULL, 'h'},         {NULL, 0, NULL, 0},
};

struct status_request {
    struct og_settings settings;
    bool clients, ready, watch, json, prometheus;
    double interval;
};

static void wait_one_interval(const struct status_request *request)
{
    const struct timespec interval = og_timespec((uint64_t)(request->interval * OG_NS_PER_S));

    nanosleep(&interval, NULL);
}

static void show(const struct status_request *request, const struct og_status *now,
                 const struct og_status *before, const struct og_status_client *rows)
{
    const struct og_status_list clients = og_describe_clients(now, rows);

    if (request->prometheus)
        og_status_print_prometheus(stdout, now);
    else if (request->json)
        og_status_print_json(stdout, now, request->clients ? &clients : NULL);
    else if (request->clients)
        og_status_print_list(stdout, &clients);
    else if (request->ready)
        og_status_print_state(stdout, now);
    else
        og_status_print_table(stdout, now, before);
}

/* A watch outlasts the service's restarts, and ends only when nobody reads it any more. */
static int run(const struct status_request *request)
{
    static struct og_status_client rows[OG_STATUS_MOST_CLIENTS];
    const bool is_for_people = !request->json && !request->prometheus;
    struct og_status_answer answer = {0};

    if (is_for_people && !request->clients && !request->ready &&
        og_ask_service(&request->settings, &answer, NULL))
        wait_one_interval(request);
    for (;; wait_one_interval(request)) {
        const struct og_status before = answer.status;
        bool answered = og_ask_service(&request->settings, &answer, request->clients ? rows : NULL);
        if (request->watch && is_for_people)
            fputs(isatty(STDOUT_FILENO) ? "\033[H\033[J" : "\n", stdout);
        if (answered)
            show(request, &answer.status, &before, rows);
        else if (request->prometheus)
            og_status_print_prometheus(stdout, NULL);
        fflush(stdout);
        if (!answered)
            og_complain(answer.error, EXIT_FAILURE);
        if (!request->watch || ferror(stdout))
            return (request->ready ? og_is_ready(&answer.status) : answered) ? EXIT_SUCCESS
                                                                             : EXIT_FAILURE;
    }
}

/* Returns NULL, or what is wrong. */
static const char *set_option(struct status_request *request, int letter,
                              char error[OG_SETTING_ERROR_BYTES])
{
    char *end = NULL;

    switch (letter) {
    case 'c':
        request->clients = true;
        return NULL;
    case 'r':
        request->ready = true;
        return NULL;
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
    default:
        return og_set_service_option(&request->settings, letter, optarg, error);
    }
}

int og_status_command(int count, char **arguments)
{
    struct status_request request = {.interval = 1};
    char error[OG_SETTING_ERROR_BYTES];
    int letter;

    og_settings_init(&request.settings);
    if (!og_settings_read_environment(&request.settings, error))
        return og_complain(error, EXIT_FAILURE);
    while ((letter = getopt_long(count, arguments, "", known_options, NULL)) != -1) {
        if (letter == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        const char *problem = set_option(&request, letter, error);
        if (problem != NULL)
            return og_complain(problem, OG_EXIT_USAGE);
    }
    if (optind < count) {
        fprintf(stderr, "ossl-gpu: unexpected argument \"%s\"\n%s", arguments[optind], usage);
        return OG_EXIT_USAGE;
    }
    if (request.prometheus && (request.json || request.watch || request.clients))
        return og_complain("--prometheus goes with none of --json, --watch and --clients",
                           OG_EXIT_USAGE);
    return run(&request);
}
