/*
 * A signal does not say whether it was sent to this process or to its group. So an idle process in
 * the group blocks all signals, and shows which it got too. It is `cat`, because a copy of this
 * program would also get what is sent to all of that name.
 */
#ifndef OG_TOOLS_RUN_WITNESS_H
#define OG_TOOLS_RUN_WITNESS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct og_witness {
    pid_t pid; /* 0 if there is none */
    int input; /* it ends when this is closed */
    uint64_t seen;
};

/* It inherits the mask, so block the signals first. */
void og_witness_start(struct og_witness *witness);
void og_witness_stop(struct og_witness *witness);

/* Ask once for each signal that this process takes. False if there is no telling. */
bool og_witness_saw(struct og_witness *witness, int signal);

#endif
