#include "client/transport/status_query.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/bounds.h"
#include "base/wait.h"
#include "client/transport/dial.h"

static void explain_dial(const struct og_dial_report *report, char error[OG_STATUS_ERROR_BYTES])
{
    size_t used = 0;

    for (unsigned i = 0; i < report->count; i++) {
        const struct og_dial_attempt *attempt = &report->attempts[i];
        char text[96];
        const char *cause = text;

        if (attempt->untrusted && attempt->peer.pid == getpid())
            cause = "this kernel does not say who listens there";
        else if (attempt->untrusted)
            snprintf(text, sizeof(text), "held by user %u, who is neither root nor service_user",
                     (unsigned)attempt->peer.uid);
        else if (attempt->error == ENOENT || attempt->error == ECONNREFUSED)
            cause = "no service is running";
        else
            cause = strerror_r(attempt->error, text, sizeof(text));
        used += snprintf(error + used, OG_STATUS_ERROR_BYTES - used, "%s%s: %s", i > 0 ? "; " : "",
                         attempt->name, cause);
    }
}

static bool await_answer(int connection, unsigned timeout_ms)
{
    uint64_t deadline_ns = og_now_ns() + timeout_ms * OG_NS_PER_MS;
    struct pollfd watch = {connection, POLLIN, 0};
    int ready;

    do {
        struct timespec left = og_timespec(og_excess(deadline_ns, og_now_ns()));
        ready = ppoll(&watch, 1, &left, NULL);
    } while (ready < 0 && errno == EINTR);
    return ready > 0;
}

/* Leaves the JSON text in `text` and returns NULL, or returns what went wrong. */
static const char *ask(int connection, unsigned timeout_ms, char text[OG_STATUS_BYTES])
{
    struct og_message message = og_message_make(OG_MESSAGE_STATUS, 0, 0);

    if (!og_socket_send(connection, &message, sizeof(message), -1) && errno != EPIPE)
        return "the request could not be sent";
    if (!await_answer(connection, timeout_ms))
        return "the service does not answer";

    ssize_t length = og_dial_receive(connection, text, OG_STATUS_BYTES);
    if (length < (ssize_t)sizeof(message))
        return "the service hung up";
    memcpy(&message, text, sizeof(message));
    if (message.magic != OG_PROTOCOL_MAGIC)
        return "what answers is not ossl-gpud";
    if (message.type == OG_MESSAGE_WELCOME && message.id == OG_WELCOME_NOT_ALLOWED)
        return "the service does not admit this user";
    if (message.type == OG_MESSAGE_WELCOME && message.id == OG_WELCOME_FULL)
        return "the service has no room for another client";
    if (message.type != OG_MESSAGE_STATUS || message.version != OG_PROTOCOL_VERSION)
        return "the service is of another version";

    size_t text_length = length - sizeof(message);
    memmove(text, text + sizeof(message), text_length);
    text[text_length] = '\0';
    return NULL;
}

char *og_status_query(const struct og_settings *settings, unsigned timeout_ms,
                      char error[OG_STATUS_ERROR_BYTES])
{
    struct og_trust trust = {0};
    struct og_dial_report report;
    int connection = og_dial(settings, &trust, &report);

    if (connection < 0) {
        explain_dial(&report, error);
        return NULL;
    }
    char *text = malloc(OG_STATUS_BYTES);
    const char *problem = text == NULL ? "out of memory" : ask(connection, timeout_ms, text);
    close(connection);
    if (problem == NULL)
        return text;
    snprintf(error, OG_STATUS_ERROR_BYTES, "%s: %s", report.attempts[report.count - 1].name,
             problem);
    free(text);
    return NULL;
}
