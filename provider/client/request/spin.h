/*
 * Waking from a futex takes about 40 us, a fifth of a quick answer. So while a core is spare, a
 * caller sleeps through most of the expected time and spins around its end.
 */
#ifndef OG_CLIENT_REQUEST_SPIN_H
#define OG_CLIENT_REQUEST_SPIN_H

#include "protocol/protocol.h"

/* Returns at the answer, or soon after `due_ns`, or as soon as another thread wants the core. */
void og_spin_around(struct og_slot *slot, uint64_t due_ns, uint64_t now_ns);

#endif
