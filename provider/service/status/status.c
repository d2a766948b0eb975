#include "service/status/status.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/wait.h"
#include "protocol/names.h"
#include "service/status/network.h"

void og_status_add_fallbacks(const struct og_region *region, uint64_t sums[OG_CPU_REASONS])
{
    for (size_t i = 0; i < OG_CPU_REASONS; i++)
        sums[i] += atomic_load_explicit(&region->cpu_operations[i], memory_order_relaxed);
}

static struct og_status_client describe_client(const struct og_peer_connection *connection)
{
    uint64_t fallbacks[OG_CPU_REASONS] = {0};
    struct og_status_client row = {
        .pid = (uint64_t)connection->pid,
        .uid = connection->keyring.user,
        .rsa_private_ops = connection->rsa_done[OG_RSA_PRIVATE],
        .rsa_public_ops = connection->rsa_done[OG_RSA_PUBLIC],
        .aes_bytes = connection->aes_bytes_done,
        .last_cpu_reason = connection->region->last_cpu_reason,
    };

    og_status_add_fallbacks(connection->region, fallbacks);
    for (size_t i = 0; i < OG_CPU_REASONS; i++)
        row.cpu_ops += fallbacks[i];
    return row;
}

/* The rows would not fit in a socket's buffer, and the scheduler cannot wait for a reader. */
static size_t list_clients(const struct og_service *service, uid_t asker, int memory)
{
    size_t bytes = OG_STATUS_MOST_CLIENTS * sizeof(struct og_status_client);
    struct og_status_client *rows = og_map_sealed(memory, &bytes);
    const struct og_peer_connection *connection;
    size_t count = 0;

    if (rows == NULL)
        return 0;
    TAILQ_FOREACH(connection, &service->connections[OG_PEER_SERVING], in_stage)
    {
        if (count < OG_STATUS_MOST_CLIENTS && !connection->is_relay &&
            (asker == 0 || asker == connection->keyring.user))
            rows[count++] = describe_client(connection);
    }
    munmap(rows, bytes);
    return count;
}

static void set_text(char field[OG_STATUS_TEXT_BYTES], const char *text)
{
    snprintf(field, OG_STATUS_TEXT_BYTES, "%s", text);
}

void og_status_send(const struct og_service *service, const struct og_peer_connection *asker,
                    int rows)
{
    const struct og_backend *backend = service->device_state.backend;
    const struct og_peer_connection *connection;
    struct og_status status = {
        .header = og_message_make(OG_MESSAGE_STATUS, 0, 0),
        .pid = (uint64_t)getpid(),
        .uptime_ms = (service->now_ns - service->started_ns) / OG_NS_PER_MS,
        .device_is_cpu = backend != NULL && backend->device_is_cpu,
        .device_is_shared = service->sharing.is_shared,
        .clients = service->connection_counts[OG_PEER_SERVING],
        .keys = service->keys.count,
        .wakers = service->wakers.used,
        .queue_depth = service->queue.budget.used,
        .in_flight = service->scheduler.in_flight,
        .aes_memories = service->memories.count.used,
        .aes_memory_bytes = service->memories.bytes,
        .totals = service->counters,
        .asker_pid = (uint64_t)asker->pid,
        .client_rows = rows >= 0 ? list_clients(service, asker->keyring.user, rows) : 0,
    };

    set_text(status.state, og_service_state_name(service->device_state.state));
    set_text(status.backend, backend != NULL ? backend->name : "");
    set_text(status.device, backend != NULL ? backend->device : "");
    set_text(status.note, service->device_state.note);
    set_text(status.socket, service->options->listeners->each[0].name);
    set_text(status.version, OG_VERSION);
    status.totals.key_evictions = service->keys.evictions;
    TAILQ_FOREACH(connection, &service->connections[OG_PEER_SERVING], in_stage)
    {
        status.clients -= connection->is_relay;
        og_status_add_fallbacks(connection->region, status.totals.cpu_fallbacks);
    }
    og_status_add_network(service, &status);
    og_socket_send(asker->socket, &status, sizeof(status), -1);
}
