#include "service/gateway/acceptor.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/wait.h"
#include "service/status/log.h"

/* Strangers must not be able to fill the log. */
#define LOG_INTERVAL_NS (10 * OG_NS_PER_S)
/* Without a descriptor to accept into, a waiting connection would keep the thread from sleeping. */
#define ACCEPT_PAUSE_NS (50 * OG_NS_PER_MS)

enum {
    EVENTS_PER_TURN = 64,
    ACCEPTS_PER_TURN = 8,
    LOOK_INTERVAL_MS = 100,
};

_Static_assert((int)EPOLLIN == POLLIN && (int)EPOLLOUT == POLLOUT, "one set of events");

struct og_handshake {
    struct og_channel channel;
    union og_ip_address peer;
    uint64_t deadline_ns;
    TAILQ_ENTRY(og_handshake) in_acceptor;
};

/* With a failure in its channel, or else with success. */
static void end_handshake(struct og_acceptor *acceptor, struct og_handshake *handshake)
{
    struct og_channel *channel = &handshake->channel;
    char address[OG_IP_TEXT_BYTES];

    og_ip_print(&handshake->peer, address);
    og_channel_unwatch(channel, acceptor->epoll);
    TAILQ_REMOVE(&acceptor->handshakes, handshake, in_acceptor);
    acceptor->handshake_count--;
    if (channel->failure == NULL) {
        acceptor->admit(acceptor->context, channel, address);
    } else {
        acceptor->failed_handshakes++;
        if (og_now_ns() >= acceptor->logged_ns + LOG_INTERVAL_NS) {
            og_log(acceptor->log, "refused %s: %s", address, channel->failure);
            acceptor->logged_ns = og_now_ns();
        }
        og_channel_close(channel);
    }
    free(handshake);
}

static void cut_short(struct og_acceptor *acceptor, struct og_handshake *handshake, const char *why)
{
    og_channel_fail(&handshake->channel, why);
    end_handshake(acceptor, handshake);
}

static void continue_handshake(struct og_acceptor *acceptor, struct og_handshake *handshake)
{
    struct epoll_event interest = {og_channel_shake_hands(&handshake->channel), {handshake}};

    if (interest.events == 0)
        end_handshake(acceptor, handshake);
    else
        epoll_ctl(acceptor->epoll, EPOLL_CTL_MOD, handshake->channel.socket, &interest);
}

/* The newcomer's own host pays where it can, so that a flood from one pushes out no other's. */
static void make_room(struct og_acceptor *acceptor, const union og_ip_address *newcomer)
{
    struct og_handshake *oldest = TAILQ_FIRST(&acceptor->handshakes);

    while (oldest != NULL && !og_ip_is_same_host(&oldest->peer, newcomer))
        oldest = TAILQ_NEXT(oldest, in_acceptor);
    if (oldest == NULL)
        oldest = TAILQ_FIRST(&acceptor->handshakes);
    if (oldest != NULL)
        cut_short(acceptor, oldest, "too many handshakes are under way");
}

static void begin_handshake(struct og_acceptor *acceptor, int socket,
                            const union og_ip_address *peer)
{
    struct og_handshake *handshake = malloc(sizeof(*handshake));
    struct epoll_event interest = {EPOLLIN, {handshake}};

    if (handshake == NULL)
        close(socket);
    if (handshake == NULL || !og_channel_open(&handshake->channel, acceptor->tls, socket, NULL)) {
        free(handshake);
        return;
    }
    if (acceptor->handshake_count == acceptor->most_handshakes)
        make_room(acceptor, peer);
    handshake->peer = *peer;
    handshake->deadline_ns = og_now_ns() + acceptor->handshake_ns;
    TAILQ_INSERT_TAIL(&acceptor->handshakes, handshake, in_acceptor);
    acceptor->handshake_count++;
    if (epoll_ctl(acceptor->epoll, EPOLL_CTL_ADD, socket, &interest) != 0)
        cut_short(acceptor, handshake, "its socket cannot be watched");
}

static void accept_from(struct og_acceptor *acceptor, int listener)
{
    for (size_t i = 0; i < ACCEPTS_PER_TURN; i++) {
        union og_ip_address peer = {0};
        int socket =
            accept4(listener, &peer.any, &(socklen_t){sizeof(peer)}, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket < 0) {
            if (errno != EAGAIN && errno != ECONNABORTED)
                og_nap(ACCEPT_PAUSE_NS);
            return;
        }
        begin_handshake(acceptor, socket, &peer);
    }
}

static void end_overdue(struct og_acceptor *acceptor, uint64_t now_ns)
{
    for (struct og_handshake *oldest = TAILQ_FIRST(&acceptor->handshakes), *next;
         oldest != NULL && now_ns >= oldest->deadline_ns; oldest = next) {
        next = TAILQ_NEXT(oldest, in_acceptor);
        cut_short(acceptor, oldest, "it did not finish its handshake");
    }
}

static void *run(void *argument)
{
    struct og_acceptor *acceptor = argument;
    struct epoll_event events[EVENTS_PER_TURN];

    for (;;) {
        int count = epoll_wait(acceptor->epoll, events, EVENTS_PER_TURN,
                               acceptor->handshake_count > 0 ? LOOK_INTERVAL_MS : -1);
        bool called = false;
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr == &acceptor->stop)
                return NULL;
            if (events[i].data.ptr == acceptor->sockets)
                called = true;
            else
                continue_handshake(acceptor, events[i].data.ptr);
        }
        /* Last, because these end handshakes that the events may name. */
        for (size_t i = 0; called && i < acceptor->socket_count; i++)
            accept_from(acceptor, acceptor->sockets[i]);
        end_overdue(acceptor, og_now_ns());
    }
}

/* False with errno. */
static bool listen_on(struct og_acceptor *acceptor, union og_ip_address address)
{
    struct epoll_event interest = {EPOLLIN, {acceptor->sockets}};
    int listener = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (listener < 0)
        return false;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    /* So that [::] means every address, whatever the system's default. */
    setsockopt(listener, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(listener, &address.any, sizeof(address)) != 0 || listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, &address.any, &(socklen_t){sizeof(address)}) != 0 ||
        epoll_ctl(acceptor->epoll, EPOLL_CTL_ADD, listener, &interest) != 0) {
        int error = errno;
        close(listener);
        errno = error;
        return false;
    }
    if (acceptor->socket_count == 0)
        og_ip_print(&address, acceptor->address);
    acceptor->sockets[acceptor->socket_count++] = listener;
    return true;
}

static bool listen_on_all(struct og_acceptor *acceptor, const struct og_ip_addresses *addresses)
{
    /* A name such as localhost may have an address of a kind that this machine lacks. */
    for (size_t i = 0; i < addresses->count; i++)
        if (!listen_on(acceptor, addresses->each[i]) && errno != EADDRNOTAVAIL &&
            errno != EAFNOSUPPORT)
            return false;
    return acceptor->socket_count > 0;
}

static void close_sockets(struct og_acceptor *acceptor)
{
    while (acceptor->socket_count > 0)
        close(acceptor->sockets[--acceptor->socket_count]);
    close(acceptor->epoll);
}

bool og_acceptor_start(struct og_acceptor *acceptor, const char *host_and_port)
{
    struct epoll_event stopped = {EPOLLIN, {&acceptor->stop}};
    struct og_ip_addresses addresses = {.why_none = "it is not HOST:PORT"};
    struct og_endpoint endpoint;

    TAILQ_INIT(&acceptor->handshakes);
    if (og_endpoint_parse(host_and_port, &endpoint))
        og_endpoint_resolve(&endpoint, &addresses);
    acceptor->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_ctl(acceptor->epoll, EPOLL_CTL_ADD, acceptor->stop, &stopped) == 0 &&
        listen_on_all(acceptor, &addresses) &&
        (errno = pthread_create(&acceptor->thread, NULL, run, acceptor)) == 0)
        return true;
    og_log(acceptor->log, "cannot listen on %s: %s", host_and_port,
           addresses.count == 0 ? addresses.why_none : strerror(errno));
    close_sockets(acceptor);
    return false;
}

void og_acceptor_join(struct og_acceptor *acceptor)
{
    pthread_join(acceptor->thread, NULL);
    acceptor->log = NULL;
    end_overdue(acceptor, OG_NO_DEADLINE);
    close_sockets(acceptor);
}
