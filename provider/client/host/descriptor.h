/*
 * Descriptors in someone else's process. The host may close ours and reuse their numbers, so each
 * is recognised before it is used or closed.
 */
#ifndef OG_CLIENT_HOST_DESCRIPTOR_H
#define OG_CLIENT_HOST_DESCRIPTOR_H

#include <stdbool.h>
#include <sys/types.h>

struct og_socket {
    int fd; /* -1 once closed, by us or by the host */
    dev_t device;
    ino_t inode;
};

/* Takes `fd` over, and closes it on failure. */
bool og_socket_adopt(struct og_socket *socket, int fd);
bool og_socket_is_ours(struct og_socket *socket);
void og_socket_close(struct og_socket *socket);

/* A disarmed, non-blocking timerfd, or -1. */
int og_timer_open(void);
/* Whether it is readable, or becomes so within that time. */
bool og_timer_has_fired(int fd, int within_ms);
/* Tells our timers from the host's descriptors, but not from one another. */
bool og_timer_is_ours(int fd);

#endif
