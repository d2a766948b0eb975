#include "service/peers/connections.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/wait.h"
#include "service/peers/departures.h"
#include "service/peers/request_ring.h"
#include "service/schedule/scheduler.h"
#include "service/status/status.h"

#define GREETING_NS (10 * OG_NS_PER_S)
#define ACCEPT_PAUSE_NS (100 * OG_NS_PER_MS)

enum {
    ACCEPTS_PER_TURN = 8,
    MESSAGES_PER_TURN = 16,
    TAG_LIMIT = 1 << 24,
};

static void enter_stage(struct og_service *service, struct og_connection *connection,
                        enum og_connection_stage stage)
{
    connection->stage = stage;
    TAILQ_INSERT_TAIL(&service->connections[stage], connection, in_stage);
    service->connection_counts[stage]++;
}

static void leave_stage(struct og_service *service, struct og_connection *connection)
{
    TAILQ_REMOVE(&service->connections[connection->stage], connection, in_stage);
    service->connection_counts[connection->stage]--;
}

static bool send_welcome(struct og_service *service, int socket, enum og_welcome welcome)
{
    const struct og_message message = og_message_make(OG_MESSAGE_WELCOME, welcome, 0);

    service->counters.refused_connections += welcome != OG_WELCOME_ACCEPTED;
    return og_socket_send(socket, &message, sizeof(message), -1) && welcome == OG_WELCOME_ACCEPTED;
}

static bool admit(struct og_service *service, int socket)
{
    const size_t *counts = service->connection_counts;
    struct ucred peer;

    if (!og_access_allows(&service->access, socket, &peer))
        return send_welcome(service, socket, OG_WELCOME_NOT_ALLOWED);
    /* Silent connections make way, so that they cannot keep others out. */
    if (counts[OG_CONNECTION_GREETING] + counts[OG_CONNECTION_SERVING] >=
        service->max_clients + OG_GREETING_ROOM)
        og_connection_hang_up(service, TAILQ_FIRST(&service->connections[OG_CONNECTION_GREETING]));

    struct og_connection *connection = calloc(1, sizeof(*connection));
    struct epoll_event interest = {.events = EPOLLIN, .data.ptr = connection};
    if (connection == NULL || epoll_ctl(service->epoll, EPOLL_CTL_ADD, socket, &interest) != 0) {
        free(connection);
        return send_welcome(service, socket, OG_WELCOME_FULL);
    }
    connection->socket = socket;
    connection->keyring.user = connection->memories.user = peer.uid;
    connection->pid = peer.pid;
    connection->owner_watch = -1;
    connection->heard_ns = service->now_ns;
    enter_stage(service, connection, OG_CONNECTION_GREETING);
    return true;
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

static void publish_state(struct og_region *region, enum og_service_state state)
{
    atomic_store(&region->notices.state, state);
    og_futex_wake(&region->notices.state);
}

static void announce(struct og_service *service, struct og_connection *connection)
{
    const struct og_backend *backend = service->news.backend;
    struct og_service_notices *notices = &connection->region->notices;

    for (uint32_t id = 0; id < connection->keyring.length; id++)
        og_keyring_refresh(&service->keys, &connection->keyring, id);
    og_predictions_publish(&service->forecast.idle, &connection->told, notices);
    if (backend != NULL)
        atomic_store(&notices->device_is_cpu, backend->device_is_cpu);
    if (service->news.state == OG_SERVICE_NO_DEVICE && service->first_turned_away == 0)
        service->first_turned_away = connection->pid;
    publish_state(connection->region, service->news.state);
}

void og_connections_announce(struct og_service *service)
{
    struct og_connection *connection;

    TAILQ_FOREACH(connection, &service->connections[OG_CONNECTION_SERVING], in_stage)
    announce(service, connection);
}

/* In a service for several users, each leaves a quarter of what the others have not taken. */
static bool has_place_for(const struct og_service *service, uid_t user)
{
    size_t serving = service->connection_counts[OG_CONNECTION_SERVING];
    size_t most = OG_HELD_PER_VACANCY * (service->max_clients - serving);
    const struct og_connection *connection;
    size_t held = 0;

    if (service->options->group_count == 0 || serving < most)
        return most > 0;
    TAILQ_FOREACH(connection, &service->connections[OG_CONNECTION_SERVING], in_stage)
    held += connection->keyring.user == user;
    return held < most;
}

/*
 * A service that a program started has that program's limits and environment, which may be all
 * that hides the device. So it leaves when another program calls, and lets that one try.
 */
static bool should_give_way(const struct og_service *service, pid_t caller)
{
    return service->options->idle_exit_ns != 0 && !service->options->listeners->activated &&
           service->news.state == OG_SERVICE_NO_DEVICE && service->first_turned_away != 0 &&
           caller != service->first_turned_away;
}

/* This and the next return whether the connection goes on. */
static bool greet(struct og_service *service, struct og_connection *connection,
                  const struct og_message *message, int memory)
{
    if (message->version != OG_PROTOCOL_VERSION)
        return send_welcome(service, connection->socket, OG_WELCOME_OTHER_VERSION);
    if (message->type == OG_MESSAGE_STATUS)
        og_status_send(service, connection->socket);
    if (message->type != OG_MESSAGE_HELLO)
        return false;
    /* Unanswered until the socket is gone, so that the caller's next dial finds it absent. */
    service->gives_way |= should_give_way(service, connection->pid);
    if (service->gives_way)
        return true;
    if (!has_place_for(service, connection->keyring.user) || memory < 0)
        return send_welcome(service, connection->socket, OG_WELCOME_FULL);

    connection->region = og_map_sealed(memory, &(size_t){sizeof(struct og_region)});
    if (connection->region == NULL)
        return send_welcome(service, connection->socket, OG_WELCOME_NOT_ALLOWED);
    connection->keyring.words = connection->region->keys;
    connection->memories.words = connection->region->memories;
    leave_stage(service, connection);
    enter_stage(service, connection, OG_CONNECTION_SERVING);
    og_departures_watch(service, connection);
    announce(service, connection);
    og_rings_watch(service, connection);
    return send_welcome(service, connection->socket, OG_WELCOME_ACCEPTED);
}

static bool obey(struct og_service *service, struct og_connection *connection,
                 const struct og_key_message *message, size_t length, int *descriptor)
{
    const struct og_message *header = &message->header;
    bool has_tag = header->tag != 0 && header->tag < TAG_LIMIT;

    if (length != (header->type == OG_MESSAGE_KEY_ADD ? sizeof(*message) : sizeof(*header)))
        return false;
    switch (header->type) {
    case OG_MESSAGE_DOORBELL:
        og_rings_watch(service, connection);
        return true;
    case OG_MESSAGE_KEY_ADD:
        return has_tag && header->id < OG_KEY_IDS &&
               og_keyring_add(&service->keys, &connection->keyring, message);
    case OG_MESSAGE_KEY_DROP:
        og_keyring_drop(&service->keys, &connection->keyring, header->id, header->tag);
        return true;
    case OG_MESSAGE_WAKER_ADD:
        if (!has_tag || header->id >= OG_WAKER_IDS ||
            (*descriptor >= 0 && !og_is_timerfd(*descriptor)))
            return false;
        og_wakers_add(&connection->wakers, &service->wakers, header->id, header->tag, *descriptor);
        *descriptor = -1;
        return true;
    case OG_MESSAGE_WAKER_DROP:
        og_wakers_drop(&connection->wakers, &service->wakers, header->id, header->tag);
        return true;
    case OG_MESSAGE_MEMORY_ADD:
        if (!has_tag || header->id >= OG_MEMORY_IDS)
            return false;
        og_memories_add(&service->memories, &connection->memories, service->news.backend, header,
                        *descriptor);
        return true;
    case OG_MESSAGE_MEMORY_DROP:
        og_memories_drop(&service->memories, &connection->memories, header->id, header->tag);
        return true;
    default:
        return false;
    }
}

enum og_read_result og_connection_read_one(struct og_service *service,
                                           struct og_connection *connection)
{
    struct og_key_message message;
    int descriptor = -1;

    if (connection->stage == OG_CONNECTION_LEAVING)
        return OG_READ_HUNG_UP;
    ssize_t length = og_socket_receive(connection->socket, &message, sizeof(message), &descriptor);
    if (length < 0 && errno == EAGAIN)
        return OG_READ_NOTHING;

    bool goes_on = length >= (ssize_t)sizeof(message.header) &&
                   message.header.magic == OG_PROTOCOL_MAGIC &&
                   (connection->stage == OG_CONNECTION_GREETING
                        ? greet(service, connection, &message.header, descriptor)
                        : obey(service, connection, &message, length, &descriptor));
    if (goes_on && connection->stage == OG_CONNECTION_SERVING)
        og_departures_check_arrival(service, connection, &message.header);
    explicit_bzero(&message, length < 0 ? sizeof(message) : (size_t)length);
    og_close_later(&service->closer, descriptor);
    if (goes_on)
        return OG_READ_MESSAGE;
    og_connection_hang_up(service, connection);
    return OG_READ_HUNG_UP;
}

void og_connection_read(struct og_service *service, struct og_connection *connection)
{
    /* A doorbell usually comes alone, and its caller is waiting: any more can wait for epoll. */
    size_t most = connection->watched ? MESSAGES_PER_TURN : 1;

    for (size_t i = 0; i < most; i++)
        if (og_connection_read_one(service, connection) != OG_READ_MESSAGE)
            return;
}

void og_connection_add_cpu_operations(const struct og_connection *connection,
                                      uint64_t sums[OG_CPU_REASONS])
{
    for (size_t i = 0; i < OG_CPU_REASONS; i++)
        sums[i] +=
            atomic_load_explicit(&connection->region->cpu_operations[i], memory_order_relaxed);
}

void og_connection_hang_up(struct og_service *service, struct og_connection *connection)
{
    if (connection->stage == OG_CONNECTION_LEAVING)
        return;
    if (connection->stage == OG_CONNECTION_SERVING) {
        og_connection_add_cpu_operations(connection, service->counters.departed_cpu_operations);
        publish_state(connection->region, OG_SERVICE_CLOSED);
        og_departures_unwatch(service, connection);
        og_scheduler_withdraw(service, connection);
        og_aes_withdraw(service, connection);
        og_memories_clear(&service->memories, &connection->memories);
        og_keyring_clear(&service->keys, &connection->keyring);
        og_wakers_clear(&connection->wakers, &service->wakers);
    }
    epoll_ctl(service->epoll, EPOLL_CTL_DEL, connection->socket, NULL);
    og_close_later(&service->closer, connection->socket);
    leave_stage(service, connection);
    enter_stage(service, connection, OG_CONNECTION_LEAVING);
}

void og_connections_hang_up_all(struct og_service *service)
{
    for (size_t stage = 0; stage < OG_CONNECTION_LEAVING; stage++)
        while (!TAILQ_EMPTY(&service->connections[stage]))
            og_connection_hang_up(service, TAILQ_FIRST(&service->connections[stage]));
}

static void free_departed(struct og_service *service)
{
    struct og_connection *connection = TAILQ_FIRST(&service->connections[OG_CONNECTION_LEAVING]);

    for (struct og_connection *next; connection != NULL; connection = next) {
        next = TAILQ_NEXT(connection, in_stage);
        if (connection->tasks > 0)
            continue;
        og_rings_unwatch(service, connection);
        leave_stage(service, connection);
        if (connection->region != NULL)
            munmap(connection->region, sizeof(*connection->region));
        free(connection);
    }
}

uint64_t og_connections_tidy(struct og_service *service)
{
    struct og_connection_list *greeting = &service->connections[OG_CONNECTION_GREETING];

    while (!TAILQ_EMPTY(greeting) &&
           service->now_ns >= TAILQ_FIRST(greeting)->heard_ns + GREETING_NS)
        og_connection_hang_up(service, TAILQ_FIRST(greeting));
    free_departed(service);

    if (service->accept_again_ns != 0 && service->now_ns >= service->accept_again_ns)
        pause_accepting(service, false);
    if (service->accept_again_ns != 0)
        return service->accept_again_ns;
    return TAILQ_EMPTY(greeting) ? OG_NO_DEADLINE : TAILQ_FIRST(greeting)->heard_ns + GREETING_NS;
}
