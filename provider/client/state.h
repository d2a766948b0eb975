/* What the client's own files know of a client. Fields need og_lock unless they say otherwise. */
#ifndef OG_CLIENT_STATE_H
#define OG_CLIENT_STATE_H

#include "client/aes/keystream_buffer.h"
#include "client/client.h"
#include "client/counters.h"
#include "client/policy/load_meter.h"
#include "client/policy/route.h"
#include "client/policy/thread_census.h"
#include "client/transport/link.h"

enum {
    OG_WORK_KINDS = OG_OPERATIONS * OG_SIZE_BUCKETS,
    /* For each kind of work, one for callers that block and then one for those that can pause. */
    OG_ROUTES = OG_WORK_KINDS * 2,
    /* OpenSSL never frees a job that is not resumed, and remote peers can cause that at will. */
    OG_MOST_ABANDONED_JOBS = 2048,
};

/* The async jobs of a thread. Read without the lock. */
struct og_thread_shard {
    alignas(OG_CACHE_LINE) _Atomic unsigned in_flight;
};

/* What a forked child begins afresh. */
struct og_activity {
    uint64_t next_report_ns, reported[OG_CPU_REASONS];
    struct og_thread_shard shards[OG_THREAD_SHARDS];
    struct og_load_meter load;
    struct og_thread_census threads;
    struct og_route routes[OG_ROUTES];
    struct og_load_meter aes_load;
    struct og_buffer_pool keystream_buffers;
};

struct og_client {
    /* Read without the lock. */
    struct og_settings settings;
    /* See offload.c for these two. */
    _Atomic uint32_t quiet_strides[OG_WORK_KINDS];
    _Atomic uint32_t shortcuts[OG_ROUTES];

    alignas(OG_CACHE_LINE) _Atomic unsigned references;
    struct og_client *_Atomic next;
    _Atomic bool totals_are_logged;
    struct og_trust trust; /* used by the one thread that is dialling */
    struct og_link link;
    struct og_activity activity;

    struct og_counters counters; /* needs no lock */
};

/* Needs no lock. og_client_free drops the reference, and takes the lock itself. */
void og_client_retain(struct og_client *client);

#endif
