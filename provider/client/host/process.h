/*
 * Noticing a fork. No handler is registered: handlers run in an order that the host does not
 * expect, and _Fork and clone skip them. Instead a child finds out at its first call, and starts
 * afresh.
 *
 * Another thread may have been anywhere at the fork. So a child takes no inherited lock, follows no
 * inherited list but that of the clients, and leaks what it cannot safely free.
 */
#ifndef OG_CLIENT_HOST_PROCESS_H
#define OG_CLIENT_HOST_PROCESS_H

/*
 * Differs between a process and its children: what carries an older one belongs to an ancestor.
 * Call it, or og_lock, before touching anything that a child begins afresh.
 */
unsigned og_generation(void);

/* One thread runs `reset` within og_generation, while the others wait. */
void og_on_first_call_after_fork(void (*reset)(void));

/*
 * Has the kernel mark each child, which spares every later og_generation a call to getpid. Takes
 * mmap and madvise, which a sandbox may forbid.
 */
void og_watch_forks_cheaply(void);

#endif
