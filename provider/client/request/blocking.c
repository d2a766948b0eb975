#include "client/request/blocking.h"

#include <sched.h>
#include <sys/resource.h>

#include "base/bounds.h"
#include "base/wait.h"

/*
 * Waking from a futex takes about 40 us, a tenth of a quick answer. So while a core is spare, the
 * caller sleeps through most of the predicted time and spins around its end.
 */
#define SPIN_BEFORE_NS (160 * OG_NS_PER_US) /* covers the kernel's timer slack and the wake-up */
#define SPIN_AFTER_NS (120 * OG_NS_PER_US)
#define SHORTEST_NAP_NS (60 * OG_NS_PER_US)
#define LONGEST_WAIT_WORTH_A_SPIN_NS (3 * OG_NS_PER_MS)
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

static void meet_predicted_answer(const struct og_pending *pending)
{
    uint64_t due_ns = pending->started_ns + pending->predicted_ns;

    if (pending->predicted_ns >= SPIN_BEFORE_NS + SHORTEST_NAP_NS)
        og_slot_sleep(pending->slot, due_ns - SPIN_BEFORE_NS);
    if (og_slot_is_done(pending->slot))
        return;
    if (spin_on_spare_core(pending->slot, due_ns + SPIN_AFTER_NS)) {
        restraint.length_ns -= restraint.length_ns / 4;
        return;
    }
    restraint.length_ns =
        og_clamp(restraint.length_ns * 4, SHORTEST_RESTRAINT_NS, LONGEST_RESTRAINT_NS);
    restraint.until_ns = og_now_ns() + restraint.length_ns;
}

void og_block_until_settled(struct og_pending *pending)
{
    if (!pending->given_up && pending->predicted_ns != 0 &&
        pending->predicted_ns <= LONGEST_WAIT_WORTH_A_SPIN_NS &&
        pending->started_ns >= restraint.until_ns && og_connection_may_spin(pending->connection))
        meet_predicted_answer(pending);
    while (!og_pending_is_settled(pending, og_now_ns()))
        og_slot_sleep(pending->slot, pending->check_ns);
}
