/* The threads of one call. Each claims runs, keeps many in flight, and ends them in order. */
#ifndef OG_LIBRARY_RSA_TEAM_H
#define OG_LIBRARY_RSA_TEAM_H

#include "library/rsa/run.h"

/* Decides whether the device is worth asking, and gives every message its status. */
void og_rsa_call_perform(struct og_rsa_call *call);

#endif
