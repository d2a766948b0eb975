/* What /proc says about a running process. All of it may have been chosen by a stranger. */
#ifndef OG_TOOLS_CHECK_PROCESS_H
#define OG_TOOLS_CHECK_PROCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct og_running_process {
    pid_t pid, parent;
    const char *name;
    uid_t user; /* effective, as this process's namespace numbers it */
    gid_t group;
    const char *groups; /* the supplementary ones, as decimal numbers */
    uint64_t capabilities;
    bool has_seccomp_filter, has_terminal;
    time_t started;
    struct og_running_process *next; /* in a family */
};

/* As og_read_file. */
const char *og_read_process_file(pid_t pid, const char *name, size_t *length);

/* Where /proc/PID/NAME leads, or "/". */
const char *og_process_link(pid_t pid, const char *name);

/* Whether /proc/PID/NAME, such as "root" or "ns/net", is the same for both. */
bool og_processes_share(pid_t a, pid_t b, const char *name);

/* NULL, with errno, if there is none. */
struct og_running_process *og_inspect_process(pid_t pid);

/* The children that it has forked and that run the same program, and then itself. */
const struct og_running_process *og_process_family(struct og_running_process *process);

/* The process that executed the program: itself, or the master that it was forked from. */
const struct og_running_process *og_process_origin(const struct og_running_process *process);

/*
 * Its variables, as `environ` has ours, or NULL if they cannot be seen. `address` is that of its
 * own `environ`, or 0.
 */
char **og_process_environment(pid_t pid, uintptr_t address);

/* Whether these two words follow each other on its command line. */
bool og_process_has_option(pid_t pid, const char *option, const char *value);

/* Whether the provider in it would give keys to a service of its own user. */
bool og_process_trusts_own_user(const struct og_running_process *process);

/* The system's service that it is part of, or NULL. */
const char *og_process_unit(const struct og_running_process *process);

#endif
