/*
 * The thread that accepts TCP connections and does their handshakes. Whatever a stranger can make
 * the service do happens here, apart from the scheduler and from the relays that are being served.
 */
#ifndef OG_SERVICE_GATEWAY_ACCEPTOR_H
#define OG_SERVICE_GATEWAY_ACCEPTOR_H

#include <pthread.h>
#include <sys/queue.h>

#include "service/network/address.h"
#include "service/network/channel.h"

struct og_acceptor {
    /* The owner sets these. */
    struct og_tls *tls;
    FILE *log;
    int stop; /* readable when it is time to */
    size_t most_handshakes;
    uint64_t handshake_ns; /* the longest that one may take */
    /* Called on the thread, for a peer that has proved who it is. Takes the channel over. */
    void (*admit)(void *context, struct og_channel *channel, const char *address);
    void *context;

    char address[OG_IP_TEXT_BYTES]; /* the first that it listens on */
    _Atomic uint64_t failed_handshakes;

    pthread_t thread;
    int epoll;
    int sockets[OG_MOST_IP_ADDRESSES];
    size_t socket_count;
    TAILQ_HEAD(, og_handshake) handshakes; /* oldest first */
    size_t handshake_count;
    uint64_t logged_ns;
};

/* False, with the reason logged, leaves nothing to join. */
OG_MUST_USE bool og_acceptor_start(struct og_acceptor *acceptor, const char *host_and_port);
/* Once `stop` is readable. */
void og_acceptor_join(struct og_acceptor *acceptor);

#endif
