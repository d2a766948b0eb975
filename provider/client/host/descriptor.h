/*
 * Descriptors in someone else's process. The host may close ours and reuse their numbers, so each
 * is recognised before it is used or closed.
 */
#ifndef OG_CLIENT_HOST_DESCRIPTOR_H
#define OG_CLIENT_HOST_DESCRIPTOR_H

#include <stdbool.h>
#include <sys/types.h>

struct og_descriptor {
    int fd; /* -1 once closed, by us or by the host */
    dev_t device;
    ino_t inode;
};

/* Takes `fd` over, and closes it on failure. */
bool og_descriptor_adopt(struct og_descriptor *descriptor, int fd);
bool og_descriptor_is_ours(struct og_descriptor *descriptor);
void og_descriptor_close(struct og_descriptor *descriptor);

/* A disarmed, non-blocking timerfd, or -1. */
int og_timer_open(void);
/* Whether it is readable, or becomes so within that time. */
bool og_timer_has_fired(int fd, int within_ms);
/* Tells our timers from the host's descriptors, but not from one another. */
bool og_timer_is_ours(int fd);

#endif
