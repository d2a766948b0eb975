/* Whether the machine's cores are in demand, as far as the scheduler's thread can tell. */
#ifndef OG_SERVICE_SCHEDULE_CORE_DEMAND_H
#define OG_SERVICE_SCHEDULE_CORE_DEMAND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct og_peer_connection_list;

struct og_core_demand {
    bool is_relay;                /* then answers wake the loop, and it loses little by sleeping */
    uint64_t last_turn_ns;        /* the loop's last turn; 0 after a sleep */
    uint64_t watched_ns, lost_ns; /* time spent spinning, and the part of it without a core */
    uint64_t no_spinning_until_ns;

    uint64_t counted_ns;
    bool caller_for_each_core, many_callers;
};

/* Call at each turn of the loop. False while spinning is likely to keep others from a core. */
bool og_core_demand_allows_spinning(struct og_core_demand *core_demand, uint64_t now_ns);

/* Renews now and then whether one thread per core, and whether two or more, have been at work. */
void og_core_demand_count_callers(struct og_core_demand *core_demand,
                                  const struct og_peer_connection_list *serving, size_t cores,
                                  uint64_t now_ns);

#endif
