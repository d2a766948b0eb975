#include "client/request/remote_memory.h"

#include "base/wait.h"
#include "client/request/call.h"
#include "client/state.h"

/*
 * Memory is pinned only after all that was dropped before it has been unpinned, which on a shared
 * GPU can take seconds. A service that has said it is attaching is not stalled meanwhile.
 */
#define ATTACHING_NS (10 * OG_NS_PER_S)

enum og_sent og_remote_memory_send(struct og_client *client, struct og_remote_memory *memory,
                                   int descriptor, size_t bytes, uint64_t now_ns)
{
    struct og_connection *connection = client->link.connection;
    struct og_message message;

    memory->deadline_ns = now_ns + og_aes_deadline_ns(connection, bytes);
    return og_connection_add(connection, OG_ITEM_MEMORY, &message, sizeof(message), descriptor,
                             &memory->item);
}

bool og_remote_memory_is_current(const struct og_client *client,
                                 const struct og_remote_memory *memory)
{
    return client->link.connection != NULL &&
           og_connection_holds(client->link.connection, OG_ITEM_MEMORY, &memory->item);
}

void og_remote_memory_drop(struct og_client *client, struct og_remote_memory *memory)
{
    og_connection_drop(client->link.connection, OG_ITEM_MEMORY, &memory->item);
    *memory = (struct og_remote_memory){0};
}

struct og_readiness og_remote_memory_check(struct og_client *client,
                                           const struct og_remote_memory *memory, uint64_t now_ns)
{
    struct og_link *link = &client->link;

    if (!og_remote_memory_is_current(client, memory))
        return (struct og_readiness){OG_NOT_READY, OG_CPU_NO_SERVICE};
    uint32_t word = link->connection->region->memories[memory->item.id];
    const bool is_seen = word >> 8 == memory->item.tag;
    if (!is_seen || (word & 0xff) == OG_MEMORY_STATE_ATTACHING) {
        if (now_ns < memory->deadline_ns + (is_seen ? ATTACHING_NS : 0))
            return (struct og_readiness){OG_READY_SOON, OG_CPU_KEY_LOADING};
        og_link_give_up(link, now_ns);
        return (struct og_readiness){OG_NOT_READY, OG_CPU_DEADLINE};
    }
    switch (word & 0xff) {
    case OG_MEMORY_STATE_READY:
        return (struct og_readiness){.state = OG_READY};
    case OG_MEMORY_STATE_ABSENT:
        return (struct og_readiness){OG_NOT_READY, OG_CPU_NO_SERVICE};
    case OG_MEMORY_STATE_NO_ROOM:
        return (struct og_readiness){OG_NOT_READY, OG_CPU_NO_RESOURCES};
    default:
        return (struct og_readiness){OG_NOT_READY, OG_CPU_NO_DEVICE};
    }
}
