#include "service/peers/connections.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/wait.h"
#include "service/schedule/scheduler.h"
#include "service/status/status.h"

#define GREETING_NS (10 * OG_NS_PER_S)
#define ACCEPT_PAUSE_NS (100 * OG_NS_PER_MS)

enum {
    ACCEPTS_PER_TURN = 8,
};

static void enter_stage(struct og_service *service, struct og_peer_connection *connection,
                        enum og_peer_stage stage)
{
    connection->stage = stage;
    TAILQ_INSERT_TAIL(&service->connections[stage], connection, in_stage);
    service->connection_counts[stage]++;
}

static void leave_stage(struct og_service *service, struct og_peer_connection *connection)
{
    TAILQ_REMOVE(&service->connections[connection->stage], connection, in_stage);
    service->connection_counts[connection->stage]--;
}

bool og_connections_welcome(struct og_service *service, int socket, enum og_welcome welcome)
{
    const struct og_message message = og_message_make(OG_MESSAGE_WELCOME, welcome, 0);

    if (welcome != OG_WELCOME_ACCEPTED) {
        service->counters.refused_connections++;
        og_log_refusal(&service->refusals, service->options->log, service->now_ns, socket, welcome);
    }
    return og_socket_send(socket, &message, sizeof(message), -1) && welcome == OG_WELCOME_ACCEPTED;
}

/* NULL for lack of memory. */
static struct og_peer_connection *open_connection(struct og_service *service, int socket,
                                                  uint64_t user)
{
    const size_t *counts = service->connection_counts;

    /* Silent connections make way, so that they cannot keep others out. */
    if (counts[OG_PEER_GREETING] + counts[OG_PEER_SERVING] >=
        service->max_clients + OG_GREETING_ROOM)
        og_connections_hang_up(service, TAILQ_FIRST(&service->connections[OG_PEER_GREETING]));

    struct og_peer_connection *connection = calloc(1, sizeof(*connection));
    struct epoll_event interest = {.events = EPOLLIN, .data.ptr = connection};
    if (connection == NULL || epoll_ctl(service->epoll, EPOLL_CTL_ADD, socket, &interest) != 0) {
        free(connection);
        return NULL;
    }
    connection->socket = socket;
    connection->keyring.user = user;
    connection->owner_watch = -1;
    connection->heard_ns = service->now_ns;
    enter_stage(service, connection, OG_PEER_GREETING);
    return connection;
}

static bool admit(struct og_service *service, int socket)
{
    struct ucred peer;

    if (!og_access_allows(&service->access, socket, &peer))
        return og_connections_welcome(service, socket, OG_WELCOME_NOT_ALLOWED);
    struct og_peer_connection *connection = open_connection(service, socket, peer.uid);
    if (connection == NULL)
        return og_connections_welcome(service, socket, OG_WELCOME_FULL);
    connection->memories.user = peer.uid;
    connection->pid = peer.pid;
    return true;
}

void og_connections_adopt_relay(struct og_service *service, int socket, uint64_t user)
{
    struct og_peer_connection *connection = open_connection(service, socket, user);

    if (connection != NULL)
        connection->is_relay = true;
    else
        close(socket);
}

/* Without a descriptor to accept into, a waiting connection would keep the loop from sleeping. */
static void pause_accepting(struct og_service *service, bool paused)
{
    struct og_listeners *listeners = service->options->listeners;
    struct epoll_event interest = {.events = paused ? 0 : EPOLLIN, .data.ptr = listeners};

    for (size_t i = 0; i < listeners->count; i++)
        epoll_ctl(service->epoll, EPOLL_CTL_MOD, listeners->each[i].socket, &interest);
    service->accept_again_ns = paused ? service->now_ns + ACCEPT_PAUSE_NS : 0;
}

static void accept_from(struct og_service *service, int listener)
{
    for (size_t i = 0; i < ACCEPTS_PER_TURN; i++) {
        int socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (socket < 0) {
            if (errno != EAGAIN && errno != ECONNABORTED)
                pause_accepting(service, true);
            return;
        }
        if (!admit(service, socket))
            og_close_later(&service->closer, socket);
    }
}

void og_connections_accept(struct og_service *service)
{
    const struct og_listeners *listeners = service->options->listeners;

    for (size_t i = 0; i < listeners->count; i++)
        accept_from(service, listeners->each[i].socket);
}

static void announce(struct og_service *service, struct og_peer_connection *connection)
{
    const struct og_backend *backend = service->device_state.backend;
    struct og_service_notices *notices = &connection->region->notices;

    for (uint32_t id = 0; id < connection->keyring.length; id++)
        og_keyring_refresh(&service->keys, &connection->keyring, id);
    og_predictions_publish(&service->forecast.idle, &connection->told, notices);
    if (backend != NULL)
        atomic_store(&notices->device_is_cpu, backend->device_is_cpu);
    if (service->device_state.state == OG_SERVICE_NO_DEVICE && service->first_turned_away == 0)
        service->first_turned_away = connection->pid;
    atomic_store(&connection->region->notices.state, service->device_state.state);
}

void og_connections_begin_serving(struct og_service *service, struct og_peer_connection *connection)
{
    connection->keyring.words = connection->region->keys;
    connection->memories.words = connection->region->memories;
    leave_stage(service, connection);
    enter_stage(service, connection, OG_PEER_SERVING);
    announce(service, connection);
    og_watch_list_add(&service->watched, connection, service->now_ns);
}

void og_connections_announce(struct og_service *service)
{
    struct og_peer_connection *connection;

    TAILQ_FOREACH(connection, &service->connections[OG_PEER_SERVING], in_stage)
    announce(service, connection);
}

static void unwatch_owner(struct og_service *service, struct og_peer_connection *connection)
{
    if (connection->owner_watch < 0)
        return;
    /* Closing is not enough while a driver's child process has a copy. */
    epoll_ctl(service->owners, EPOLL_CTL_DEL, connection->owner_watch, NULL);
    close(connection->owner_watch);
    connection->owner_watch = -1;
}

void og_connections_hang_up(struct og_service *service, struct og_peer_connection *connection)
{
    if (connection->stage == OG_PEER_LEAVING)
        return;
    if (connection->stage == OG_PEER_SERVING) {
        og_status_add_fallbacks(connection->region, service->counters.cpu_fallbacks);
        atomic_store(&connection->region->notices.state, OG_SERVICE_CLOSED);
        unwatch_owner(service, connection);
        og_scheduler_withdraw(service, connection);
        og_aes_withdraw(service, connection);
        og_memories_clear(&service->memories, &connection->memories);
        og_keyring_clear(&service->keys, &connection->keyring);
        og_wakers_clear(&connection->wakers, &service->wakers);
    }
    epoll_ctl(service->epoll, EPOLL_CTL_DEL, connection->socket, NULL);
    og_close_later(&service->closer, connection->socket);
    leave_stage(service, connection);
    enter_stage(service, connection, OG_PEER_LEAVING);
}

void og_connections_hang_up_all(struct og_service *service)
{
    for (size_t stage = 0; stage < OG_PEER_LEAVING; stage++)
        while (!TAILQ_EMPTY(&service->connections[stage]))
            og_connections_hang_up(service, TAILQ_FIRST(&service->connections[stage]));
}

static void free_departed(struct og_service *service)
{
    struct og_peer_connection *connection = TAILQ_FIRST(&service->connections[OG_PEER_LEAVING]);

    for (struct og_peer_connection *next; connection != NULL; connection = next) {
        next = TAILQ_NEXT(connection, in_stage);
        if (connection->tasks > 0)
            continue;
        og_watch_list_remove(&service->watched, connection);
        leave_stage(service, connection);
        if (connection->region != NULL)
            munmap(connection->region, sizeof(*connection->region));
        free(connection);
    }
}

uint64_t og_connections_expire(struct og_service *service)
{
    struct og_peer_connection_list *greeting = &service->connections[OG_PEER_GREETING];

    while (!TAILQ_EMPTY(greeting) &&
           service->now_ns >= TAILQ_FIRST(greeting)->heard_ns + GREETING_NS)
        og_connections_hang_up(service, TAILQ_FIRST(greeting));
    free_departed(service);

    if (service->accept_again_ns != 0 && service->now_ns >= service->accept_again_ns)
        pause_accepting(service, false);
    if (service->accept_again_ns != 0)
        return service->accept_again_ns;
    return TAILQ_EMPTY(greeting) ? OG_NO_DEADLINE : TAILQ_FIRST(greeting)->heard_ns + GREETING_NS;
}
