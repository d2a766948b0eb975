#include "service/peers/departures.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/wait.h"
#include "service/peers/connections.h"

#define SWEEP_INTERVAL_NS OG_NS_PER_S

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

enum {
    DEPARTURES_PER_TURN = 8,
};

void og_departures_watch(struct og_service *service, struct og_peer_connection *connection)
{
    struct epoll_event interest = {.events = EPOLLIN, .data.ptr = connection};

    /* Before Linux 6.5 only the process id is to be had, and none outside our pid namespace. */
    if (getsockopt(connection->socket, SOL_SOCKET, SO_PEERPIDFD, &connection->owner_watch,
                   &(socklen_t){sizeof(connection->owner_watch)}) != 0)
        connection->owner_watch = (int)syscall(SYS_pidfd_open, connection->pid, 0);
    if (connection->owner_watch >= 0)
        epoll_ctl(service->owners, EPOLL_CTL_ADD, connection->owner_watch, &interest);
}

void og_departures_collect(struct og_service *service)
{
    struct epoll_event ended[DEPARTURES_PER_TURN];
    int count = epoll_wait(service->owners, ended, DEPARTURES_PER_TURN, 0);

    for (int i = 0; i < count; i++)
        og_connections_hang_up(service, ended[i].data.ptr);
}

/* The tag is the client's word, and can name nothing but the client's own item. */
static void drop_if_released(struct og_service *service, struct og_peer_connection *connection,
                             enum og_item_kind kind, uint32_t id)
{
    uint32_t tag =
        atomic_load_explicit(&connection->region->released[kind][id], memory_order_relaxed);

    if (tag == 0)
        return;
    if (kind == OG_ITEM_KEY)
        og_keyring_drop(&service->keys, &connection->keyring, id, tag);
    else if (kind == OG_ITEM_WAKER)
        og_wakers_drop(&connection->wakers, &service->wakers, id, tag);
    else
        og_memories_drop(&service->memories, &connection->memories, id, tag);
}

void og_departures_check_arrival(struct og_service *service, struct og_peer_connection *connection,
                                 const struct og_message *message)
{
    /* Releases that have not been swept yet are found by the next sweep. */
    if (connection->releases == 0)
        return;
    if (message->type == OG_MESSAGE_KEY_ADD)
        drop_if_released(service, connection, OG_ITEM_KEY, message->id);
    else if (message->type == OG_MESSAGE_WAKER_ADD)
        drop_if_released(service, connection, OG_ITEM_WAKER, message->id);
    else if (message->type == OG_MESSAGE_MEMORY_ADD)
        drop_if_released(service, connection, OG_ITEM_MEMORY, message->id);
}

static void drop_released(struct og_service *service, struct og_peer_connection *connection)
{
    const uint32_t ids[OG_ITEM_KINDS] = {
        [OG_ITEM_KEY] = connection->keyring.length,
        [OG_ITEM_WAKER] = connection->wakers.length,
        [OG_ITEM_MEMORY] = OG_MEMORY_IDS,
    };
    uint32_t releases = connection->region->releases;

    if (releases == connection->releases)
        return;
    connection->releases = releases;
    for (int kind = 0; kind < OG_ITEM_KINDS; kind++)
        for (uint32_t id = 0; id < ids[kind]; id++)
            drop_if_released(service, connection, kind, id);
}

uint64_t og_departures_sweep(struct og_service *service)
{
    struct og_peer_connection *connection = TAILQ_FIRST(&service->connections[OG_PEER_SERVING]);

    if (connection == NULL)
        return OG_NO_DEADLINE;
    if (service->now_ns < service->next_sweep_ns)
        return service->next_sweep_ns;
    for (struct og_peer_connection *next; connection != NULL; connection = next) {
        next = TAILQ_NEXT(connection, in_stage);
        if (connection->region->closed != 0)
            og_connections_hang_up(service, connection);
        else
            drop_released(service, connection);
    }
    service->next_sweep_ns = service->now_ns + SWEEP_INTERVAL_NS;
    return service->next_sweep_ns;
}
