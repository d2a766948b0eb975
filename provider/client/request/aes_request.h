/* One AES request in a slot, and the counts of a process's AES work. */
#ifndef OG_CLIENT_REQUEST_AES_REQUEST_H
#define OG_CLIENT_REQUEST_AES_REQUEST_H

#include "client/transport/link.h"

/* In place of a reason for the CPU: there is none. */
#define OG_NO_REASON OG_CPU_REASONS

/* Bytes. Needs no lock. */
struct og_aes_counters {
    _Atomic uint64_t device;
    _Atomic uint64_t cpu[OG_CPU_REASONS];
};

struct og_client;

/* Needs og_lock. Like og_link_check, and also notices a service that has died in silence. */
struct og_readiness og_aes_check_link(struct og_client *client, uint64_t now_ns);

/* Needs og_lock. The slot is new or DONE. */
void og_aes_publish(struct og_connection *connection, struct og_slot *slot,
                    const struct og_aes_request *request);

/* How long work on that many bytes may take before the service counts as stalled. */
uint64_t og_aes_patience_ns(const struct og_connection *connection, uint64_t bytes);

/* These two take og_lock themselves. OG_NO_REASON while an answer may still come. */
enum og_cpu_reason og_aes_check_hope(struct og_connection *connection, uint64_t deadline_ns,
                                     uint64_t now_ns);
/* Blocks. OG_NO_REASON once the slot is DONE. */
enum og_cpu_reason og_aes_await(struct og_connection *connection, struct og_slot *slot,
                                uint64_t deadline_ns);
/* Before og_aes_await, where the answer's time is known: sleeps until near it, then spins. */
void og_aes_meet(const struct og_connection *connection, struct og_slot *slot, uint64_t due_ns);
/* For a slot that is DONE. OG_NO_REASON if its destination holds what the label says. */
enum og_cpu_reason og_aes_judge(const struct og_slot *slot, const struct og_aes_label *label);

/* Needs og_lock. Wipes the key and gives the slot up, answered or not. */
void og_aes_leave_slot(struct og_connection *connection, struct og_slot *slot, bool overdue);

/* Where to make the next spot check. Faults do not adapt, so this need not be secret. */
static inline uint32_t og_next_spot(uint64_t *state)
{
    *state = *state * UINT64_C(0xd1342543de82ef95) + 1;
    return (uint32_t)(*state >> 32);
}

/* Between two looks at a service that is not ready yet. */
void og_aes_nap(uint64_t waited_ns);

#endif
