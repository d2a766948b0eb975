#include "service/network/channel.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <openssl/err.h>

#include "base/wait.h"
#include "kernels/common/secret_memory.h"

enum {
    /* RFC 8446 allows AES-GCM 2^24.5 records under one key, and libssl does not count them. */
    RECORDS_PER_KEY = 1 << 22,
    /* Both are far above what an honest peer sends: 3 records, and a new key every few seconds. */
    MOST_RECORDS_PER_FRAME = 16,
    MOST_MESSAGES_PER_S = 8,
};

bool og_channel_open(struct og_channel *channel, struct og_tls *tls, int socket, const char *host)
{
    *channel = (struct og_channel){.tls = tls, .socket = socket, .records_left = RECORDS_PER_KEY};
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    channel->ssl = og_tls_begin(tls, socket, host, &channel->generation);
    channel->vouched_by = channel->generation;
    if (channel->ssl == NULL)
        close(socket);
    return channel->ssl != NULL;
}

void og_channel_close(struct og_channel *channel)
{
    SSL_free(channel->ssl);
    shutdown(channel->socket, SHUT_RDWR);
    close(channel->socket);
    if (channel->in.bytes != NULL)
        og_secret_free(channel->in.bytes, 2 * (size_t)OG_CHANNEL_BUFFER_BYTES);
}

/* After a call that did not succeed: the poll event that it waits for, or 0 if it has failed. */
static short awaited_event(struct og_channel *channel, int result)
{
    int reason = SSL_get_error(channel->ssl, result);

    if (reason == SSL_ERROR_WANT_READ || reason == SSL_ERROR_WANT_WRITE)
        return reason == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    channel->error = ERR_peek_error();
    og_channel_fail(channel, og_tls_take_error(channel->ssl));
    return 0;
}

static bool is_one_message_too_many(struct og_channel *channel)
{
    const uint64_t now_ns = og_now_ns();

    if (now_ns >= channel->messages_ns + OG_NS_PER_S) {
        channel->messages_ns = now_ns;
        channel->messages_read = 0;
    }
    return ++channel->messages_read > MOST_MESSAGES_PER_S;
}

/*
 * Key updates, tickets and tiny records cost time and bring no frame, so a stream of them would
 * keep the thread in one call, and from its other connections.
 */
static void count_input(int is_output, int version, int type, const void *bytes, size_t length,
                        SSL *ssl, void *argument)
{
    struct og_channel *channel = argument;

    (void)version, (void)bytes, (void)length;
    if (is_output)
        return;
    if ((type == SSL3_RT_HEADER && ++channel->records_read > MOST_RECORDS_PER_FRAME) ||
        (type == SSL3_RT_HANDSHAKE && is_one_message_too_many(channel))) {
        og_channel_fail(channel, "it sent too many TLS records that brought no frame");
        /* The call under way then returns at the next record. */
        SSL_set_shutdown(ssl, SSL_RECEIVED_SHUTDOWN);
    }
}

/* For a read or a write, either of which may call count_input. Owners move channels in between. */
static SSL *ssl_of(struct og_channel *channel)
{
    SSL_set_msg_callback_arg(channel->ssl, channel);
    return channel->ssl;
}

static bool may_go_on(struct og_channel *channel)
{
    if (channel->failure == NULL && channel->vouched_by != og_tls_generation(channel->tls) &&
        !og_tls_still_trusts(channel->tls, channel->ssl, &channel->vouched_by))
        og_channel_fail(channel, "its certificate is no longer trusted");
    return channel->failure == NULL;
}

short og_channel_shake_hands(struct og_channel *channel)
{
    int result = SSL_do_handshake(channel->ssl);

    if (result != 1)
        return awaited_event(channel, result);
    /* Only now, so that a stranger costs no locked memory. */
    channel->in.bytes = og_secret_alloc(2 * (size_t)OG_CHANNEL_BUFFER_BYTES);
    if (channel->in.bytes == NULL)
        og_channel_fail(channel, "out of memory");
    else
        channel->out.bytes = channel->in.bytes + OG_CHANNEL_BUFFER_BYTES;
    channel->peer_expiry = og_tls_peer_expiry(channel->ssl);
    channel->readable = true;
    SSL_set_msg_callback(channel->ssl, count_input);
    return 0;
}

static void discard(struct og_channel_buffer *buffer, size_t bytes)
{
    explicit_bzero(buffer->bytes + buffer->begin, bytes);
    buffer->begin += bytes;
    if (buffer->begin == buffer->end)
        buffer->begin = buffer->end = 0;
}

static void move_to_front(struct og_channel_buffer *buffer)
{
    size_t held = buffer->end - buffer->begin;

    memmove(buffer->bytes, buffer->bytes + buffer->begin, held);
    explicit_bzero(buffer->bytes + held, buffer->begin);
    buffer->begin = 0;
    buffer->end = held;
}

/* The buffer holds less than a frame, so there is room for the rest of it. */
static void read_record(struct og_channel *channel)
{
    struct og_channel_buffer *in = &channel->in;

    if (in->begin > OG_CHANNEL_BUFFER_BYTES / 2)
        move_to_front(in);
    int result = SSL_read(ssl_of(channel), in->bytes + in->end, OG_CHANNEL_BUFFER_BYTES - in->end);
    if (result > 0)
        in->end += result;
    else
        awaited_event(channel, result);
    /* Whatever is still in the socket will be reported again, which saves a read that finds none.
     */
    channel->readable = result > 0 && SSL_has_pending(channel->ssl);
}

bool og_channel_peek(struct og_channel *channel, struct og_frame *frame)
{
    const struct og_channel_buffer *in = &channel->in;

    while (may_go_on(channel)) {
        switch (og_frame_parse(in->bytes + in->begin, in->end - in->begin, frame)) {
        case OG_FRAME_WHOLE:
            return true;
        case OG_FRAME_PARTIAL:
            if (!channel->readable)
                return false;
            read_record(channel);
            break;
        case OG_FRAME_OTHER_VERSION:
            channel->other_version = true;
            og_channel_fail(channel, "it speaks another version of the protocol");
            break;
        default:
            og_channel_fail(channel, "it sent a malformed or oversized frame");
        }
    }
    return false;
}

void og_channel_consume(struct og_channel *channel, const struct og_frame *frame)
{
    discard(&channel->in, sizeof(struct og_frame_header) + frame->length);
    channel->records_read = 0;
}

uint8_t *og_channel_reserve(struct og_channel *channel, size_t most)
{
    struct og_channel_buffer *out = &channel->out;
    size_t needed = sizeof(struct og_frame_header) + most;

    if (needed > OG_CHANNEL_BUFFER_BYTES - (out->end - out->begin))
        return NULL;
    if (needed > OG_CHANNEL_BUFFER_BYTES - out->end)
        move_to_front(out);
    return out->bytes + out->end + sizeof(struct og_frame_header);
}

void og_channel_commit(struct og_channel *channel, enum og_frame_type type, const uint8_t *end)
{
    uint8_t *start = channel->out.bytes + channel->out.end;
    const struct og_frame_header header = {end - start - sizeof(header), OG_FRAME_VERSION, type};

    og_wire_put(start, &header, sizeof(header));
    channel->out.end = end - channel->out.bytes;
}

bool og_channel_put(struct og_channel *channel, enum og_frame_type type, const void *payload,
                    size_t length)
{
    uint8_t *at = og_channel_reserve(channel, length);

    if (at != NULL)
        og_channel_commit(channel, type, og_wire_put(at, payload, length));
    return at != NULL;
}

void og_channel_flush(struct og_channel *channel)
{
    struct og_channel_buffer *out = &channel->out;

    while (out->end > 0 && may_go_on(channel)) {
        int result = SSL_write(ssl_of(channel), out->bytes + out->begin, out->end - out->begin);
        if (result <= 0) {
            awaited_event(channel, result);
            return;
        }
        discard(out, result);
        if (--channel->records_left > 0)
            continue;
        channel->records_left = RECORDS_PER_KEY;
        if (!SSL_key_update(channel->ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
            og_channel_fail(channel, og_tls_take_error(channel->ssl));
    }
}

void og_channel_watch(struct og_channel *channel, int epoll, void *source, bool reads)
{
    /* EPOLLERR is always reported. Here it also tells a watched channel from a new one. */
    struct epoll_event interest = {
        .events = EPOLLERR | (reads ? EPOLLIN : 0) | (channel->out.end > 0 ? EPOLLOUT : 0),
        .data.ptr = source,
    };

    if (interest.events != channel->interest &&
        epoll_ctl(epoll, channel->interest == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, channel->socket,
                  &interest) != 0)
        og_channel_fail(channel, "its socket cannot be watched");
    channel->interest = interest.events;
}

void og_channel_unwatch(struct og_channel *channel, int epoll)
{
    epoll_ctl(epoll, EPOLL_CTL_DEL, channel->socket, NULL);
}
