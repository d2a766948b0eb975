/*
 * Usage: timing_launches cuda|opencl BITS...
 *
 * Launches each kernel that handles secrets once for each of several, for a profiler to count.
 * Every launch prints a line: the kernel, a tab, and the secret.
 */
#include <stdio.h>
#include <string.h>

#include "tests/kernels/aes_rig.h"
#include "tests/kernels/workload.h"
#include "tests/support/suite.h"
#include "tests/timing/experiment.h"

enum {
    EXIT_USAGE = 2,
    /* See og_oracle_operand. */
    OPERAND_MODULUS_LESS_ONE = 0,
    OPERAND_ZERO = 4,
};

static const struct secret {
    const char *name;
    enum og_prime_shape primes;
    unsigned key_variant;
    size_t operand;
    uint8_t aes_key_mask;
    bool leaky;
} secrets[] = {
    {"extreme", OG_PRIME_HIGHEST, 0, OPERAND_ZERO, 0, false},
    {"random", OG_PRIME_RANDOM, 0, OG_EDGE_OPERANDS, 0xff, false},
    {"another", OG_PRIME_RANDOM, 5, OPERAND_MODULUS_LESS_ONE, 0xff, false},
    {"leaky", OG_PRIME_RANDOM, 0, OG_EDGE_OPERANDS, 0xff, true},
};

static void launch_private(struct og_backend *backend, int bits, const struct secret *secret)
{
    static const struct {
        const char *name;
        size_t waiting;
    } kernels[] = {{"keyed", OG_EMPTY_QUEUE},
                   {"small-batch", OG_SHALLOW_QUEUE},
                   {"large-batch", OG_DEEP_QUEUE},
                   {"one-key", OG_DEEPEST_QUEUE}};
    struct og_subject subject = og_subject_load(
        backend, og_test_key(bits / 2, bits / 2, secret->primes,
                             secret->leaky ? OG_LEAKY_E : RSA_F4, secret->key_variant));

    for (size_t i = 0; i < OG_COUNT(kernels); i++) {
        const struct og_workload one = {OG_BATCH_RSA_PRIVATE, kernels[i].waiting, &subject, 1, 1,
                                        secret->operand};
        og_insist(og_run_workloads(backend, &one, 1).right == 1, "a result is wrong");
        printf("RSA-%d %s\t%s\n", bits, kernels[i].name, secret->name);
    }
    og_subject_unload(backend, &subject);
}

static void launch_aes(struct og_backend *backend, uint64_t seed, const struct secret *secret)
{
    static uint8_t expected[OG_LEAKY_AES_JOB_BYTES];
    struct og_aes_memory *memory = og_aes_attach_new(backend, OG_LEAKY_AES_JOB_BYTES);
    struct og_aes_job job = {.destination = memory,
                             .length = secret->leaky ? OG_LEAKY_AES_JOB_BYTES : OG_AES_JOB_BYTES};

    for (size_t i = 0; i < sizeof(job.key); i++)
        job.key[i] = og_test_random(&seed) & secret->aes_key_mask;
    og_aes_expect(&job, NULL, expected);
    og_insist(og_aes_run(backend, &job, 1) && memcmp(expected, memory->address, job.length) == 0,
              "a keystream is wrong");
    printf("AES-256-CTR\t%s\n", secret->name);
    og_aes_detach_and_free(backend, memory);
}

int main(int count, char **arguments)
{
    char note[2 * OG_BACKEND_TEXT_BYTES];

    if (count < 3)
        errx(EXIT_USAGE, "give cuda or opencl, and key sizes");
    struct og_backend *backend = og_backend_open(arguments[1], 0, note);
    og_insist(backend != NULL, note);
    for (size_t i = 0; i < OG_COUNT(secrets); i++) {
        for (int next = 2; next < count; next++) {
            long bits = strtol(arguments[next], NULL, 10);
            if (bits < OG_BACKEND_MIN_MODULUS_BITS || bits > 8L * OG_BACKEND_NUMBER_BYTES)
                errx(EXIT_USAGE, "\"%s\" is not 1024 to 8192 bits", arguments[next]);
            launch_private(backend, (int)bits, &secrets[i]);
        }
        launch_aes(backend, i + 1, &secrets[i]);
    }
    backend->calls->close(backend);
    return EXIT_SUCCESS;
}
