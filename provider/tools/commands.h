/* ossl-gpu's subcommands. Each gets the arguments from its own name on, and returns the exit
 * status. */
#ifndef OG_TOOLS_COMMANDS_H
#define OG_TOOLS_COMMANDS_H

enum {
    OG_EXIT_USAGE = 2,
};

int og_run_command(int count, char **arguments);
int og_enable_command(int count, char **arguments);
int og_disable_command(int count, char **arguments);
int og_check_command(int count, char **arguments);
int og_status_command(int count, char **arguments);
int og_metrics_command(int count, char **arguments);
int og_bench_command(int count, char **arguments);

#endif
