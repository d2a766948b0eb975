#include "tools/status/metrics.h"

static const struct og_metric metrics[] = {
    {"uptime_ms", OG_METRIC_GAUGE, 1000, "uptime_seconds", "Time since the service started."},
    {"device_is_cpu", OG_METRIC_GAUGE, 1, "device_is_cpu", "Whether the device is itself a CPU."},
    {"device_is_shared", OG_METRIC_GAUGE, 1, "device_is_shared",
     "Whether another process keeps the device busy."},
    {"clients", OG_METRIC_GAUGE, 1, "clients", "Connected processes."},
    {"keys", OG_METRIC_GAUGE, 1, "keys", "Keys held."},
    {"wakers", OG_METRIC_GAUGE, 1, "wakers", "Wait descriptors of async jobs."},
    {"queue_depth", OG_METRIC_GAUGE, 1, "queue_depth", "Operations waiting for the device."},
    {"in_flight", OG_METRIC_GAUGE, 1, "in_flight", "Operations on the device or being delivered."},
    {"aes_memories", OG_METRIC_GAUGE, 1, "aes_memories", "Rings and buffers shared for AES."},
    {"aes_memory_bytes", OG_METRIC_GAUGE, 1, "aes_memory_bytes", "Memory shared for AES."},
    {"batches", OG_METRIC_COUNTER, 1, "batches_total", "Batches that the device finished."},
    {"rsa_private_ops", OG_METRIC_COUNTER, 1, "rsa_private_ops_total",
     "Private RSA operations done on the device."},
    {"rsa_public_ops", OG_METRIC_COUNTER, 1, "rsa_public_ops_total",
     "Public RSA operations done on the device."},
    {"aes_bytes", OG_METRIC_COUNTER, 1, "aes_bytes_total", "AES bytes done on the device."},
    {"check_failures", OG_METRIC_COUNTER, 1, "check_failures_total",
     "Results withheld because they failed their check."},
    {"device_failures", OG_METRIC_COUNTER, 1, "device_failures_total", "Reopenings of the device."},
    {"key_evictions", OG_METRIC_COUNTER, 1, "key_evictions_total", "Keys evicted to make room."},
    {"refused_connections", OG_METRIC_COUNTER, 1, "refused_connections_total",
     "Connections refused."},
    {"queue_wait_us", OG_METRIC_COUNTER, 1000000, "queue_wait_seconds_total",
     "Time that RSA operations waited for room on the device."},
    {"batch_size", OG_METRIC_HISTOGRAM, 1, "batch_size", "RSA operations in a batch."},
    {"latency_us", OG_METRIC_HISTOGRAM, 1000000, "latency_seconds",
     "Time from an RSA operation's launch to its answer."},
    {"cpu_fallbacks", OG_METRIC_BY_REASON, 1, "cpu_fallbacks_total",
     "Operations that clients did on the CPU."},
};

const struct og_metric *og_metric_of(const struct og_status_field *field)
{
    for (size_t i = 0; i < sizeof(metrics) / sizeof(metrics[0]); i++)
        if (og_span_is(field->group.length > 0 ? field->group : field->name, metrics[i].field))
            return &metrics[i];
    return NULL;
}

size_t og_metric_width(const struct og_snapshot *snapshot, size_t first)
{
    const struct og_status_field *fields = snapshot->fields;
    size_t end = first + 1;

    while (end < snapshot->count && fields[end].group.length > 0 &&
           fields[end].group.start == fields[first].group.start)
        end++;
    return end - first;
}
