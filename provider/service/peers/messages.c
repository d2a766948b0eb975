#include "service/peers/messages.h"

#include <errno.h>
#include <string.h>

#include "service/peers/connections.h"
#include "service/peers/departures.h"
#include "service/status/status.h"

enum {
    MESSAGES_PER_TURN = 16,
    TAG_LIMIT = 1 << 24,
};

/* In a service for several users, each leaves a quarter of what the others have not taken. */
static bool has_place_for(const struct og_service *service, uint64_t user)
{
    size_t serving = service->connection_counts[OG_PEER_SERVING];
    size_t most = OG_HELD_PER_VACANCY * (service->max_clients - serving);
    const struct og_peer_connection *connection;
    size_t held = 0;

    if (!service->limits_users || serving < most)
        return most > 0;
    TAILQ_FOREACH(connection, &service->connections[OG_PEER_SERVING], in_stage)
    held += connection->keyring.user == user;
    return held < most;
}

/*
 * A service that a program started has that program's limits and environment, which may be all
 * that hides the device. So it leaves when another program calls, and lets that one try.
 */
static bool should_give_way(const struct og_service *service, pid_t caller)
{
    return service->options->idle_exit_ns != 0 && service->tls == NULL &&
           !service->options->listeners->activated &&
           service->device_state.state == OG_SERVICE_NO_DEVICE && service->first_turned_away != 0 &&
           caller != service->first_turned_away;
}

/* This and the next return whether the connection goes on. */
static bool greet(struct og_service *service, struct og_peer_connection *connection,
                  const struct og_message *message, int memory)
{
    if (message->version != OG_PROTOCOL_VERSION)
        return og_connections_welcome(service, connection->socket, OG_WELCOME_OTHER_VERSION);
    if (message->type == OG_MESSAGE_STATUS)
        og_status_send(service, connection, memory);
    if (message->type != OG_MESSAGE_HELLO)
        return false;
    /* Unanswered until the socket is gone, so that the caller's next dial finds it absent. */
    service->gives_way |= should_give_way(service, connection->pid);
    if (service->gives_way)
        return true;
    if (!has_place_for(service, connection->keyring.user) || memory < 0)
        return og_connections_welcome(service, connection->socket, OG_WELCOME_FULL);

    connection->region = og_map_sealed(memory, &(size_t){sizeof(struct og_region)});
    if (connection->region == NULL)
        return og_connections_welcome(service, connection->socket, OG_WELCOME_NOT_ALLOWED);
    og_departures_watch(service, connection);
    og_connections_begin_serving(service, connection);
    return og_connections_welcome(service, connection->socket, OG_WELCOME_ACCEPTED);
}

static bool dispatch_message(struct og_service *service, struct og_peer_connection *connection,
                             const struct og_key_message *message, size_t length, int *descriptor)
{
    const struct og_message *header = &message->header;
    bool has_tag = header->tag != 0 && header->tag < TAG_LIMIT;

    if (length != (header->type == OG_MESSAGE_KEY_ADD ? sizeof(*message) : sizeof(*header)))
        return false;
    switch (header->type) {
    case OG_MESSAGE_DOORBELL:
        og_watch_list_add(&service->watched, connection, service->now_ns);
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
        og_memories_add(&service->memories, &connection->memories, service->device_state.backend,
                        header, *descriptor);
        return true;
    case OG_MESSAGE_MEMORY_DROP:
        og_memories_drop(&service->memories, &connection->memories, header->id, header->tag);
        return true;
    default:
        return false;
    }
}

enum og_read_result og_messages_read_one(struct og_service *service,
                                         struct og_peer_connection *connection)
{
    struct og_key_message message;
    int descriptor = -1;

    if (connection->stage == OG_PEER_LEAVING)
        return OG_READ_HUNG_UP;
    ssize_t length = og_socket_receive(connection->socket, &message, sizeof(message), &descriptor);
    if (length < 0 && errno == EAGAIN)
        return OG_READ_NOTHING;

    bool goes_on = length >= (ssize_t)sizeof(message.header) &&
                   message.header.magic == OG_PROTOCOL_MAGIC &&
                   (connection->stage == OG_PEER_GREETING
                        ? greet(service, connection, &message.header, descriptor)
                        : dispatch_message(service, connection, &message, length, &descriptor));
    if (goes_on && connection->stage == OG_PEER_SERVING)
        og_departures_check_arrival(service, connection, &message.header);
    bool is_doorbell = goes_on && message.header.type == OG_MESSAGE_DOORBELL;
    explicit_bzero(&message, length < 0 ? sizeof(message) : (size_t)length);
    og_close_later(&service->closer, descriptor);
    if (goes_on)
        return is_doorbell ? OG_READ_DOORBELL : OG_READ_MESSAGE;
    og_connections_hang_up(service, connection);
    return OG_READ_HUNG_UP;
}

void og_messages_read(struct og_service *service, struct og_peer_connection *connection)
{
    /* A doorbell usually comes alone, and its caller is waiting: any more can wait for epoll. */
    for (size_t i = 0; i < MESSAGES_PER_TURN; i++)
        if (og_messages_read_one(service, connection) != OG_READ_MESSAGE)
            return;
}
