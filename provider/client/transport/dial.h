/* Finding a service that this process trusts. */
#ifndef OG_CLIENT_TRANSPORT_DIAL_H
#define OG_CLIENT_TRANSPORT_DIAL_H

#include "client/settings.h"
#include "client/transport/trust.h"
#include "protocol/socket.h"

struct og_dial_attempt {
    char name[OG_SOCKET_PATH_BYTES];
    int error; /* an errno value, or 0 if something answered */
    bool untrusted, is_trusted_as_own_user;
    struct ucred peer;
};

/* The last attempt is the one that succeeded, or the socket where a service could be started. */
struct og_dial_report {
    struct og_dial_attempt attempts[2];
    unsigned count;
};

/* A non-blocking connection on which nothing has been sent, or -1. */
int og_dial(const struct og_settings *settings, struct og_trust *trust,
            struct og_dial_report *report);

/* Reads the answer to HELLO or STATUS, as og_socket_receive does. */
ssize_t og_dial_receive(int connection, void *answer, size_t capacity);

#endif
