#include "client/policy/route.h"

#include "base/bounds.h"
#include "base/wait.h"

/* Several of the scheduler's time slices, so that waiting for a core shows in the mean. */
#define WINDOW_NS (32 * OG_NS_PER_MS)
/* About ten RSA-2048 signatures, on either side. */
#define SHORT_TRIAL_NS (4 * OG_NS_PER_MS)
#define LONGEST_TRIAL_NS (8 * WINDOW_NS)
#define LEAST_WORK_BETWEEN_TRIALS_NS (64 * OG_NS_PER_MS)
/* Timing an operation costs about 150 ns, which this much work dilutes to nothing. */
#define WORK_PER_TIMING_NS (128 * OG_NS_PER_US)
/* After an idle spell it costs 7 us, in cache misses. Stays below the load meter's largest step. */
#define QUIET_WORK_PER_TIMING_NS (4 * OG_NS_PER_MS)
/* Below this, sleeping and waking cost too much of what a blocking caller would save. */
#define WORTH_A_SLEEP_NS (80 * OG_NS_PER_US)
/* With a core each, 99 callers in 100 have their answer within this time of the service's. */
#define WAKING_NS (100 * OG_NS_PER_US)

enum {
    /* Lost trials take at most one part in this many of the time. */
    TRIAL_BUDGET = 200,
    /* How much sooner a trial comes after a surge, or if the last figures favour the other side. */
    EARLY_TRIAL_SPEEDUP = 16,
    MOST_DOUBLINGS = 5,
    /*
     * Under a steady stream of async jobs, the device's cost is the time between them. Beyond this
     * many times the CPU's cost, the thread has no backlog that offload could clear.
     */
    WITHIN_REACH = 4,
    PATIENT_TRIALS = 2,
    FEWEST_SAMPLES = 3,
    ENOUGH_SAMPLES = 8,
    LARGEST_STRIDE = 128,
    /* Synchronised trials fall on multiples of these powers of two, in ns: 0.27 s and 4.3 s. */
    NEAREST_SYNC_BITS = 28,
    FARTHEST_SYNC_BITS = 32,
};

static enum og_side other_side(enum og_side side)
{
    return side == OG_SIDE_CPU ? OG_SIDE_DEVICE : OG_SIDE_CPU;
}

static enum og_side working_side(const struct og_route *route)
{
    return route->in_trial ? other_side(route->serving) : route->serving;
}

/* The device must win by 5% to take over, and gives way as soon as it loses. */
static bool beats_serving_side(const struct og_route *route)
{
    uint64_t cpu_ns = route->cost_ns[OG_SIDE_CPU];
    uint64_t device_ns = route->cost_ns[OG_SIDE_DEVICE];

    return route->serving == OG_SIDE_CPU ? device_ns * 20 < cpu_ns * 19 : cpu_ns < device_ns;
}

/*
 * More callers than cores: when last measured, the CPU's mean time was far above its usual time.
 * Its best time is no yardstick, since a busy sibling hyperthread alone adds half.
 */
static bool is_crowded(const struct og_route *route)
{
    return route->cost_ns[OG_SIDE_CPU] * 2 > route->cpu_usual_ns * 3;
}

static void add_to_window(struct og_window *window, uint64_t time_ns, uint64_t shares,
                          uint64_t elapsed_ns)
{
    if (window->samples++ == 0 || elapsed_ns < window->fastest_ns)
        window->fastest_ns = elapsed_ns;
    if (time_ns > window->slowest_ns) {
        window->slowest_ns = time_ns;
        window->slowest_shares = shares;
    }
    window->most_shares = og_max(window->most_shares, shares);
    window->time_ns += time_ns;
    window->shares += shares;
}

static uint64_t mean_cost(const struct og_window *window)
{
    return og_max(window->time_ns / window->shares, 1);
}

/* One interruption would decide a short trial, so the slowest of its samples is left out. */
static uint64_t trimmed_cost(const struct og_window *window)
{
    uint64_t shares = window->shares - window->slowest_shares;

    return og_max((window->time_ns - window->slowest_ns) / og_max(shares, 1), 1);
}

/* Whether the window has seen every job in flight come round `rounds` times. */
static bool covers_rounds(const struct og_route *route, uint64_t rounds)
{
    const struct og_window *window = &route->window;

    return working_side(route) == OG_SIDE_CPU ||
           window->samples >= rounds * (window->shares / window->samples);
}

static void begin_phase(struct og_route *route, bool in_trial, uint64_t now_ns)
{
    route->in_trial = in_trial;
    route->warm = !in_trial;
    route->promising = false;
    route->phase_started_ns = now_ns;
    route->window = (struct og_window){.opened_ns = now_ns};
    og_pace_begin_span(&route->pace, now_ns);
}

/*
 * Preemptions are rare and long, so the CPU's cost is a mean over the last few windows. The device
 * is judged by the better of two, so that a single hiccup does not unseat it.
 */
static void close_window(struct og_route *route, uint64_t now_ns)
{
    struct og_window *window = &route->window;
    const struct og_window *previous = route->previous.samples > 0 ? &route->previous : window;

    if (route->serving == OG_SIDE_DEVICE) {
        route->cost_ns[OG_SIDE_DEVICE] = og_min(mean_cost(window), mean_cost(previous));
    } else {
        uint64_t kept_shares = previous->shares * 2 / 3;
        window->time_ns += mean_cost(previous) * kept_shares;
        window->shares += kept_shares;
        route->cost_ns[OG_SIDE_CPU] = mean_cost(window);
        route->cpu_fastest_ns = og_max(og_min(window->fastest_ns, previous->fastest_ns), 1);
    }
    route->previous = *window;
    *window = (struct og_window){.opened_ns = now_ns};
}

static void continue_serving(struct og_route *route, uint64_t work_ns, uint64_t now_ns)
{
    const struct og_window *window = &route->window;

    route->work_until_trial_ns =
        og_excess(route->work_until_trial_ns,
                  beats_serving_side(route) ? work_ns * EARLY_TRIAL_SPEEDUP : work_ns);
    if (window->samples >= FEWEST_SAMPLES && now_ns >= window->opened_ns + WINDOW_NS &&
        covers_rounds(route, 2))
        close_window(route, now_ns);
}

/*
 * What one process measures on crowded cores depends on where the others work. All share the
 * monotonic clock, so trials on its round numbers compare "all on the CPU" with "all on the
 * device".
 */
static uint64_t next_synced_trial(const struct og_route *route, uint64_t now_ns)
{
    uint64_t bits = FARTHEST_SYNC_BITS;

    if (route->serving == OG_SIDE_CPU && (route->losses == 0 || route->promising))
        bits = og_min(NEAREST_SYNC_BITS + 2 * og_excess(route->losses, 1), bits);
    return ((now_ns >> bits) + 1) << bits;
}

static bool is_within_reach(const struct og_route *route, uint64_t device_cost_ns)
{
    return device_cost_ns < WITHIN_REACH * route->cost_ns[OG_SIDE_CPU];
}

/*
 * Jobs that overlapped and lost narrowly are near a load that the CPU cannot carry, and the rise to
 * it is too small to show as a surge. So their trials begin often, and only then meet the budget.
 * That does not go for a fixed number of jobs, which would lose the same way each time.
 */
static uint64_t work_after_loss(const struct og_route *route)
{
    const struct og_window *window = &route->window;
    const uint64_t in_flight = window->shares / window->samples;
    const bool varied = window->most_shares > in_flight;
    const uint64_t excess_ns =
        og_excess(route->cost_ns[working_side(route)], route->cost_ns[route->serving]);
    const uint64_t budget_ns = excess_ns * (window->samples + in_flight) * TRIAL_BUDGET;

    if (route->serving == OG_SIDE_CPU && in_flight > 1 && varied &&
        is_within_reach(route, route->cost_ns[OG_SIDE_DEVICE]))
        return og_max(budget_ns >> (MOST_DOUBLINGS - route->losses), LEAST_WORK_BETWEEN_TRIALS_NS);
    return og_max(budget_ns, LEAST_WORK_BETWEEN_TRIALS_NS << route->losses);
}

static void end_trial(struct og_route *route, uint64_t now_ns)
{
    if (beats_serving_side(route)) {
        route->serving = other_side(route->serving);
        route->previous = route->window;
        route->losses = 0;
        route->work_until_trial_ns = LEAST_WORK_BETWEEN_TRIALS_NS;
    } else {
        route->losses = og_min(route->losses + 1, MOST_DOUBLINGS);
        route->work_until_trial_ns = work_after_loss(route);
    }
    route->spared_by_surge_ns =
        route->work_until_trial_ns - route->work_until_trial_ns / EARLY_TRIAL_SPEEDUP;
    route->synced_trial_ns = next_synced_trial(route, now_ns);
    begin_phase(route, false, now_ns);
}

static bool short_trial_is_over(const struct og_route *route, uint64_t elapsed_ns)
{
    if (elapsed_ns >= WINDOW_NS)
        return true;
    return route->window.samples >= ENOUGH_SAMPLES && covers_rounds(route, 2) &&
           (elapsed_ns >= SHORT_TRIAL_NS ||
            trimmed_cost(&route->window) > 2 * route->cost_ns[route->serving]);
}

static bool long_trial_is_over(const struct og_route *route, uint64_t elapsed_ns)
{
    return elapsed_ns >= (route->window.samples >= 2 * ENOUGH_SAMPLES ? WINDOW_NS : 3 * WINDOW_NS);
}

static void continue_trial(struct og_route *route, uint64_t now_ns)
{
    struct og_window *window = &route->window;
    uint64_t elapsed_ns = og_excess(now_ns, window->opened_ns);
    bool crowded = is_crowded(route);

    if (window->samples < FEWEST_SAMPLES || !covers_rounds(route, 1) ||
        !(crowded ? long_trial_is_over(route, elapsed_ns) : short_trial_is_over(route, elapsed_ns)))
        return;

    route->cost_ns[working_side(route)] = crowded ? mean_cost(window) : trimmed_cost(window);
    if (working_side(route) == OG_SIDE_CPU)
        route->cpu_fastest_ns = og_max(window->fastest_ns, 1);

    else if (window->fastest_ns * 2 < route->cost_ns[OG_SIDE_CPU])
        route->promising = true;

    /* The first to try the device finds the service waiting for a core, until the others follow. */
    if (crowded && route->promising && route->losses < PATIENT_TRIALS &&
        !beats_serving_side(route) && now_ns < route->phase_started_ns + LONGEST_TRIAL_NS)
        *window = (struct og_window){.opened_ns = now_ns};
    else
        end_trial(route, now_ns);
}

/* A trial's first round finds caches cold and the service asleep, and does not count. */
static bool accepts_sample(struct og_route *route, enum og_side side, uint64_t started_ns,
                           uint64_t finished_ns)
{
    if (side != working_side(route) || started_ns < route->phase_started_ns)
        return false;
    if (route->warm)
        return true;
    route->warm = true;
    route->phase_started_ns = finished_ns;
    route->window.opened_ns = finished_ns;
    return false;
}

static bool trial_is_due(const struct og_route *route, uint64_t now_ns)
{
    if (route->cost_ns[OG_SIDE_CPU] == 0)
        return false;
    /* No core becomes twice as fast as its best. */
    if (route->serving == OG_SIDE_DEVICE &&
        route->cost_ns[OG_SIDE_DEVICE] * 2 < route->cpu_fastest_ns)
        return false;
    if (is_crowded(route))
        return now_ns >= route->synced_trial_ns ||
               (route->work_until_trial_ns == 0 && beats_serving_side(route));
    return route->work_until_trial_ns == 0;
}

enum og_side og_route_choose(struct og_route *route, uint64_t now_ns)
{
    if (!route->in_trial && trial_is_due(route, now_ns))
        begin_phase(route, true, now_ns);
    return working_side(route);
}

/* Close to a median: idle spells and preemptions raise it only a little at a time. */
static void add_gap(struct og_route *route, uint64_t gap_ns)
{
    route->gap_ns = (route->gap_ns * 3 + og_min(gap_ns, route->gap_ns * 3 + OG_NS_PER_US)) / 4;
}

/* The same, starting afresh from any far shorter time. */
static void add_cpu_time(struct og_route *route, uint64_t elapsed_ns)
{
    uint64_t usual_ns = route->cpu_usual_ns;

    if (usual_ns == 0 || elapsed_ns < usual_ns / 2)
        route->cpu_usual_ns = og_max(elapsed_ns, 1);
    else
        route->cpu_usual_ns = (usual_ns * 7 + og_min(elapsed_ns, usual_ns + usual_ns / 4)) / 8;
}

static void watch_for_surge(struct og_route *route, const struct og_cpu_sample *sample)
{
    const uint64_t interval_ns = og_pace_add(&route->pace, sample->weight, sample->finished_ns);

    if (interval_ns == 0 || !is_within_reach(route, interval_ns))
        return;
    route->work_until_trial_ns = og_excess(route->work_until_trial_ns, route->spared_by_surge_ns);
    route->spared_by_surge_ns = 0;
}

void og_route_add_cpu(struct og_route *route, const struct og_cpu_sample *sample)
{
    uint64_t elapsed_ns = og_excess(sample->finished_ns, sample->started_ns);
    uint64_t work_ns = elapsed_ns * sample->weight;

    add_cpu_time(route, elapsed_ns);
    if (sample->gap_ns != 0)
        add_gap(route, sample->gap_ns);
    if (route->phase_started_ns == 0)
        begin_phase(route, false, sample->started_ns);
    if (!accepts_sample(route, OG_SIDE_CPU, sample->started_ns, sample->finished_ns))
        return;

    add_to_window(&route->window, work_ns, sample->weight, elapsed_ns);
    if (route->in_trial) {
        continue_trial(route, sample->finished_ns);
        return;
    }
    continue_serving(route, work_ns, sample->finished_ns);
    if (sample->may_pause)
        watch_for_surge(route, sample);
}

/*
 * Whether others used this caller's core while it slept. That there are many callers is not
 * enough, since the members of a pool may merely take turns on an idle machine.
 */
static bool found_core_taken(const struct og_device_sample *sample, uint64_t elapsed_ns)
{
    return sample->many_callers && sample->in_flight == 1 &&
           elapsed_ns > sample->predicted_ns + WAKING_NS;
}

/*
 * A round trip includes the time that other jobs on the thread, and other callers on the core,
 * spent on their own work before this one could go on. That work is not the device's doing.
 */
static uint64_t time_waited(const struct og_route *route, const struct og_device_sample *sample,
                            uint64_t elapsed_ns)
{
    uint64_t others_ns = (sample->in_flight - 1) * route->gap_ns;

    if (sample->failed)
        return elapsed_ns + route->cost_ns[OG_SIDE_CPU] * sample->in_flight;
    if (sample->predicted_ns == 0)
        return elapsed_ns;
    /* At least two callers share each core, and so wait for the device side by side. */
    if (found_core_taken(sample, elapsed_ns) && route->cpu_usual_ns >= WORTH_A_SLEEP_NS)
        return sample->predicted_ns / 2;
    /* Its work between operations slows too: caches go cold, and the service takes its share. */
    if (sample->in_flight == 1 && !is_crowded(route))
        return elapsed_ns + og_min(route->gap_ns / 4, WORTH_A_SLEEP_NS);
    if (is_crowded(route))
        others_ns +=
            route->gap_ns * route->cost_ns[OG_SIDE_CPU] / route->cpu_usual_ns - route->gap_ns;
    return og_max(og_excess(elapsed_ns, others_ns), og_min(sample->predicted_ns, elapsed_ns));
}

void og_route_add_device(struct og_route *route, const struct og_device_sample *sample)
{
    if (!accepts_sample(route, OG_SIDE_DEVICE, sample->started_ns, sample->finished_ns))
        return;

    uint64_t elapsed_ns = og_excess(sample->finished_ns, sample->started_ns);
    uint64_t waited_ns = time_waited(route, sample, elapsed_ns);

    add_to_window(&route->window, waited_ns, sample->in_flight, elapsed_ns);
    if (route->in_trial)
        continue_trial(route, sample->finished_ns);
    else
        continue_serving(route, waited_ns / sample->in_flight, sample->finished_ns);
}

unsigned og_route_stride(const struct og_route *route, bool quiet)
{
    uint64_t work_ns = quiet ? QUIET_WORK_PER_TIMING_NS : WORK_PER_TIMING_NS;
    uint64_t fastest_ns = route->cpu_fastest_ns;
    unsigned stride = 1;

    if (route->in_trial && route->serving == OG_SIDE_DEVICE)
        return 1;
    if (fastest_ns == 0)
        fastest_ns = route->window.fastest_ns;
    while (fastest_ns != 0 && stride < LARGEST_STRIDE && fastest_ns * stride * 2 <= work_ns)
        stride *= 2;
    return stride;
}
