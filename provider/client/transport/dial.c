#include "client/transport/dial.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static int try_socket(const struct og_settings *settings, struct og_trust *trust,
                      struct og_dial_attempt *attempt)
{
    int connection = og_socket_connect(attempt->name);

    if (connection < 0) {
        attempt->error = errno;
        return -1;
    }
    /* We listen nowhere, so a kernel that names us as the peer names nobody truly. */
    bool is_known = og_socket_peer(connection, &attempt->peer) && attempt->peer.pid != getpid();
    enum og_standing standing =
        is_known ? og_standing_of(trust, settings, attempt->peer.uid) : OG_UNTRUSTED;
    attempt->untrusted = standing == OG_UNTRUSTED;
    attempt->is_trusted_as_own_user = standing == OG_TRUSTED_AS_OWN_USER;
    if (!attempt->untrusted)
        return connection;
    close(connection);
    return -1;
}

int og_dial(const struct og_settings *settings, struct og_trust *trust,
            struct og_dial_report *report)
{
    bool named = settings->socket[0] != '\0';
    struct og_dial_attempt *attempt = &report->attempts[0];

    *report = (struct og_dial_report){.count = 1};
    snprintf(attempt->name, sizeof(attempt->name), "%s",
             named ? settings->socket : OG_SYSTEM_SOCKET);
    int connection = try_socket(settings, trust, attempt);
    if (connection >= 0 || named || attempt->error == EAGAIN)
        return connection;

    attempt = &report->attempts[report->count++];
    if (og_user_socket_name(false, attempt->name))
        return try_socket(settings, trust, attempt);
    attempt->error = errno;
    return -1;
}

ssize_t og_dial_receive(int connection, void *answer, size_t capacity)
{
    ssize_t length = og_socket_receive(connection, answer, capacity, NULL);

    /* A service that refuses may hang up with our greeting unread. Its reason follows the error. */
    if (length < 0 && errno == ECONNRESET)
        return og_socket_receive(connection, answer, capacity, NULL);
    return length;
}
