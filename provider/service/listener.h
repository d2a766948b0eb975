/* The listening socket, which one service holds at a time. */
#ifndef OG_SERVICE_LISTENER_H
#define OG_SERVICE_LISTENER_H

#include "protocol/socket.h"

struct og_listener {
    int socket;
    int lock; /* -1 for an abstract name, which the kernel gives to one process anyway */
    const char *name;
    char lock_path[OG_SOCKET_PATH_BYTES + sizeof(".lock")];
};

/*
 * False with errno: EADDRINUSE if a live service holds the name, ENOTSOCK if another kind of file
 * does. `for_others` lets every user reach a socket file; og_access then decides.
 */
bool og_listener_open(struct og_listener *listener, const char *name, bool for_others);
void og_listener_close(struct og_listener *listener);

#endif
