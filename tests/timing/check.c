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
    "An EXPERIMENT is the start of a name: exponents, inputs, aes or decryption.\n"
    "The first two run on each kernel that the device has for that size, as in inputs/keyed.\n";

/* It makes Hopper use the large-batch kernels of other cards. */
static const char portable_variable[] = "OSSL_GPU_CUDA_PORTABLE";

enum {
    EXIT_USAGE = 2,
    EXIT_FINDING = 3,
    MOST_TIMES = 100000000,
    NAME_BYTES = 64,
};

static const struct experiment {
    const char *name;
    void (*run)(const struct og_plan *, struct og_timing *, size_t);
    int variant;
} experiments[] = {
    {"exponents/", og_time_exponents, 0},
    {"inputs/", og_time_inputs, 0},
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
    bool *served; /* for each of those */
} options;

static bool is_decryption(const struct experiment *experiment)
{
    return experiment->run == og_time_decryptions;
}

/* Such a name ends in a slash, which the kernel's name follows. */
static bool is_for_each_kernel(const struct experiment *experiment)
{
    return experiment->name[strlen(experiment->name) - 1] == '/';
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Notes which arguments asked for it. */
static bool is_wanted(const char *name)
{
    bool wanted = options.wanted[0] == NULL;

    for (size_t i = 0; options.wanted[i] != NULL; i++)
        if (starts_with(name, options.wanted[i]))
            wanted = options.served[i] = true;
    return wanted;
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

static bool conduct(const struct experiment *experiment, const char *name, struct og_plan plan)
{
    bool decrypts = is_decryption(experiment);
    const struct comparison *comparisons = decrypts ? decryption_comparisons : &kernel_comparison;
    size_t compared = decrypts && !plan.leaky ? OG_COUNT(decryption_comparisons) : 1;
    size_t count = (size_t)(plan.leaky ? options.leaky_times : options.times) * (decrypts ? 3 : 2);
    struct og_timing *times = calloc(count, sizeof(*times));
    bool expected = true;

    og_insist(times != NULL, "out of memory");
    plan.seed = og_now_ns();
    experiment->run(&plan, times, count);
    for (const struct comparison *pair = comparisons; pair < comparisons + compared; pair++)
        expected &= report(name, pair->name, plan.leaky,
                           og_compare_groups(times, count, pair->first, pair->second));
    free(times);
    return expected;
}

static bool conduct_with_and_without_leak(const struct experiment *experiment, const char *name,
                                          struct og_plan plan)
{
    bool expected = conduct(experiment, name, plan);

    plan.leaky = true;
    return conduct(experiment, name, plan) && expected;
}

/* Times each private kernel of the plan's backend that no earlier call has met. */
static bool conduct_on_new_kernels(struct og_plan plan)
{
    static const int depths[] = {OG_FEW_WAITING, OG_SEVERAL_WAITING, OG_SOME_WAITING,
                                 OG_MANY_WAITING};
    static const char *met[2 * OG_COUNT(depths)];
    char name[NAME_BYTES];
    bool expected = true;

    for (size_t i = 0; i < OG_COUNT(depths); i++) {
        plan.variant = depths[i];
        plan.kernel = og_find_kernel(&plan);
        const char **place = met;
        while (*place != NULL && strcmp(*place, plan.kernel) != 0)
            place++;
        if (*place != NULL)
            continue;
        *place = plan.kernel;
        for (const struct experiment *next = experiments; is_for_each_kernel(next); next++) {
            snprintf(name, sizeof(name), "%s%s", next->name, plan.kernel);
            if (is_wanted(name))
                expected &= conduct_with_and_without_leak(next, name, plan);
        }
    }
    return expected;
}

static struct og_backend *open_backend(void)
{
    char note[2 * OG_BACKEND_TEXT_BYTES];
    struct og_backend *backend = og_backend_open(options.backend, 0, note);

    og_insist(backend != NULL, note);
    return backend;
}

/* The kernels are timed before the service starts, so that nothing shares the device. */
static bool conduct_all(void)
{
    struct og_test_service service = {0};
    struct og_plan plan = {.socket = service.socket, .bits = (int)options.bits};

    unsetenv(portable_variable);
    plan.backend = open_backend();
    printf("%s on %s, RSA-%ld\n", plan.backend->name, plan.backend->device, options.bits);
    printf("%-22s %-15s %8s %10s %8s %13s %13s\n", "experiment", "groups", "times", "median us",
           "t", "difference ns", "resolution ns");
    bool expected = conduct_on_new_kernels(plan);
    if (strcmp(plan.backend->name, "cuda") == 0) {
        plan.backend->calls->close(plan.backend);
        setenv(portable_variable, "1", 1);
        plan.backend = open_backend();
        unsetenv(portable_variable);
        expected &= conduct_on_new_kernels(plan);
    }

    for (const struct experiment *next = experiments; next < experiments + OG_COUNT(experiments);
         next++) {
        if (is_for_each_kernel(next) || !is_wanted(next->name))
            continue;
        if (is_decryption(next) && service.pid == 0)
            og_insist(og_test_service_start(&service), "the service found no device");
        plan.variant = next->variant;
        expected &= conduct_with_and_without_leak(next, next->name, plan);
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
        if (starts_with(experiments[i].name, start) ||
            (is_for_each_kernel(&experiments[i]) && starts_with(start, experiments[i].name)))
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
    options.served = calloc(count, sizeof(*options.served));
    og_insist(options.served != NULL, "out of memory");
    bool expected = conduct_all();
    for (size_t i = 0; options.wanted[i] != NULL; i++)
        if (!options.served[i])
            errx(EXIT_FAILURE, "no kernel here serves \"%s\" at this size", options.wanted[i]);
    return expected ? EXIT_SUCCESS : EXIT_FINDING;
}
