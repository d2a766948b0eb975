#include "client/transport/status_query.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/bounds.h"
#include "base/wait.h"
#include "client/host/shared_pages.h"
#include "client/transport/dial.h"

#define ROWS_BYTES (OG_STATUS_MOST_CLIENTS * sizeof(struct og_status_client))

static void explain_dial(const struct og_dial_report *report, struct og_status_answer *answer)
{
    size_t used = 0;

    for (unsigned i = 0; i < report->count; i++) {
        const struct og_dial_attempt *attempt = &report->attempts[i];
        enum og_query_outcome outcome = attempt->untrusted ? OG_QUERY_UNTRUSTED : OG_QUERY_FAILED;
        char text[96];
        const char *cause = text;

        if (attempt->untrusted && attempt->peer.pid == getpid()) {
            cause = "this kernel does not say who listens there";
        } else if (attempt->untrusted && og_may_be_unmapped(attempt->peer.uid)) {
            cause = "held by a user from outside this user namespace; see service_user";
        } else if (attempt->untrusted) {
            snprintf(text, sizeof(text), "held by user %u, who is neither root nor service_user",
                     (unsigned)attempt->peer.uid);
        } else if (attempt->error == ENOENT || attempt->error == ECONNREFUSED) {
            cause = "no service is running";
            outcome = OG_QUERY_NO_SERVICE;
        } else {
            cause = strerror_r(attempt->error, text, sizeof(text));
            outcome = attempt->error == EACCES ? OG_QUERY_NOT_ADMITTED : OG_QUERY_FAILED;
        }
        if (i == 0 || answer->outcome == OG_QUERY_NO_SERVICE)
            answer->outcome = outcome;
        used += snprintf(answer->error + used, sizeof(answer->error) - used, "%s%s: %s",
                         i > 0 ? "; " : "", attempt->name, cause);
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

/* This and the next return NULL, or what went wrong. `rows` is a memfd, or -1. */
static const char *ask(int connection, unsigned timeout_ms, int rows,
                       struct og_status_answer *answer)
{
    const struct og_message question = og_message_make(OG_MESSAGE_STATUS, 0, 0);
    const struct og_message *header = &answer->status.header;

    if (!og_socket_send(connection, &question, sizeof(question), rows) && errno != EPIPE)
        return "the request could not be sent";
    if (!await_answer(connection, timeout_ms))
        return "the service does not answer";

    ssize_t length = og_dial_receive(connection, &answer->status, sizeof(answer->status));
    if (length < (ssize_t)sizeof(*header))
        return "the service hung up";
    if (header->magic != OG_PROTOCOL_MAGIC)
        return "what answers is not ossl-gpud";
    if (header->type == OG_MESSAGE_WELCOME && header->id == OG_WELCOME_NOT_ALLOWED) {
        answer->outcome = OG_QUERY_NOT_ADMITTED;
        return "the service does not admit this user";
    }
    if (header->type == OG_MESSAGE_WELCOME && header->id == OG_WELCOME_FULL)
        return "the service has no room for another client";
    if (header->type != OG_MESSAGE_STATUS || header->version != OG_PROTOCOL_VERSION ||
        length != sizeof(answer->status) || answer->status.client_rows > OG_STATUS_MOST_CLIENTS)
        return "the service is of another version";
    return NULL;
}

static const char *ask_with_clients(int connection, unsigned timeout_ms,
                                    struct og_status_answer *answer,
                                    struct og_status_client *clients)
{
    int memory = -1;
    void *rows = og_share_pages(ROWS_BYTES, &memory);

    if (rows == NULL)
        return "there is no memory for the list of clients";
    const char *problem = ask(connection, timeout_ms, memory, answer);
    if (problem == NULL)
        memcpy(clients, rows, answer->status.client_rows * sizeof(*clients));
    munmap(rows, ROWS_BYTES);
    close(memory);
    return problem;
}

bool og_status_query(const struct og_settings *settings, unsigned timeout_ms,
                     struct og_status_answer *answer, struct og_status_client *clients)
{
    struct og_trust trust = {0};
    struct og_dial_report report;
    int connection = og_dial(settings, &trust, &report);

    *answer = (struct og_status_answer){.outcome = OG_QUERY_FAILED};
    if (connection < 0) {
        explain_dial(&report, answer);
        return false;
    }
    const char *problem = clients != NULL
                              ? ask_with_clients(connection, timeout_ms, answer, clients)
                              : ask(connection, timeout_ms, -1, answer);
    close(connection);
    if (problem == NULL) {
        answer->outcome = OG_QUERY_ANSWERED;
        return true;
    }
    answer->status = (struct og_status){0};
    snprintf(answer->error, sizeof(answer->error), "%s: %s", report.attempts[report.count - 1].name,
             problem);
    return false;
}
