/* Whether a process does enough RSA to be worth a connection. Pure: the caller supplies times. */
#ifndef OG_CLIENT_POLICY_LOAD_METER_H
#define OG_CLIENT_POLICY_LOAD_METER_H

#include <stdbool.h>
#include <stdint.h>

/* A leaky bucket of CPU time. All zeros is a process that has done nothing. */
struct og_load_meter {
    uint64_t level_ns;
    uint64_t updated_ns;
    bool sustained;
};

/* `work_ns` is what the operation took, or would have taken, on the CPU. */
void og_load_meter_add(struct og_load_meter *meter, uint64_t work_ns, uint64_t now_ns);
bool og_load_meter_is_sustained(struct og_load_meter *meter, uint64_t now_ns);
/* Whether the load, when last looked at, was too far from sustained to need watching closely. */
bool og_load_meter_is_quiet(const struct og_load_meter *meter);

#endif
