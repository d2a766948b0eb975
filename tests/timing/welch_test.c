/* The statistics, on made-up times. */
#include <math.h>

#include "tests/support/suite.h"
#include "tests/timing/welch.h"

enum {
    COUNT = 60000,
    GROUPS = 3,
    USUAL_NS = 300000,
    JITTER_NS = 2000,
    LONGEST_INTERRUPTION_NS = 5000000,
};

static struct og_timing times[COUNT];

/* Group 0 takes `leak_ns` longer, and one time in fifty is interrupted. */
static void make_up_times(uint64_t seed, uint64_t leak_ns)
{
    for (size_t i = 0; i < COUNT; i++) {
        times[i].group = og_test_random(&seed) % GROUPS;
        times[i].ns = USUAL_NS + og_test_random(&seed) % JITTER_NS;
        times[i].ns += times[i].group == 0 ? leak_ns : 0;
        if (og_test_random(&seed) % 50 == 0)
            times[i].ns += og_test_random(&seed) % LONGEST_INTERRUPTION_NS;
    }
}

static void equal_groups_pass(void)
{
    for (uint64_t seed = 1; seed <= 20; seed++) {
        make_up_times(seed, 0);
        CU_ASSERT(fabs(og_compare_groups(times, COUNT, 0, 1).t) < OG_LEAKING_T);
    }
}

static void a_leak_far_below_the_noise_is_found_in_its_own_group(void)
{
    for (uint64_t seed = 1; seed <= 5; seed++) {
        make_up_times(seed, 100);
        struct og_difference leak = og_compare_groups(times, COUNT, 0, 2);
        CU_ASSERT(leak.t > OG_LEAKING_T);
        CU_ASSERT(leak.resolution_ns < leak.ns && leak.ns < 150);
        CU_ASSERT(og_compare_groups(times, COUNT, 2, 0).t < -OG_LEAKING_T);
        CU_ASSERT(fabs(og_compare_groups(times, COUNT, 1, 2).t) < OG_LEAKING_T);
    }
}

static void t_follows_welchs_formula(void)
{
    struct og_timing few[] = {{1, 0}, {2, 0}, {3, 0}, {10, 1}, {12, 1}, {14, 1}};
    struct og_difference found = og_compare_groups(few, OG_COUNT(few), 0, 1);

    /* The largest is without the slowest time: means of 2 and 11, and variances of 1 and 2. */
    CU_ASSERT_DOUBLE_EQUAL(found.t, -9 / sqrt(1.0 / 3 + 2.0 / 2), 1e-9);
    CU_ASSERT_EQUAL(found.fewest, 3);
}

static void a_missing_group_is_no_pass(void)
{
    make_up_times(1, 0);
    CU_ASSERT(isnan(og_compare_groups(times, COUNT, 0, GROUPS).t));
    CU_ASSERT(isnan(og_compare_groups(times, 0, 0, 1).t));
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(equal_groups_pass),
        OG_TEST(a_leak_far_below_the_noise_is_found_in_its_own_group),
        OG_TEST(t_follows_welchs_formula),
        OG_TEST(a_missing_group_is_no_pass),
    };

    return og_test_main("welch", tests, OG_COUNT(tests));
}
