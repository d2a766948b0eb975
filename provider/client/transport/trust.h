/* Who may be given this process's private keys. */
#ifndef OG_CLIENT_TRANSPORT_TRUST_H
#define OG_CLIENT_TRANSPORT_TRUST_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "client/settings.h"

/* All zeros until the service's user has been looked up. */
struct og_trust {
    _Atomic bool service_user_exists; /* set after the id, for a child forked between the two */
    uid_t service_uid;
};

/*
 * `service_user` is a number or a name in /etc/passwd. Name services are left out because they load
 * libraries, which neither a sandbox nor an async job's stack allows.
 */
void og_trust_look_up(struct og_trust *trust, const char *service_user);

enum og_standing {
    OG_UNTRUSTED,
    OG_TRUSTED,             /* root or the service's user */
    OG_TRUSTED_AS_OWN_USER, /* for as long as og_is_open_to_own_user holds */
};

enum og_standing og_standing_of(struct og_trust *trust, const struct og_settings *settings,
                                uid_t peer);

/* The kernel shows every user from outside our user namespace under one overflow id. */
bool og_may_be_unmapped(uid_t uid);

/*
 * Whether other processes of this user could read our keys anyway: we are dumpable, and have been
 * this user since exec.
 */
bool og_is_open_to_own_user(void);
/* The same, where this user's id also names it alone. Reads files. */
bool og_trusts_own_user(void);

/* The effective user's home directory, from /etc/passwd. */
bool og_home_directory(char *home, size_t capacity);

#endif
