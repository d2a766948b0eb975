/*
 * Frames over one TLS connection. No call blocks, and one thread makes them at a time. Frames hold
 * keys and decrypted messages, so each byte is wiped once it has been sent or used. No frame
 * passes either way once the certificate files have ceased to vouch for the other end.
 */
#ifndef OG_SERVICE_NETWORK_CHANNEL_H
#define OG_SERVICE_NETWORK_CHANNEL_H

#include "service/network/frames.h"
#include "service/network/tls.h"

enum {
    OG_CHANNEL_BUFFER_BYTES = 2 * (sizeof(struct og_frame_header) + OG_FRAME_MOST_PAYLOAD),
};

struct og_channel_buffer {
    uint8_t *bytes;
    size_t begin, end;
};

struct og_channel {
    struct og_tls *tls;
    SSL *ssl;
    int socket;
    unsigned generation;    /* of the certificate files that its handshake used */
    unsigned vouched_by;    /* the latest generation that the other end was verified against */
    time_t peer_expiry;     /* of the other end's certificates */
    const char *failure;    /* static text; once set, only closing is left */
    unsigned long error;    /* the library's code for that failure, or 0 */
    bool other_version;     /* is that failure */
    bool readable;          /* the owner sets this when the socket is */
    uint32_t interest;      /* the epoll events asked for */
    uint32_t records_left;  /* until the sending key is replaced */
    uint32_t records_read;  /* since the last whole frame */
    uint32_t messages_read; /* of TLS's own, in the second that began at `messages_ns` */
    uint64_t messages_ns;
    struct og_channel_buffer in, out;
};

/* Takes the socket over, also when it fails. `host` is as for og_tls_begin. */
OG_MUST_USE bool og_channel_open(struct og_channel *channel, struct og_tls *tls, int socket,
                                 const char *host);
void og_channel_close(struct og_channel *channel);

/* Returns the poll event to wait for before the next call, or 0 when it is done or has failed. */
OG_MUST_USE short og_channel_shake_hands(struct og_channel *channel);

/* False if no whole frame has come. The same frame is returned until it is consumed. */
OG_MUST_USE bool og_channel_peek(struct og_channel *channel, struct og_frame *frame);
void og_channel_consume(struct og_channel *channel, const struct og_frame *frame);

/* Where to write a payload of up to `most` bytes, or NULL until more has been flushed. */
OG_MUST_USE uint8_t *og_channel_reserve(struct og_channel *channel, size_t most);
/* Makes a frame of what was written there, up to `end`. */
void og_channel_commit(struct og_channel *channel, enum og_frame_type type, const uint8_t *end);
/* Both, for a frame of one part. False if there is no room. */
OG_MUST_USE bool og_channel_put(struct og_channel *channel, enum og_frame_type type,
                                const void *payload, size_t length);
void og_channel_flush(struct og_channel *channel);

/* Has `epoll` report `source` when a flush can go on, and for input if the owner `reads`. */
void og_channel_watch(struct og_channel *channel, int epoll, void *source, bool reads);
/* Before closing a channel that is watched. A driver's child process may have the socket too. */
void og_channel_unwatch(struct og_channel *channel, int epoll);

/* Whether the certificate files have changed since its handshake. */
static inline bool og_channel_is_outdated(const struct og_channel *channel)
{
    return channel->generation != og_tls_generation(channel->tls);
}

static inline void og_channel_fail(struct og_channel *channel, const char *why)
{
    if (channel->failure == NULL)
        channel->failure = why;
}

#endif
