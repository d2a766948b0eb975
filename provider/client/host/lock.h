/*
 * The lock over the clients, connections and tables of a process. It is never held across a wait, a
 * dial, a spawn, a pause or a call into the host program. A forked child gets a new one.
 */
#ifndef OG_CLIENT_HOST_LOCK_H
#define OG_CLIENT_HOST_LOCK_H

#include <assert.h>
#include <pthread.h>
#include <stdbool.h>

#include "client/host/process.h"

/* Holding it also holds off thread cancellation. */
void og_lock(void);
void og_unlock(void);

/* Only in a build with assertions. */
bool og_holds_lock(void);
#define og_assert_locked() assert(og_holds_lock())

/* In a forked child, before anything takes it. */
void og_lock_reset(void);

/*
 * No call into the client is a cancellation point. So outside og_lock, this pair surrounds whatever
 * opens, closes, reads or polls. A job must not pause between the two.
 */
static inline int og_hold_cancellation(void)
{
    int hosts_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &hosts_state);
    return hosts_state;
}

static inline void og_restore_cancellation(int hosts_state)
{
    pthread_setcancelstate(hosts_state, NULL);
}

#endif
