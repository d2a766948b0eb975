/*
 * The choice between CPU and device for one kind of work: an operation, a key size, and whether the
 * caller can pause. Pure: the caller supplies every time, and does the locking.
 *
 * A side's cost is the time for which one operation keeps its thread from other operations. The
 * cheaper side serves. The other is measured now and then in a trial, during which it gets all the
 * work: async jobs show their number only while each of them pauses. So a trial that the
 * device has lost says little about a heavier load, and a surge brings the next one forward.
 */
#ifndef OG_CLIENT_POLICY_ROUTE_H
#define OG_CLIENT_POLICY_ROUTE_H

#include <stdbool.h>
#include <stdint.h>

#include "client/policy/pace.h"

enum og_side {
    OG_SIDE_CPU,
    OG_SIDE_DEVICE,
};

struct og_cpu_sample {
    uint64_t started_ns, finished_ns;
    unsigned weight; /* how many operations this one stands for */
    uint64_t gap_ns; /* from the end of an operation to the thread's next one; 0 if unknown */
    bool may_pause;
};

struct og_device_sample {
    uint64_t started_ns, finished_ns;
    uint64_t predicted_ns; /* the service's share of that time; 0 if unknown */
    unsigned in_flight;    /* on the caller's thread, this one included */
    bool many_callers;     /* the service has several callers for each core */
    bool failed;           /* so the CPU does the work as well */
};

/* Samples of one side. Its cost is time_ns / shares. */
struct og_window {
    uint64_t opened_ns;
    uint64_t time_ns, shares, samples;
    uint64_t fastest_ns, most_shares;
    uint64_t slowest_ns, slowest_shares;
};

/* All zeros is a route that has seen nothing. */
struct og_route {
    enum og_side serving;
    uint64_t cost_ns[2]; /* by side; 0 until measured */
    uint64_t cpu_fastest_ns;
    uint64_t cpu_usual_ns; /* close to a median */
    uint64_t gap_ns;
    struct og_pace pace; /* while the CPU serves callers that may pause */

    struct og_window window, previous;
    uint64_t phase_started_ns; /* earlier operations say nothing about the present side */

    bool in_trial;
    bool warm;       /* the trial's first operation has finished */
    bool promising;  /* the device's best round trip in this trial is far quicker than the CPU */
    unsigned losses; /* trials lost in a row */
    uint64_t work_until_trial_ns; /* work that the serving side does before the next trial */
    uint64_t spared_by_surge_ns;  /* of that work */
    uint64_t synced_trial_ns;     /* the next trial while cores are crowded */
};

enum og_side og_route_choose(struct og_route *route, uint64_t now_ns);

void og_route_add_cpu(struct og_route *route, const struct og_cpu_sample *sample);
void og_route_add_device(struct og_route *route, const struct og_device_sample *sample);

/*
 * While the CPU works, one operation in this many needs timing. A power of two, at most 128.
 * `quiet` is the load meter's.
 */
unsigned og_route_stride(const struct og_route *route, bool quiet);

#endif
