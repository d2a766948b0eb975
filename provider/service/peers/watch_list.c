#include "service/peers/watch_list.h"

static void decline_doorbell(struct og_peer_connection *connection)
{
    atomic_store_explicit(&connection->region->doorbell_wanted, 0, memory_order_relaxed);
}

void og_watch_list_add(struct og_watch_list *list, struct og_peer_connection *connection,
                       uint64_t now_ns)
{
    connection->heard_ns = now_ns;
    if (connection->watched)
        return;
    connection->watched = true;
    TAILQ_INSERT_TAIL(&list->members, connection, in_watched);
    list->count++;
    decline_doorbell(connection);
}

void og_watch_list_remove(struct og_watch_list *list, struct og_peer_connection *connection)
{
    if (!connection->watched)
        return;
    connection->watched = false;
    TAILQ_REMOVE(&list->members, connection, in_watched);
    list->count--;
}

/* Either the client sees that the doorbell is wanted, or this sees its request. */
bool og_watch_list_ask_for_doorbell(struct og_peer_connection *connection)
{
    atomic_store(&connection->region->doorbell_wanted, 1);
    if (atomic_load(&connection->region->published) == connection->consumed)
        return true;
    decline_doorbell(connection);
    return false;
}

bool og_watch_list_ask_for_doorbells(const struct og_watch_list *list, bool only_idle)
{
    struct og_peer_connection *connection;

    TAILQ_FOREACH(connection, &list->members, in_watched)
    if (!(only_idle && connection->tasks > 0) && !og_watch_list_ask_for_doorbell(connection))
        return false;
    return true;
}

void og_watch_list_decline_doorbells(const struct og_watch_list *list)
{
    struct og_peer_connection *connection;

    TAILQ_FOREACH(connection, &list->members, in_watched)
    decline_doorbell(connection);
}
