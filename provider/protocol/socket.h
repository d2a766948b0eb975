/* The unix socket between clients and the service. Nothing here blocks, allocates or signals. */
#ifndef OG_PROTOCOL_SOCKET_H
#define OG_PROTOCOL_SOCKET_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>

#include "protocol/protocol.h"

/* Only root can create it. An abstract name is open to all who share the network namespace. */
#define OG_SYSTEM_DIRECTORY "/run/ossl-gpu"
#define OG_SYSTEM_SOCKET OG_SYSTEM_DIRECTORY "/socket"
/* In the environment of a service that a program starts: that program's process id. */
#define OG_STARTER_VARIABLE "OSSL_GPU_STARTED_BY"

enum {
    OG_SOCKET_PATH_BYTES = sizeof(((struct sockaddr_un *)0)->sun_path),
};

struct og_address {
    struct sockaddr_un un;
    socklen_t length;
};

/* `name` is a path or "@abstract-name". False, with errno, if it is empty or too long. */
bool og_address_parse(const char *name, struct og_address *address);

/*
 * The effective user's own socket, in the directory ossl-gpu-UID under $XDG_RUNTIME_DIR, or else
 * /run/user/UID, or else /tmp. `create` makes that directory. False, with errno, if it is missing,
 * or (EPERM) is a link, another user's, or open to others. `name` is filled either way.
 */
bool og_user_socket_name(bool create, char name[OG_SOCKET_PATH_BYTES]);

/* A non-blocking, close-on-exec connection, or -1 with errno; EAGAIN means a full backlog. */
int og_socket_connect(const char *name);

/* The peer's process and effective ids, as they were when it connected or began to listen. */
bool og_socket_peer(int connection, struct ucred *peer);

/* Sends one message whole, with `descriptor` unless that is -1. False, with errno, otherwise. */
bool og_socket_send(int connection, const void *message, size_t length, int descriptor);

/*
 * Returns the length of one message, 0 after a hang-up, or -1 with errno: EAGAIN if none waits, and
 * EMSGSIZE if it was longer than `capacity`. Pass NULL to accept no descriptor. Otherwise EMSGSIZE
 * also means several descriptors or no room for one, and a message that fails stays in the socket.
 * Whatever the result, `*descriptor` is -1, or close-on-exec and the caller's to close.
 */
ssize_t og_socket_receive(int connection, void *message, size_t capacity, int *descriptor);

static inline struct og_message og_message_make(enum og_message_type type, uint32_t id,
                                                uint32_t tag)
{
    return (struct og_message){OG_PROTOCOL_MAGIC, OG_PROTOCOL_VERSION, (uint16_t)type, id, tag};
}

#endif
