/* Standing where another process stands. Entering what differs from ours takes root. */
#ifndef OG_TOOLS_CHECK_IMITATION_H
#define OG_TOOLS_CHECK_IMITATION_H

#include "base/must_use.h"
#include "tools/check/process.h"

/* Whether the two have the same ids, root and namespaces, so that a trial would go alike. */
bool og_processes_are_alike(const struct og_running_process *a, const struct og_running_process *b);

/*
 * For good, takes its ids, capabilities, root, namespaces and limit on files' size. Returns NULL,
 * or what could not be taken, with errno. Load no library afterwards: it would be the process's.
 */
OG_MUST_USE const char *og_imitate_process(const struct og_running_process *process);

/* The same for its ids and its view of files before any chroot, when it read its configuration. */
OG_MUST_USE const char *og_imitate_reader(const struct og_running_process *process);

struct og_identity {
    uid_t user;
    gid_t group;
    const char *groups; /* as in struct og_running_process */
    uint64_t capabilities;
};

/*
 * For good, and for the programs that it executes. It gives up the terminal and the environment
 * too, which are root's. NULL changes nothing. False with errno.
 */
OG_MUST_USE bool og_take_identity(const struct og_identity *identity);

/* Descriptors of where this process was. `mounts` is -1 if it has not moved. */
struct og_visit {
    int mounts, root, folder;
};

/* Between these two, paths mean what they meant to the process before any chroot, if possible. */
struct og_visit og_visit_mounts(pid_t pid);
void og_end_visit(const struct og_visit *visit);

#endif
