/* What the scheduler's thread owns. The other threads see only what they are handed. */
#ifndef OG_SERVICE_STATE_H
#define OG_SERVICE_STATE_H

#include "service/device/keys.h"
#include "service/device/memories.h"
#include "service/peers/access.h"
#include "service/peers/closer.h"
#include "service/peers/watch_list.h"
#include "service/schedule/aes_scheduler.h"
#include "service/schedule/core_demand.h"
#include "service/schedule/forecast.h"
#include "service/schedule/sharing.h"
#include "service/schedule/timed_sleep.h"
#include "service/status/refusals.h"

struct og_scheduler {
    struct og_flight flights[OG_BACKEND_MAX_BATCHES];
    struct og_flight *spare;
    struct og_flight *running[OG_BACKEND_MAX_BATCHES]; /* oldest first */
    size_t running_count;
    size_t busy_count; /* running or being delivered */
    size_t in_flight;  /* operations */
    unsigned next_class;
};

struct og_service {
    const struct og_service_options *options;
    uint64_t started_ns;
    uint64_t now_ns; /* as of this turn of the loop */
    int epoll;
    uint64_t accept_again_ns; /* 0 while accepting */
    struct og_access access;
    struct og_closer closer;
    int owners; /* an epoll descriptor, readable when a client's process has ended */
    uint64_t next_sweep_ns;
    pid_t first_turned_away; /* for want of a device, or else its starter; or 0 */
    bool gives_way;          /* to a service that another program will start */

    struct og_peer_connection_list connections[OG_PEER_STAGES]; /* oldest first */
    size_t connection_counts[OG_PEER_STAGES];
    size_t max_clients; /* with the relays */
    bool limits_users;
    struct og_watch_list watched;
    struct og_budget wakers;

    /* Each is NULL unless the options ask for it. */
    struct og_tls *tls;
    struct og_gateway *gateway;
    struct og_relay *relay;
    size_t max_relays;

    struct og_device *device;
    struct og_device_state device_state; /* the latest */
    struct og_keys keys;
    struct og_queue queue;
    struct og_scheduler scheduler;
    struct og_delivery delivery;
    struct og_forecast forecast;
    struct og_core_demand core_demand;
    struct og_timed_sleep timed_sleep;
    struct og_sharing sharing;
    struct og_status_totals counters; /* cpu_fallbacks has only those of departed clients */
    struct og_refusals refusals;
    struct og_memories memories;
    struct og_aes_scheduler aes;
};

#endif
