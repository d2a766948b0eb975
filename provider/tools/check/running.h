/*
 * Judges a running process by its own environment, ids, root and namespaces. The check often runs
 * as root, so it reads the files that the process names only with that process's ids, and never
 * loads code that they name.
 */
#ifndef OG_TOOLS_CHECK_RUNNING_H
#define OG_TOOLS_CHECK_RUNNING_H

#include "tools/check/program.h"

/* `cnf_was_named`: the operator expects the process to read the program's openssl_cnf. */
void og_check_running(struct og_program *program, bool cnf_was_named);

#endif
