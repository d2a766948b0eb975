/* A limit that all connections share, and that no few of them can use up. */
#ifndef OG_SERVICE_SCHEDULE_BUDGET_H
#define OG_SERVICE_SCHEDULE_BUDGET_H

#include <stdbool.h>
#include <stddef.h>

enum {
    OG_BUDGET_SMALL_SHARE = 16,
    /* In a service for several users, one holds at most this many times what it leaves. */
    OG_HELD_PER_VACANCY = 3,
};

struct og_budget {
    size_t limit;
    size_t used;
};

/* The last quarter is kept for connections that hold little. `held` is what this one holds. */
static inline bool og_budget_allows(const struct og_budget *budget, size_t held)
{
    return budget->used < budget->limit - (held < OG_BUDGET_SMALL_SHARE ? 0 : budget->limit / 4);
}

#endif
