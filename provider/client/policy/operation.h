/* One RSA operation of the provider's on the device: its call, and what its route learns from it.
 */
#ifndef OG_CLIENT_POLICY_OPERATION_H
#define OG_CLIENT_POLICY_OPERATION_H

#include "client/request/call.h"

struct og_device_operation {
    struct og_call call;
    unsigned route, shard;
    unsigned in_flight; /* async jobs of its thread when it began, itself included; or 0 */
    bool many_callers;
};

/* Needs og_lock, a key that is ready, and `route` and `shard`. `waker` is NULL unless it pauses. */
OG_MUST_USE bool og_operation_open(struct og_device_operation *sent, const struct og_rsa_key *key,
                                   enum og_operation operation, const struct og_item *waker,
                                   uint64_t now_ns);

/* The rest take the lock themselves. */

void og_operation_publish(struct og_device_operation *sent, const uint8_t *input);
void og_operation_block(struct og_device_operation *sent);

/* Ends a settled one. Unless that returns OG_CPU_NONE, `output` is untouched. */
OG_MUST_USE enum og_cpu_reason og_operation_finish(struct og_device_operation *sent,
                                                   uint8_t *output, uint64_t now_ns);
/* Ends one whose answer nobody will collect. */
void og_operation_abandon(struct og_device_operation *sent);

#endif
