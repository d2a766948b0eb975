/*
 * A GPU that another process also uses. The driver gives the whole card to one process at a time,
 * so each turn of ours stops the neighbour for a kernel's time, however few operations it holds.
 * The scheduler then launches in rounds, and rests between them while requests gather.
 */
#ifndef OG_SERVICE_SCHEDULE_SHARING_H
#define OG_SERVICE_SCHEDULE_SHARING_H

#include <stdbool.h>
#include <stdint.h>

struct og_service;

/* All zeros is a device that is ours alone. */
struct og_sharing {
    bool is_shared;
    uint32_t slow_pings; /* a bit for each, the latest lowest */
    uint64_t pinged_ns, next_ping_ns;
    uint64_t ping_seen_out_ns; /* 0 once it has returned */

    uint64_t round_began_ns; /* when the device turned to us; 0 between rounds */
    uint64_t rest_ns, rest_until_ns;
};

/* Once in each turn of the loop, between polling and launching. Whether RSA may be launched. */
bool og_sharing_allows_launch(struct og_service *service);

#endif
