/* The listening sockets, each of which one service holds at a time. */
#ifndef OG_SERVICE_PEERS_LISTENER_H
#define OG_SERVICE_PEERS_LISTENER_H

#include "base/must_use.h"
#include "protocol/socket.h"

enum {
    OG_MOST_LISTENERS = 8,
};

struct og_listener {
    int socket;
    int lock; /* -1 for an abstract name, and for a socket that systemd made */
    char name[OG_SOCKET_PATH_BYTES];
};

/* All zeros is none. It holds no pointer, so it can be handed to a new process. */
struct og_listeners {
    struct og_listener each[OG_MOST_LISTENERS];
    size_t count;
    bool activated; /* some came from systemd */
};

/*
 * Takes up the sockets that LISTEN_FDS passes to this process. False with errno: EPROTOTYPE for one
 * that is not a listening unix socket of sequenced packets, E2BIG for too many.
 */
OG_MUST_USE bool og_listeners_inherit(struct og_listeners *listeners);

/*
 * Listens on `name`, unless that is among them already. False with errno: EADDRINUSE if a live
 * service holds the name, ENOTSOCK if another kind of file does, E2BIG for too many. `for_others`
 * lets every user reach a socket file; og_access then decides.
 */
OG_MUST_USE bool og_listeners_add(struct og_listeners *listeners, const char *name,
                                  bool for_others);

/* Sets whether their descriptors stay open across exec. Returns the highest of them. */
int og_listeners_pass_on_exec(const struct og_listeners *listeners, bool pass);

/* Removes the files that og_listeners_add made. */
void og_listeners_close(struct og_listeners *listeners);

#endif
