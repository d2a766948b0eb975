/* Who may connect: root, the service's own user, and members of the given groups. */
#ifndef OG_SERVICE_PEERS_ACCESS_H
#define OG_SERVICE_PEERS_ACCESS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/types.h>

#include "base/must_use.h"

struct og_access {
    uid_t own_user;
    pid_t own_pid; /* as in og_service_options */
    /* What the kernel reports for an id that this user namespace does not map; else all ones. */
    uid_t unmapped_user;
    gid_t unmapped_group;
    const gid_t *groups;
    size_t group_count;
};

void og_access_init(struct og_access *access, const gid_t *groups, size_t group_count,
                    pid_t own_pid);

/* On success `*peer` says who it is. Its pid is 0 if it lies outside our namespace. */
OG_MUST_USE bool og_access_allows(const struct og_access *access, int connection,
                                  struct ucred *peer);

#endif
