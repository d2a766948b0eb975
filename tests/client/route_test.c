/* The decision, driven by a simulated clock. */
#include <stdio.h>

#include "base/wait.h"
#include "client/policy/load_meter.h"
#include "client/policy/route.h"
#include "client/policy/thread_census.h"
#include "tests/support/suite.h"

#define US OG_NS_PER_US
#define MS OG_NS_PER_MS
#define SECOND OG_NS_PER_S

enum {
    MOST_JOBS = 4096,
};

/* One thread whose jobs each loop over host work and one operation. */
struct world {
    unsigned jobs;
    uint64_t cpu_ns;
    uint64_t device_ns;   /* round trip */
    uint64_t overhead_ns; /* the thread's own work for a device operation */
    uint64_t host_ns;     /* between a job's operations */
    unsigned crowding;    /* callers for each core, while the CPU works; 0 for a core to itself */
    uint64_t starved_ns; /* for this long after a switch to the device, most trips take 6 ms more */
    uint64_t core_wait_ns; /* between the device's answer and the caller's next turn on a core */
    bool many_callers;
    bool shares_core; /* with a hyperthread that now and then rests, which speeds the CPU up */
};

struct simulation {
    struct og_route route;
    uint64_t now_ns, seed;
    uint64_t operations[2];
    uint64_t slice_ns, last_on_cpu_ns;
    struct og_device_sample trips[MOST_JOBS];
    unsigned oldest, in_flight;
};

static struct simulation run;

static void restart(uint64_t seed)
{
    run = (struct simulation){.seed = seed};
    run.now_ns = SECOND + og_test_random(&run.seed) % (10 * SECOND);
}

static uint64_t jitter(uint64_t ns)
{
    return ns * (95 + og_test_random(&run.seed) % 11) / 100;
}

static void work_on_cpu(const struct world *world)
{
    struct og_cpu_sample sample = {.started_ns = run.now_ns,
                                   .weight = og_route_stride(&run.route, false),
                                   .gap_ns = world->host_ns,
                                   .may_pause = world->jobs > 1};

    bool sibling_rests = world->shares_core && og_test_random(&run.seed) % 16 == 0;
    run.now_ns += jitter(sibling_rests ? world->cpu_ns * 6 / 10 : world->cpu_ns);
    for (run.slice_ns += world->cpu_ns; run.slice_ns >= 3 * MS; run.slice_ns -= 3 * MS)
        run.now_ns += world->crowding > 0 ? (world->crowding - 1) * 3 * MS : 0;
    sample.finished_ns = run.last_on_cpu_ns = run.now_ns;
    if (og_test_random(&run.seed) % sample.weight == 0)
        og_route_add_cpu(&run.route, &sample);
    run.operations[OG_SIDE_CPU]++;
}

static void submit(const struct world *world)
{
    bool starved =
        run.now_ns < run.last_on_cpu_ns + world->starved_ns && og_test_random(&run.seed) % 3 != 0;

    run.trips[(run.oldest + run.in_flight++) % MOST_JOBS] = (struct og_device_sample){
        .started_ns = run.now_ns,
        .finished_ns =
            run.now_ns + jitter(world->device_ns) + world->core_wait_ns + (starved ? 6 * MS : 0),
        .predicted_ns = world->device_ns * 9 / 10,
        .many_callers = world->many_callers,
    };
    run.now_ns += world->overhead_ns;
}

static void collect(void)
{
    struct og_device_sample *trip = &run.trips[run.oldest++ % MOST_JOBS];

    if (trip->finished_ns > run.now_ns)
        run.now_ns = trip->finished_ns;
    trip->finished_ns = run.now_ns;
    trip->in_flight = run.in_flight--;
    og_route_add_device(&run.route, trip);
    run.operations[OG_SIDE_DEVICE]++;
}

/* A job on the CPU never pauses, so the others get no turn. Returns the operations done. */
static uint64_t simulate(const struct world *world, uint64_t duration_ns,
                         const enum og_side *forced)
{
    uint64_t end_ns = run.now_ns + duration_ns;

    run.operations[OG_SIDE_CPU] = run.operations[OG_SIDE_DEVICE] = 0;
    while (run.now_ns < end_ns) {
        if (run.in_flight >= world->jobs) {
            collect();
            continue;
        }
        run.now_ns += world->host_ns;
        if ((forced != NULL ? *forced : og_route_choose(&run.route, run.now_ns)) == OG_SIDE_CPU)
            work_on_cpu(world);
        else
            submit(world);
    }
    return run.operations[OG_SIDE_CPU] + run.operations[OG_SIDE_DEVICE];
}

static uint64_t device_percent(const struct world *world, uint64_t duration_ns)
{
    uint64_t all = simulate(world, duration_ns, NULL);

    return all == 0 ? 0 : run.operations[OG_SIDE_DEVICE] * 100 / all;
}

static void assert_near_the_better_side(const struct world *world, uint64_t seed)
{
    static const enum og_side sides[] = {OG_SIDE_CPU, OG_SIDE_DEVICE};
    uint64_t duration_ns = world->cpu_ns > 5 * MS ? 30 * SECOND : 3 * SECOND;
    uint64_t done[3];

    for (size_t i = 0; i < OG_COUNT(done); i++) {
        restart(seed);
        done[i] = simulate(world, duration_ns, i < OG_COUNT(sides) ? &sides[i] : NULL);
    }
    bool near = done[2] * 100 >= done[OG_SIDE_CPU] * 98 && done[2] * 10 >= done[OG_SIDE_DEVICE] * 9;
    if (!near)
        printf("\n%u jobs, CPU %lu ns, device %lu ns, crowding %u: %lu against %lu and %lu",
               world->jobs, world->cpu_ns, world->device_ns, world->crowding, done[2], done[0],
               done[1]);
    CU_ASSERT(near);
}

static void any_size_and_concurrency_is_near_the_better_side(void)
{
    static const uint64_t times_us[][2] = {
        {6, 40},    {20, 60},    {70, 100},    {100, 130},
        {460, 300}, {460, 5000}, {2500, 1500}, {20000, 30000},
    };

    for (size_t i = 0; i < OG_COUNT(times_us); i++) {
        for (unsigned jobs = 1; jobs <= MOST_JOBS; jobs *= jobs < 16 ? 2 : 4) {
            struct world world = {jobs, times_us[i][0] * US, times_us[i][1] * US, 4 * US,
                                  .host_ns = US / 2};
            assert_near_the_better_side(&world, i);
        }
    }
}

static void random_machines_are_near_the_better_side(void)
{
    uint64_t seed = 1;

    for (int i = 0; i < 150; i++) {
        struct world world = {.jobs = 1U << og_test_random(&seed) % 7, .host_ns = US / 2};
        world.cpu_ns = 20 * US + og_test_random(&seed) % (20 * US);
        world.cpu_ns <<= og_test_random(&seed) % 6;
        world.device_ns = world.cpu_ns * (20 + og_test_random(&seed) % 400) / 100;
        world.overhead_ns = (1 + og_test_random(&seed) % 4) * US;
        assert_near_the_better_side(&world, seed);
    }
}

static void a_clear_win_for_the_device_needs_no_further_trials(void)
{
    const struct world world = {512, 460 * US, 2 * MS, 4 * US, .host_ns = US};

    restart(1);
    simulate(&world, 100 * MS, NULL);
    simulate(&world, 5 * SECOND, NULL);
    CU_ASSERT_EQUAL(run.operations[OG_SIDE_CPU], 0);
}

static void lost_trials_stay_out_of_the_99th_percentile(void)
{
    const struct world world = {1, 460 * US, 1000 * US, 4 * US, .host_ns = 10 * MS};

    restart(2);
    CU_ASSERT_EQUAL(device_percent(&world, 120 * SECOND), 0);
    CU_ASSERT(run.operations[OG_SIDE_DEVICE] > 0);
}

static void a_busy_async_server_offloads_although_its_loop_is_slow(void)
{
    const struct world world = {20, 100 * US, 130 * US, 4 * US, .host_ns = 450 * US};

    restart(3);
    CU_ASSERT(device_percent(&world, 5 * SECOND) >= 90);
}

static void crowded_cores_send_blocking_callers_to_a_slower_device(void)
{
    struct world world = {1, 460 * US, 600 * US, 7 * US, US, .crowding = 4, .starved_ns = 100 * MS};

    for (uint64_t seed = 0; seed < 40; seed++) {
        restart(seed);
        CU_ASSERT(device_percent(&world, 3 * SECOND) >= 95);
    }
    world.crowding = 0;
    world.starved_ns = 0;
    simulate(&world, 5 * SECOND, NULL);
    CU_ASSERT(device_percent(&world, 3 * SECOND) <= 5);
}

static void crowded_cores_keep_the_work_from_a_far_slower_device(void)
{
    const struct world world = {1, 460 * US, 3 * MS, 7 * US, US, .crowding = 4};

    for (uint64_t seed = 0; seed < 20; seed++) {
        restart(seed);
        CU_ASSERT(device_percent(&world, 10 * SECOND) <= 2);
    }
}

static void a_busy_hyperthread_is_not_a_crowd(void)
{
    const struct world world = {1, 410 * US, 430 * US, 7 * US, 300 * US, .shares_core = true};

    for (uint64_t seed = 0; seed < 20; seed++) {
        restart(seed);
        CU_ASSERT(device_percent(&world, 10 * SECOND) <= 10);
    }
}

static void a_server_that_blocks_needs_a_clear_gain(void)
{
    struct world world = {1, 410 * US, 365 * US, 7 * US, .host_ns = 400 * US};

    restart(7);
    CU_ASSERT(device_percent(&world, 10 * SECOND) <= 10);
    world.device_ns = 270 * US;
    restart(7);
    CU_ASSERT(device_percent(&world, 10 * SECOND) >= 90);
    world.device_ns = 365 * US;
    world.host_ns = US;
    restart(7);
    CU_ASSERT(device_percent(&world, 10 * SECOND) >= 90);
}

static void many_callers_offload_unless_the_work_is_short_or_the_device_slow(void)
{
    struct world world = {1, 410 * US, 500 * US, 7 * US, 300 * US, .core_wait_ns = 400 * US};

    restart(6);
    CU_ASSERT(device_percent(&world, SECOND) <= 5);
    world.many_callers = true;
    restart(6);
    CU_ASSERT(device_percent(&world, SECOND) >= 90);
    world.device_ns = 2 * MS;
    restart(6);
    CU_ASSERT(device_percent(&world, SECOND) <= 5);
    world.cpu_ns = 30 * US;
    world.device_ns = 50 * US;
    restart(6);
    CU_ASSERT(device_percent(&world, SECOND) <= 5);
}

static void a_pool_that_takes_turns_on_idle_cores_gets_the_quicker_side(void)
{
    struct world world = {1, 410 * US, 500 * US, 7 * US, 300 * US, .many_callers = true};

    restart(6);
    CU_ASSERT(device_percent(&world, SECOND) <= 5);
    world.device_ns = 220 * US;
    restart(6);
    CU_ASSERT(device_percent(&world, SECOND) >= 90);
}

static void the_choice_follows_changes(void)
{
    struct world world = {1, 460 * US, 300 * US, 4 * US, .host_ns = US};

    restart(4);
    CU_ASSERT(device_percent(&world, 2 * SECOND) >= 95);
    world.device_ns = 2 * MS;
    simulate(&world, 500 * MS, NULL);
    CU_ASSERT(device_percent(&world, 2 * SECOND) <= 1);
    world.jobs = 64;
    simulate(&world, 4 * SECOND, NULL);
    CU_ASSERT_EQUAL(device_percent(&world, SECOND), 100);
}

static void one_hiccup_does_not_unseat_the_device(void)
{
    struct world world = {1, 460 * US, 200 * US, 4 * US, .host_ns = US};

    restart(5);
    simulate(&world, SECOND, NULL);
    world.device_ns = 40 * MS;
    simulate(&world, MS, NULL);
    world.device_ns = 200 * US;
    CU_ASSERT_EQUAL(device_percent(&world, SECOND), 100);
}

/* When the load was first sustained, or 0. */
static uint64_t feed(struct og_load_meter *meter, uint64_t work_ns, uint64_t period_ns, int count)
{
    uint64_t noticed_ns = 0;

    for (int i = 1; i <= count; i++) {
        og_load_meter_add(meter, work_ns, i * period_ns);
        if (noticed_ns == 0 && og_load_meter_is_sustained(meter, i * period_ns))
            noticed_ns = i * period_ns;
    }
    return noticed_ns;
}

static void only_sustained_load_is_noticed(void)
{
    struct og_load_meter busy = {0};

    CU_ASSERT_EQUAL(feed(&(struct og_load_meter){0}, 200 * MS, 200 * MS, 5), 0);
    CU_ASSERT_EQUAL(feed(&(struct og_load_meter){0}, 460 * US, 20 * MS, 100000), 0);
    CU_ASSERT_NOT_EQUAL(feed(&(struct og_load_meter){0}, 460 * US, 5 * MS, 1000), 0);

    uint64_t noticed_ns = feed(&busy, 500 * US, 500 * US, 2000);
    CU_ASSERT(noticed_ns > 20 * MS && noticed_ns < 50 * MS);
    CU_ASSERT(og_load_meter_is_sustained(&busy, 2 * SECOND));
    CU_ASSERT_FALSE(og_load_meter_is_sustained(&busy, 4 * SECOND));
}

/* The same, with operations timed at random and as seldom as the client times them. */
static uint64_t feed_samples(uint64_t work_ns, uint64_t period_ns, int count, int *timed)
{
    const struct og_route route = {.cpu_fastest_ns = work_ns};
    struct og_load_meter meter = {0};
    unsigned stride = 1;

    *timed = 0;
    for (int i = 1; i <= count; i++) {
        if (og_test_random(&run.seed) % stride != 0)
            continue;
        if (og_load_meter_is_sustained(&meter, i * period_ns))
            return i * period_ns;
        unsigned weight = stride;
        stride = og_route_stride(&route, og_load_meter_is_quiet(&meter));
        og_load_meter_add(&meter, work_ns * weight, i * period_ns);
        ++*timed;
    }
    return 0;
}

static void seldom_timing_neither_invents_nor_misses_a_load(void)
{
    int timed;

    run.seed = 1;
    for (uint64_t work_ns = 20 * US; work_ns < MS; work_ns += work_ns / 4) {
        CU_ASSERT_EQUAL(feed_samples(work_ns, 50 * work_ns, 100000, &timed), 0);
        CU_ASSERT(timed < 100000 / 3);
        CU_ASSERT_NOT_EQUAL(feed_samples(work_ns, 20 * work_ns, 100000, &timed), 0);

        uint64_t noticed_ns = feed_samples(work_ns, work_ns, 100000, &timed);
        CU_ASSERT(noticed_ns > 10 * MS && noticed_ns < 100 * MS);
    }
}

/* Each of `threads` makes `each` operations, in turn, over `span_ns`. Returns the count then. */
static unsigned take_census(struct og_thread_census *census, uint64_t *marks, unsigned threads,
                            unsigned each, uint64_t began_ns, uint64_t span_ns)
{
    for (unsigned i = 0; i < threads * each; i++)
        og_thread_census_add(census, &marks[i % threads], began_ns + span_ns * i / threads / each);
    return og_thread_census_count(census);
}

static void threads_count_while_they_keep_working(void)
{
    for (uint64_t began_ns = 0; began_ns < 8 * SECOND; began_ns += 700 * MS) {
        struct og_thread_census census = {0};
        uint64_t pool[25] = {0};

        CU_ASSERT_EQUAL(take_census(&census, pool, 25, 40, began_ns + SECOND, SECOND), 25);
        CU_ASSERT_EQUAL(take_census(&census, pool, 3, 100, began_ns + 2 * SECOND, 9 * SECOND), 3);
        CU_ASSERT_EQUAL(take_census(&census, pool, 1, 1, began_ns + 20 * SECOND, 0), 1);
    }
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(any_size_and_concurrency_is_near_the_better_side),
        OG_TEST(random_machines_are_near_the_better_side),
        OG_TEST(a_clear_win_for_the_device_needs_no_further_trials),
        OG_TEST(lost_trials_stay_out_of_the_99th_percentile),
        OG_TEST(a_busy_async_server_offloads_although_its_loop_is_slow),
        OG_TEST(crowded_cores_send_blocking_callers_to_a_slower_device),
        OG_TEST(crowded_cores_keep_the_work_from_a_far_slower_device),
        OG_TEST(a_busy_hyperthread_is_not_a_crowd),
        OG_TEST(a_server_that_blocks_needs_a_clear_gain),
        OG_TEST(many_callers_offload_unless_the_work_is_short_or_the_device_slow),
        OG_TEST(a_pool_that_takes_turns_on_idle_cores_gets_the_quicker_side),
        OG_TEST(the_choice_follows_changes),
        OG_TEST(one_hiccup_does_not_unseat_the_device),
        OG_TEST(threads_count_while_they_keep_working),
        OG_TEST(only_sustained_load_is_noticed),
        OG_TEST(seldom_timing_neither_invents_nor_misses_a_load),
    };

    return og_test_main("client route", tests, OG_COUNT(tests));
}
