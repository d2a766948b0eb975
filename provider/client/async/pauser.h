/* What the client needs from the async job that is calling it. No call is made under og_lock. */
#ifndef OG_CLIENT_ASYNC_PAUSER_H
#define OG_CLIENT_ASYNC_PAUSER_H

#include <stdbool.h>

struct og_waker;

/* A wait context holds at most one waker under each `key`. */
struct og_pauser {
    /* The calling job's wait context. */
    void *(*context)(void);
    struct og_waker *(*find)(void *context, const void *key);
    /* The context calls og_waker_detach when it is freed. */
    bool (*attach)(void *context, const void *key, int fd, struct og_waker *waker);
    /* Withdraws the descriptor, without calling og_waker_detach. */
    void (*withdraw)(void *context, const void *key);
    /*
     * May return without having paused, when the host has blocked pausing. It can tell, and returns
     * false, only if there has been no pause since the last attach.
     */
    bool (*pause)(void *context);
};

/* Also reclaims whatever the context's jobs left in flight, since they will never resume. */
void og_waker_detach(struct og_waker *waker, const void *context);

#endif
