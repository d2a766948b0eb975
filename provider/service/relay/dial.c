#include "service/relay/dial.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include <openssl/err.h>

#include "base/bounds.h"
#include "base/wait.h"

/* From the first packet to the upstream's first frame. */
#define DIAL_NS (3 * OG_NS_PER_S)

enum {
    AWAIT_S = 4,
};

static void *look_up(void *argument)
{
    struct og_lookup *lookup = argument;

    lookup->resolve(&lookup->endpoint, &lookup->found);
    lookup->attempt.finished = true;
    return NULL;
}

static bool await_event(const struct og_dial *dial, int socket, short event, uint64_t deadline_ns)
{
    struct pollfd events[] = {{.fd = socket, .events = event},
                              {.fd = dial->stop, .events = POLLIN}};
    uint64_t left_ns = og_excess(deadline_ns, og_now_ns());
    const struct timespec left = og_timespec(left_ns);

    return left_ns > 0 && ppoll(events, 2, &left, NULL) > 0 && events[1].revents == 0;
}

/* -1, with errno, on failure. */
static int connect_by(const struct og_dial *dial, uint64_t deadline_ns)
{
    int connection =
        socket(dial->address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    int error = ETIMEDOUT;

    if (connection < 0)
        return -1;
    if (connect(connection, &dial->address.any, sizeof(dial->address)) != 0 && errno != EINPROGRESS)
        error = errno;
    else if (await_event(dial, connection, POLLOUT, deadline_ns))
        getsockopt(connection, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
    if (error == 0)
        return connection;
    close(connection);
    errno = error;
    return -1;
}

/* In TLS 1.3 only the first read tells whether the upstream accepted this end's certificate. */
static bool await_greeting(struct og_dial *dial, struct og_frame *frame, uint64_t deadline_ns)
{
    struct og_channel *channel = &dial->channel;

    for (short event; (event = og_channel_shake_hands(channel)) != 0;)
        if (!await_event(dial, channel->socket, event, deadline_ns))
            return false;
    for (; !og_channel_peek(channel, frame); channel->readable = true)
        if (channel->failure != NULL || !await_event(dial, channel->socket, POLLIN, deadline_ns))
            return false;
    return true;
}

static enum og_upstream_state classify_failure(const struct og_channel *channel)
{
    switch (SSL_get_verify_result(channel->ssl)) {
    case X509_V_OK:
        break;
    case X509_V_ERR_CERT_HAS_EXPIRED:
        return OG_UPSTREAM_EXPIRED;
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH:
        return OG_UPSTREAM_WRONG_NAME;
    default:
        return OG_UPSTREAM_UNTRUSTED;
    }
    switch (ERR_GET_REASON(channel->error)) {
    case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
        return OG_UPSTREAM_RELAY_EXPIRED;
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
    case SSL_R_TLSV1_ALERT_DECRYPT_ERROR:
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
    case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
        return OG_UPSTREAM_RELAY_UNTRUSTED;
    default:
        return channel->other_version ? OG_UPSTREAM_OTHER_VERSION : OG_UPSTREAM_UNREACHABLE;
    }
}

static enum og_upstream_state greet(struct og_dial *dial, uint64_t deadline_ns)
{
    struct og_wire_state state;
    struct og_frame frame;

    if (!await_greeting(dial, &frame, deadline_ns) || frame.type != OG_FRAME_STATE) {
        og_channel_fail(&dial->channel, "it did not finish the handshake");
        dial->why = dial->channel.failure;
        return classify_failure(&dial->channel);
    }
    og_wire_get(frame.payload, &state, sizeof(state));
    dial->why = "";
    return state.welcome == OG_WELCOME_ACCEPTED ? OG_UPSTREAM_READY : OG_UPSTREAM_FULL;
}

static void *run_dial(void *argument)
{
    struct og_dial *dial = argument;
    const uint64_t deadline_ns = og_now_ns() + DIAL_NS;
    int connection = connect_by(dial, deadline_ns);

    dial->outcome = OG_UPSTREAM_UNREACHABLE;
    dial->why = strerrordesc_np(connection < 0 ? errno : ENOMEM);
    if (connection >= 0 && og_channel_open(&dial->channel, dial->tls, connection, dial->host)) {
        dial->outcome = greet(dial, deadline_ns);
        if (dial->outcome != OG_UPSTREAM_READY)
            og_channel_close(&dial->channel);
    }
    dial->attempt.finished = true;
    return NULL;
}

bool og_lookup_start(struct og_lookup *lookup)
{
    lookup->attempt.finished = false;
    return pthread_create(&lookup->attempt.thread, NULL, look_up, lookup) == 0;
}

bool og_dial_start(struct og_dial *dial)
{
    dial->attempt.finished = false;
    return pthread_create(&dial->attempt.thread, NULL, run_dial, dial) == 0;
}

bool og_attempt_collect(struct og_attempt *attempt)
{
    return attempt->finished && pthread_tryjoin_np(attempt->thread, NULL) == 0;
}

bool og_attempt_await(struct og_attempt *attempt)
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += AWAIT_S;
    return pthread_timedjoin_np(attempt->thread, NULL, &deadline) == 0;
}
