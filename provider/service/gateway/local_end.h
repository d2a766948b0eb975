/* The client's end of protocol.h, as far as a session needs it: private RSA, from one thread. */
#ifndef OG_SERVICE_GATEWAY_LOCAL_END_H
#define OG_SERVICE_GATEWAY_LOCAL_END_H

#include <stdbool.h>

#include "service/network/frames.h"

enum {
    OG_NO_SLOT = OG_SLOTS,
};

/* Written whole to a pipe that the scheduler reads. It then owns the socket. */
struct og_arrival {
    int socket;
    uint64_t user;
};

struct og_local_end {
    int socket;
    struct og_region *region;
    uint32_t submitted;
    bool owes_doorbell;
    uint16_t slots_in_use;
    uint16_t ever_used; /* slots past this take no memory */
    uint16_t spare;
    uint16_t next[OG_SLOTS]; /* after a spare slot, the next; after one in use, the caller's */
};

/*
 * Introduces a client of that user to the scheduler, with `waker` as its timerfd, and waits for
 * the welcome, unless `stop` becomes readable first. False leaves nothing to close.
 */
OG_MUST_USE bool og_local_end_open(struct og_local_end *local, int arrivals, uint64_t user,
                                   int waker, int stop);
/* Wipes what is in the slots, and has the scheduler wipe what it has yet to write there. */
void og_local_end_close(struct og_local_end *local);

/* False while the socket is full. */
OG_MUST_USE bool og_local_end_send(const struct og_local_end *local, const void *message,
                                   size_t length);

/* Needs a slot that is not in use, and returns its number. */
uint16_t og_local_end_submit(struct og_local_end *local, const struct og_wire_request *request,
                             const uint8_t *input, bool wake);
/* Shows the scheduler what was submitted. Call the second until `owes_doorbell` is false. */
void og_local_end_publish(struct og_local_end *local);
void og_local_end_ring_doorbell(struct og_local_end *local);

/* Wipes a slot that is DONE and makes it spare. Returns what `next` held for it. */
uint16_t og_local_end_recycle(struct og_local_end *local, uint16_t number);
/* Gives back the memory that a burst took, if no slot is in use. */
void og_local_end_trim(struct og_local_end *local);

#endif
