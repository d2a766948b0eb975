/* What the service keeps for one client. */
#ifndef OG_SERVICE_PEERS_PEER_CONNECTION_H
#define OG_SERVICE_PEERS_PEER_CONNECTION_H

#include "service/device/keys.h"
#include "service/device/memories.h"
#include "service/peers/wakers.h"
#include "service/schedule/forecast.h"

enum og_peer_stage {
    OG_PEER_GREETING,
    OG_PEER_SERVING,
    OG_PEER_LEAVING, /* hung up on; freed when its last batch is back */
    OG_PEER_STAGES,
};

struct og_peer_connection {
    struct og_region *region; /* NULL before HELLO */
    uint32_t consumed;        /* ring entries */
    enum og_peer_stage stage;
    uint64_t heard_ns; /* when it connected, rang or last published */
    bool watched;
    TAILQ_ENTRY(og_peer_connection) in_watched;
    TAILQ_ENTRY(og_peer_connection) in_stage;
    int socket;
    bool is_relay; /* the gateway speaks for one here */
    pid_t pid;
    int owner_watch;   /* a pidfd, or -1 */
    uint32_t releases; /* the region's, when last swept */
    size_t tasks;      /* queued or in flight */
    uint64_t rsa_done[OG_OPERATIONS], aes_bytes_done;
    struct og_keyring keyring;
    struct og_wakers wakers;
    struct og_backlog backlog;
    struct og_predictions told;
    bool told_many_callers;
    size_t aes_tasks; /* among `tasks` */
    struct og_memory_table memories;
};

TAILQ_HEAD(og_peer_connection_list, og_peer_connection);

#endif
