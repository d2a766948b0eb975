#include "client/request/spin.h"

#include <sched.h>
#include <sys/resource.h>

#include "base/bounds.h"
#include "base/wait.h"
#include "client/transport/connection.h"

#define SPIN_BEFORE_NS (160 * OG_NS_PER_US) /* covers the kernel's timer slack and the wake-up */
#define SPIN_AFTER_NS (120 * OG_NS_PER_US)
#define SHORTEST_NAP_NS (60 * OG_NS_PER_US)
/* A yield and its getrusage take 1.6 us, so this leaves the spin nine tenths of its time. */
#define YIELD_INTERVAL_NS (20 * OG_NS_PER_US)
#define SHORTEST_RESTRAINT_NS (250 * OG_NS_PER_US)
#define LONGEST_RESTRAINT_NS (500 * OG_NS_PER_MS)

/* After finding its core wanted, a thread does not spin for a while. */
static _Thread_local struct {
    uint64_t until_ns, length_ns;
} restraint;

static long preemptions(void)
{
    struct rusage usage = {0};

    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
}

/* Keeps offering the core to others. False as soon as one takes it. */
static bool spin_on_spare_core(const struct og_slot *slot, uint64_t until_ns)
{
    long before = preemptions();
    uint64_t next_yield_ns = 0;

    while (!og_slot_is_done(slot)) {
        uint64_t now_ns = og_now_ns();
        if (now_ns >= until_ns)
            break;
        if (now_ns >= next_yield_ns) {
            sched_yield();
            if (preemptions() != before)
                return false;
            next_yield_ns = now_ns + YIELD_INTERVAL_NS;
        }
        og_cpu_relax();
    }
    return true;
}

void og_spin_around(struct og_slot *slot, uint64_t due_ns, uint64_t now_ns)
{
    if (now_ns < restraint.until_ns)
        return;
    if (due_ns >= now_ns + SPIN_BEFORE_NS + SHORTEST_NAP_NS)
        og_slot_sleep(slot, due_ns - SPIN_BEFORE_NS);
    if (og_slot_is_done(slot))
        return;
    if (spin_on_spare_core(slot, due_ns + SPIN_AFTER_NS)) {
        restraint.length_ns -= restraint.length_ns / 4;
        return;
    }
    restraint.length_ns =
        og_clamp(restraint.length_ns * 4, SHORTEST_RESTRAINT_NS, LONGEST_RESTRAINT_NS);
    restraint.until_ns = og_now_ns() + restraint.length_ns;
}
