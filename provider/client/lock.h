/*
 * The one lock over the clients, connections and tables of a process. It is never held across a
 * wait, a pause or a call into the host program, so fork can take it and hand the child a
 * consistent state. Holding it also holds off thread cancellation.
 */
#ifndef OG_CLIENT_LOCK_H
#define OG_CLIENT_LOCK_H

void og_lock(void);
void og_unlock(void);

/* Differs between a process and its children: what carries an older one belongs to an ancestor. */
unsigned og_generation(void);
void og_next_generation(void);

#endif
