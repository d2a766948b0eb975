#include "tests/timing/welch.h"

#include <math.h>
#include <stdlib.h>

#include "tests/support/suite.h"

/* Welford's running mean and sum of squared deviations. */
struct moments {
    double count, mean, squares;
};

static void add(struct moments *moments, double value)
{
    double deviation = value - moments->mean;

    moments->mean += deviation / ++moments->count;
    moments->squares += deviation * (value - moments->mean);
}

static double variance_of_mean(const struct moments *moments)
{
    return moments->squares / (moments->count - 1) / moments->count;
}

static void keep_if_larger(struct og_difference *found, const struct moments groups[2])
{
    if (groups[0].count < 2 || groups[1].count < 2)
        return;
    double error_ns = sqrt(variance_of_mean(&groups[0]) + variance_of_mean(&groups[1]));
    double ns = groups[0].mean - groups[1].mean;
    double t = ns == 0 ? 0 : ns / error_ns;

    found->resolution_ns = fmin(found->resolution_ns, OG_LEAKING_T * error_ns);
    if (isnan(found->t) || fabs(t) > fabs(found->t)) {
        found->t = t;
        found->ns = ns;
    }
}

static int quickest_first(const void *left, const void *right)
{
    uint64_t a = ((const struct og_timing *)left)->ns;
    uint64_t b = ((const struct og_timing *)right)->ns;

    return (a > b) - (a < b);
}

struct og_difference og_compare_groups(struct og_timing *times, size_t count, unsigned first,
                                       unsigned second)
{
    static const size_t kept_percents[] = {25, 50, 75, 90, 99, 100};
    struct og_difference found = {.t = NAN, .resolution_ns = INFINITY};
    struct moments groups[2] = {0};
    size_t next = 0;

    if (count == 0)
        return found;
    qsort(times, count, sizeof(*times), quickest_first);
    for (size_t i = 0; i < OG_COUNT(kept_percents); i++) {
        uint64_t slowest_ns = times[(count - 1) * kept_percents[i] / 100].ns;
        for (; next < count && times[next].ns <= slowest_ns; next++)
            if (times[next].group == first || times[next].group == second)
                add(&groups[times[next].group == second], (double)times[next].ns);
        keep_if_larger(&found, groups);
    }
    size_t middle = count / 2;
    found.median_ns = (double)times[middle].ns;
    found.fewest = (size_t)fmin(groups[0].count, groups[1].count);
    return found;
}
