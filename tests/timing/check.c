/* Looks for secrets in the device's times, and shows that it finds a planted leak. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <openssl/rsa.h>

#include "base/wait.h"
#include "tests/provider/harness.h"
#include "tests/support/service.h"
#include "tests/timing/experiment.h"

static const char usage[] =
    "Usage: timing_check [-b BITS] [-n TIMES] [-l TIMES] cuda|opencl [EXPERIMENT...]\n"
    "  -b  of the RSA keys, a multiple of 512 from 1024 to 8192 (2048)\n"
    "  -n  about how many times to take in each group (105000)\n"
    "  -l  the same for the leaky variants (a fifth of that)\n"
    "An EXPERIMENT is the start of a name: exponents, inputs, aes or decryption.\n";

enum {
    EXIT_USAGE = 2,
    EXIT_FINDING = 3,
    MOST_TIMES = 100000000,
};

static const struct experiment {
    const char *name;
    void (*run)(const struct og_plan *, struct og_timing *, size_t);
    int variant;
} experiments[] = {
    {"exponents/keyed", og_time_exponents, OG_EMPTY_QUEUE},
    {"exponents/small-batch", og_time_exponents, OG_SHALLOW_QUEUE},
    {"exponents/large-batch", og_time_exponents, OG_DEEP_QUEUE},
    {"exponents/one-key", og_time_exponents, OG_DEEPEST_QUEUE},
    {"inputs/keyed", og_time_inputs, OG_EMPTY_QUEUE},
    {"inputs/small-batch", og_time_inputs, OG_SHALLOW_QUEUE},
    {"inputs/large-batch", og_time_inputs, OG_DEEP_QUEUE},
    {"inputs/one-key", og_time_inputs, OG_DEEPEST_QUEUE},
    {"aes", og_time_aes_keys, 0},
    {"decryption/premaster", og_time_decryptions, RSA_PKCS1_WITH_TLS_PADDING},
    {"decryption/oaep", og_time_decryptions, RSA_PKCS1_OAEP_PADDING},
    {"decryption/pkcs1", og_time_decryptions, RSA_PKCS1_PADDING},
};

static const struct comparison {
    const char *name;
    unsigned first, second;
} kernel_comparison = {"fixed, random", 0, 1}, decryption_comparisons[] = {
                                                   {"valid, invalid", 0, 1},
                                                   {"valid, zeros", 0, 2},
                                                   {"invalid, zeros", 1, 2},
};

static struct {
    long bits, times, leaky_times;
    const char *backend;
    char **wanted;
} options;

static bool is_decryption(const struct experiment *experiment)
{
    return experiment->run == og_time_decryptions;
}

static bool matches(const struct experiment *experiment, const char *start)
{
    return strncmp(experiment->name, start, strlen(start)) == 0;
}

static bool is_wanted(const struct experiment *experiment)
{
    for (char **start = options.wanted; *start != NULL; start++)
        if (matches(experiment, *start))
            return true;
    return options.wanted[0] == NULL;
}

/* Whether it came out as it should. */
static bool report(const char *name, const char *groups, bool leaky, struct og_difference found)
{
    bool expected = leaky ? fabs(found.t) >= OG_LEAKING_T : fabs(found.t) < OG_LEAKING_T;
    const char *verdicts[2][2] = {{"LEAKS", "no leak"}, {"PLANTED LEAK MISSED", "planted leak"}};

    printf("%-22s %-15s %8zu %10.1f %8.2f %13.0f %13.0f  %s\n", name, groups, found.fewest,
           found.median_ns / 1000, found.t, found.ns, found.resolution_ns,
           verdicts[leaky][expected]);
    fflush(stdout);
    return expected;
}

static bool conduct(const struct experiment *experiment, struct og_plan plan)
{
    bool decrypts = is_decryption(experiment);
    const struct comparison *comparisons = decrypts ? decryption_comparisons : &kernel_comparison;
    size_t compared = decrypts && !plan.leaky ? OG_COUNT(decryption_comparisons) : 1;
    size_t count = (size_t)(plan.leaky ? options.leaky_times : options.times) * (decrypts ? 3 : 2);
    struct og_timing *times = calloc(count, sizeof(*times));
    bool expected = true;

    og_insist(times != NULL, "out of memory");
    plan.bits = (int)options.bits;
    plan.variant = experiment->variant;
    plan.seed = og_now_ns();
    experiment->run(&plan, times, count);
    for (const struct comparison *pair = comparisons; pair < comparisons + compared; pair++)
        expected &= report(experiment->name, pair->name, plan.leaky,
                           og_compare_groups(times, count, pair->first, pair->second));
    free(times);
    return expected;
}

/* The kernels are timed before the service starts, so that nothing shares the device. */
static bool conduct_all(void)
{
    char note[2 * OG_BACKEND_TEXT_BYTES];
    struct og_test_service service = {0};
    struct og_plan plan = {.backend = og_backend_open(options.backend, 0, note),
                           .socket = service.socket};
    bool expected = true;

    og_insist(plan.backend != NULL, note);
    printf("%s on %s, RSA-%ld\n", plan.backend->name, plan.backend->device, options.bits);
    printf("%-22s %-15s %8s %10s %8s %13s %13s\n", "experiment", "groups", "times", "median us",
           "t", "difference ns", "resolution ns");
    for (const struct experiment *next = experiments; next < experiments + OG_COUNT(experiments);
         next++) {
        if (!is_wanted(next))
            continue;
        if (is_decryption(next) && service.pid == 0)
            og_insist(og_test_service_start(&service), "the service found no device");
        for (int leaky = 0; leaky < 2; leaky++) {
            plan.leaky = leaky;
            expected &= conduct(next, plan);
        }
    }
    og_test_service_stop(&service);
    plan.backend->calls->close(plan.backend);
    return expected;
}

static bool read_number(long *number)
{
    char *end = NULL;

    *number = strtol(optarg, &end, 10);
    return *end == '\0' && *number > 0 && *number <= MOST_TIMES;
}

static bool names_an_experiment(const char *start)
{
    for (size_t i = 0; i < OG_COUNT(experiments); i++)
        if (matches(&experiments[i], start))
            return true;
    warnx("no experiment is called \"%s\"", start);
    return false;
}

static bool read_options(int count, char **arguments)
{
    options.bits = 2048;
    options.times = 105000;
    for (int letter; (letter = getopt(count, arguments, "b:n:l:")) != -1;)
        if (letter == '?' || !read_number(letter == 'b'   ? &options.bits
                                          : letter == 'n' ? &options.times
                                                          : &options.leaky_times))
            return false;
    options.backend = arguments[optind];
    if (options.backend == NULL)
        return false;
    options.wanted = &arguments[optind + 1];
    if (options.leaky_times == 0)
        options.leaky_times = (options.times + 4) / 5;
    for (char **start = options.wanted; *start != NULL; start++)
        if (!names_an_experiment(*start))
            return false;
    return options.bits % 512 == 0 && options.bits >= OG_BACKEND_MIN_MODULUS_BITS &&
           options.bits <= 8L * OG_BACKEND_NUMBER_BYTES;
}

int main(int count, char **arguments)
{
    if (!read_options(count, arguments)) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    og_forget_overrides();
    setenv("OSSL_GPU_TEST_BACKEND", options.backend, 1);
    return conduct_all() ? EXIT_SUCCESS : EXIT_FINDING;
}
