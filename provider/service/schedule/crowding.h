/* Whether the machine's cores are in demand, as far as the scheduler's thread can tell. */
#ifndef OG_SERVICE_SCHEDULE_CROWDING_H
#define OG_SERVICE_SCHEDULE_CROWDING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct og_service;

struct og_crowding {
    uint64_t turned_ns;           /* the loop's last turn; 0 after a sleep */
    uint64_t watched_ns, lost_ns; /* time spent spinning, and the part of it without a core */
    uint64_t restrained_until_ns;

    uint64_t counted_ns;
    bool many_clients;
};

/* Call at each turn of the loop. False for a while after spinning kept others from a core. */
bool og_crowding_allows_spinning(struct og_crowding *crowding, uint64_t now_ns);

/* Renews `many_clients` now and then: whether two clients or more per core have been at work. */
void og_crowding_count_clients(struct og_service *service, size_t cores);

#endif
