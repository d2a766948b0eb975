#include "service/status/status.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/wait.h"
#include "protocol/names.h"
#include "service/peers/connections.h"

enum {
    /* Ample: the texts are under 1 KiB, and an escape takes 6 bytes. */
    MESSAGE_BYTES = 16384,
};

_Static_assert((int)MESSAGE_BYTES <= (int)OG_STATUS_BYTES, "clients receive it whole");

/* Bytes outside ASCII are escaped one by one, which is valid JSON whatever their encoding. */
static void write_text(FILE *json, const char *name, const char *text)
{
    fprintf(json, "\"%s\": \"", name);
    for (const unsigned char *at = (const unsigned char *)text; *at != '\0'; at++) {
        if (*at == '"' || *at == '\\')
            fprintf(json, "\\%c", *at);
        else if (*at < ' ' || *at > '~')
            fprintf(json, "\\u%04x", *at);
        else
            fputc(*at, json);
    }
    fputs("\", ", json);
}

static void write_numbers(FILE *json, const struct og_service *service)
{
    const struct og_service_counters *counters = &service->counters;
    const struct {
        const char *name;
        uint64_t value;
    } numbers[] = {
        {"pid", (uint64_t)getpid()},
        {"uptime_ms", (service->now_ns - service->started_ns) / OG_NS_PER_MS},
        {"device_is_cpu",
         service->device_state.backend != NULL && service->device_state.backend->device_is_cpu},
        {"device_is_shared", service->sharing.is_shared},
        {"clients", service->connection_counts[OG_PEER_SERVING]},
        {"keys", service->keys.count},
        {"wakers", service->wakers.used},
        {"queue_depth", service->queue.budget.used},
        {"in_flight", service->scheduler.in_flight},
        {"batches", counters->batches},
        {"rsa_private_ops", counters->operations[OG_RSA_PRIVATE]},
        {"rsa_public_ops", counters->operations[OG_RSA_PUBLIC]},
        {"aes_bytes", counters->aes_bytes},
        {"aes_memories", service->memories.count.used},
        {"aes_memory_bytes", service->memories.bytes},
        {"check_failures", counters->check_failures},
        {"device_failures", counters->device_failures},
        {"key_evictions", service->keys.evictions},
        {"refused_connections", counters->refused_connections},
        {"queue_wait_us", counters->queue_wait_us},
    };

    for (size_t i = 0; i < sizeof(numbers) / sizeof(numbers[0]); i++)
        fprintf(json, "\"%s\": %" PRIu64 ", ", numbers[i].name, numbers[i].value);
}

static void write_histogram(FILE *json, const char *name, const struct og_histogram *histogram,
                            const uint32_t bounds[OG_HISTOGRAM_BOUNDS])
{
    fprintf(json, "\"%s\": {", name);
    for (size_t i = 0; i < OG_HISTOGRAM_BOUNDS; i++)
        fprintf(json, "\"%" PRIu32 "\": %" PRIu64 ", ", bounds[i], histogram->buckets[i]);
    fprintf(json, "\"more\": %" PRIu64 ", \"sum\": %" PRIu64 "}, ",
            histogram->buckets[OG_HISTOGRAM_BOUNDS], histogram->sum);
}

static void write_fallbacks(FILE *json, const struct og_service *service)
{
    uint64_t present[OG_CPU_REASONS] = {0};
    const struct og_peer_connection *connection;

    TAILQ_FOREACH(connection, &service->connections[OG_PEER_SERVING], in_stage)
    og_connections_add_cpu_operations(connection, present);
    fputs("\"cpu_fallbacks\": {", json);
    for (int reason = 0; reason < OG_CPU_REASONS; reason++)
        fprintf(json, "%s\"%s\": %" PRIu64, reason > 0 ? ", " : "", og_cpu_reason_name(reason),
                present[reason] + service->counters.departed_cpu_operations[reason]);
    fputc('}', json);
}

void og_status_send(const struct og_service *service, int socket)
{
    const struct og_message header = og_message_make(OG_MESSAGE_STATUS, 0, 0);
    const struct og_backend *backend = service->device_state.backend;
    char message[MESSAGE_BYTES];
    FILE *json = fmemopen(message, sizeof(message), "w");

    if (json == NULL)
        return;
    fwrite(&header, sizeof(header), 1, json);
    fputc('{', json);
    write_text(json, "state", og_service_state_name(service->device_state.state));
    write_text(json, "backend", backend != NULL ? backend->name : "");
    write_text(json, "device", backend != NULL ? backend->device : "");
    write_text(json, "note", service->device_state.note);
    write_text(json, "socket", service->options->listeners->each[0].name);
    write_text(json, "version", OG_VERSION);
    write_numbers(json, service);
    write_histogram(json, "batch_size", &service->counters.batch_size, og_batch_size_bounds);
    write_histogram(json, "latency_us", &service->counters.latency_us, og_latency_us_bounds);
    write_fallbacks(json, service);
    fputc('}', json);

    long length = ftell(json);
    if (fclose(json) == 0 && length > 0)
        og_socket_send(socket, message, (size_t)length, -1);
}
