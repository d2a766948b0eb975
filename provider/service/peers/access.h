/* Who may connect: root, the service's own user, and those whom the options admit. */
#ifndef OG_SERVICE_PEERS_ACCESS_H
#define OG_SERVICE_PEERS_ACCESS_H

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/types.h>

#include "base/must_use.h"
#include "service/service.h"

struct og_access {
    uid_t own_user;
    /* What the kernel reports for an id that this user namespace does not map; else all ones. */
    uid_t unmapped_user;
    gid_t unmapped_group;
    const struct og_service_options *options;
};

void og_access_init(struct og_access *access, const struct og_service_options *options);

/* On success `*peer` says who it is. Its pid is 0 if it lies outside our namespace. */
OG_MUST_USE bool og_access_allows(const struct og_access *access, int connection,
                                  struct ucred *peer);

#endif
