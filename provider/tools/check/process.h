/* What /proc says about a running program. */
#ifndef OG_TOOLS_CHECK_PROCESS_H
#define OG_TOOLS_CHECK_PROCESS_H

#include "tools/check/program.h"

/* As og_read_file. */
const char *og_read_process_file(pid_t pid, const char *name, size_t *length);

/* Whether the running server has the provider, and its present settings. */
void og_check_running_server(const struct og_program *program);

/* Whether a seccomp filter keeps it on the CPU. Without a process, this check's own counts. */
void og_check_sandbox(const struct og_program *program);

/* The program's chroot, with the mounts that only the running server has. */
const char *og_chroot_as_mounted(const struct og_program *program);

#endif
