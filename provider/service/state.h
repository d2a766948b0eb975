/* What the scheduler's thread owns. The other threads see only what they are handed. */
#ifndef OG_SERVICE_STATE_H
#define OG_SERVICE_STATE_H

#include "service/device/keys.h"
#include "service/device/memories.h"
#include "service/peers/access.h"
#include "service/peers/closer.h"
#include "service/peers/wakers.h"
#include "service/schedule/aes_scheduler.h"
#include "service/schedule/crowding.h"
#include "service/schedule/doze.h"
#include "service/schedule/forecast.h"
#include "service/schedule/sharing.h"

enum og_connection_stage {
    OG_CONNECTION_GREETING,
    OG_CONNECTION_SERVING,
    OG_CONNECTION_LEAVING, /* hung up on; freed when its last batch is back */
    OG_CONNECTION_STAGES,
};

struct og_connection {
    struct og_region *region; /* NULL before HELLO */
    uint32_t consumed;        /* ring entries */
    enum og_connection_stage stage;
    uint64_t heard_ns; /* when it connected, rang or last published */
    bool watched;
    TAILQ_ENTRY(og_connection) in_watched;
    TAILQ_ENTRY(og_connection) in_stage;
    int socket;
    pid_t pid;
    int owner_watch;   /* a pidfd, or -1 */
    uint32_t releases; /* the region's, when last swept */
    size_t tasks;      /* queued or in flight */
    struct og_keyring keyring;
    struct og_wakers wakers;
    struct og_backlog backlog;
    struct og_predictions told;
    bool told_many_clients;
    size_t aes_tasks; /* among `tasks` */
    struct og_memory_table memories;
};

TAILQ_HEAD(og_connection_list, og_connection);

struct og_scheduler {
    struct og_flight flights[OG_BACKEND_MAX_BATCHES];
    struct og_flight *spare;
    struct og_flight *running[OG_BACKEND_MAX_BATCHES]; /* oldest first */
    size_t running_count;
    size_t busy_count; /* running or being delivered */
    size_t in_flight;  /* operations */
    unsigned next_lane;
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
    uint64_t patrol_ns;
    pid_t first_turned_away; /* for want of a device, or else its starter; or 0 */
    bool gives_way;          /* to a service that another program will start */

    struct og_connection_list connections[OG_CONNECTION_STAGES]; /* oldest first */
    size_t connection_counts[OG_CONNECTION_STAGES];
    size_t max_clients;
    struct og_connection_list watched; /* whose rings are scanned */
    size_t watched_count;
    struct og_budget wakers;

    struct og_device *device;
    struct og_device_news news; /* the latest */
    struct og_keys keys;
    struct og_queue queue;
    struct og_scheduler scheduler;
    struct og_delivery delivery;
    struct og_forecast forecast;
    struct og_crowding crowding;
    struct og_doze doze;
    struct og_sharing sharing;
    struct og_service_counters counters;
    struct og_memories memories;
    struct og_aes_scheduler aes;
};

#endif
