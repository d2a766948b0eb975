/*
 * The answer to STATUS. Each field is listed here once: the structures, the JSON, the table and the
 * Prometheus metrics all follow from these lists. A change raises OG_PROTOCOL_VERSION.
 */
#ifndef OG_PROTOCOL_STATUS_H
#define OG_PROTOCOL_STATUS_H

#include "protocol/network_status.h"
#include "protocol/protocol.h"

/* Each line is X(kind, name, help). A name that ends in _ms or _us becomes seconds in a metric. */

/* What holds now. */
#define OG_STATUS_PRESENT(X)                                                                       \
    X(TEXT, state, "starting, ready or no_device.")                                                \
    X(TEXT, backend, "Empty unless ready.")                                                        \
    X(TEXT, device, "Empty unless ready.")                                                         \
    X(TEXT, note, "Why there is no device, or why CUDA was passed over.")                          \
    X(TEXT, socket, "The first that it listens on.")                                               \
    X(TEXT, listen, "The first address at which it serves relays.")                                \
    X(TEXT, version, "Of the service.")                                                            \
    X(ID, pid, "Of the service.")                                                                  \
    X(GAUGE, uptime_ms, "Time since the service started.")                                         \
    X(GAUGE, device_is_cpu, "Whether the device is itself a CPU.")                                 \
    X(GAUGE, device_is_shared, "Whether another process keeps the device busy.")                   \
    X(GAUGE, clients, "Connected processes.")                                                      \
    X(GAUGE, relays, "Connected relays.")                                                          \
    X(GAUGE, upstreams, "Addresses that a relay dials.")                                           \
    X(GAUGE, upstreams_ready, "Upstreams that are serving.")                                       \
    X(GAUGE, certificate_left_ms, "Time until the service's own certificate expires.")             \
    X(GAUGE, keys, "Keys held.")                                                                   \
    X(GAUGE, wakers, "Wait descriptors of async jobs.")                                            \
    X(GAUGE, queue_depth, "Operations waiting for the device.")                                    \
    X(GAUGE, in_flight, "Operations on the device or being delivered.")                            \
    X(GAUGE, aes_memories, "Rings and buffers shared for AES.")                                    \
    X(GAUGE, aes_memory_bytes, "Memory shared for AES.")

/* What has added up since the start. An operation is counted before its caller has the answer. */
#define OG_STATUS_TOTALS(X)                                                                        \
    X(COUNTER, batches, "Batches that the device finished.")                                       \
    X(COUNTER, rsa_private_ops, "Private RSA operations done on the device.")                      \
    X(COUNTER, rsa_public_ops, "Public RSA operations done on the device.")                        \
    X(COUNTER, aes_bytes, "AES bytes done on the device.")                                         \
    X(COUNTER, check_failures, "Results withheld because they failed their check.")                \
    X(COUNTER, device_failures, "Reopenings of the device.")                                       \
    X(COUNTER, key_evictions, "Keys evicted to make room.")                                        \
    X(COUNTER, refused_connections, "Connections refused.")                                        \
    X(COUNTER, refused_relays,                                                                     \
      "Network connections that failed their handshake or found no room.")                         \
    X(COUNTER, queue_wait_us, "Time that RSA operations waited for room on the device.")           \
    X(SIZES, batch_size, "RSA operations in a batch.")                                             \
    X(TIMES, latency_us, "Time from an RSA operation's launch to its answer.")                     \
    X(REASONS, cpu_fallbacks, "Operations that clients did on the CPU, as they report them.")

enum {
    OG_STATUS_TEXT_BYTES = 512,
    OG_STATUS_BOUNDS = 14,
    OG_STATUS_MOST_CLIENTS = 4096,
};

/* A bucket counts the values above the previous bound, up to its own. The last has no bound. */
struct og_status_histogram {
    uint64_t buckets[OG_STATUS_BOUNDS + 1];
    uint64_t sum;
};

/* For the kinds SIZES and TIMES. */
static const uint32_t og_batch_size_bounds[OG_STATUS_BOUNDS] = {
    1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192};
static const uint32_t og_latency_us_bounds[OG_STATUS_BOUNDS] = {
    100, 200, 300, 500, 750, 1000, 1500, 2000, 3000, 5000, 10000, 20000, 50000, 200000};

#define OG_STATUS_TEXT(name) char name[OG_STATUS_TEXT_BYTES]
#define OG_STATUS_ID(name) uint64_t name
#define OG_STATUS_GAUGE(name) uint64_t name
#define OG_STATUS_COUNTER(name) uint64_t name
#define OG_STATUS_SIZES(name) struct og_status_histogram name
#define OG_STATUS_TIMES(name) struct og_status_histogram name
#define OG_STATUS_REASONS(name) uint64_t name[OG_CPU_REASONS]
#define OG_STATUS_MEMBER(kind, name, help) OG_STATUS_##kind(name);

struct og_status_totals {
    OG_STATUS_TOTALS(OG_STATUS_MEMBER)
};

struct og_status {
    struct og_message header;
    OG_STATUS_PRESENT(OG_STATUS_MEMBER)
    struct og_status_totals totals;
    uint64_t asker_pid;   /* in the service's namespace, as are all ids here; 0 if outside it */
    uint64_t client_rows; /* written to the memfd that came with the question */
    uint64_t peer_rows;
    struct og_status_peer peers[OG_STATUS_MOST_PEERS]; /* upstreams if there are any, else relays */
};

/* Root gets a row for every connection, and another user for its own. */
struct og_status_client {
    uint64_t pid, uid;
    uint64_t rsa_private_ops, rsa_public_ops, aes_bytes; /* on the device */
    uint64_t cpu_ops, last_cpu_reason;                   /* as the client reports them */
};

#endif
