/* ossl-gpu: the operator's tool. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/commands.h"

static const struct command {
    const char *name;
    const char *summary;
    int (*run)(int count, char **arguments);
} commands[] = {
    {"run", "run a program with the provider on", og_run_command},
    {"enable", "turn the provider on for a systemd service", og_enable_command},
    {"disable", "turn it off again", og_disable_command},
    {"check", "find out whether offload is on, and what to change if not", og_check_command},
    {"status", "show the service's state and counters", og_status_command},
    {"metrics", "serve them to Prometheus, with a readiness probe", og_metrics_command},
    {"bench", "measure rate and latency beside OpenSSL alone", og_bench_command},
};

enum {
    COMMANDS = sizeof(commands) / sizeof(commands[0]),
};

static void print_usage(FILE *stream)
{
    fputs("Usage: ossl-gpu COMMAND [OPTION]...\n\n", stream);
    for (size_t i = 0; i < COMMANDS; i++)
        fprintf(stream, "  %-8s %s\n", commands[i].name, commands[i].summary);
    fputs("\nEach command takes --help. OSSL_GPU_SOCKET names the service's socket.\n", stream);
}

static int dispatch(int count, char **arguments)
{
    for (size_t i = 0; i < COMMANDS; i++)
        if (strcmp(arguments[0], commands[i].name) == 0)
            return commands[i].run(count, arguments);
    if (strcmp(arguments[0], "--help") == 0) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    if (strcmp(arguments[0], "--version") == 0) {
        puts("ossl-gpu " OG_VERSION);
        return EXIT_SUCCESS;
    }
    fprintf(stderr, "ossl-gpu: unknown command \"%s\"\n", arguments[0]);
    print_usage(stderr);
    return OG_EXIT_USAGE;
}

int main(int count, char **arguments)
{
    if (count < 2) {
        print_usage(stderr);
        return OG_EXIT_USAGE;
    }
    int status = dispatch(count - 1, arguments + 1);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    fprintf(stderr, "ossl-gpu: cannot write the output: %s\n", strerror(errno));
    return EXIT_FAILURE;
}
