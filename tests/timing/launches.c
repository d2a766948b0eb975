/*
 * Usage: timing_launches cuda|opencl BITS...
 *
 * Launches each kernel that handles secrets once for each of several, for a profiler to count.
 * Every launch prints a line: the work, the kernel that the backend chose for it, and the secret,
 * with tabs between them.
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
    /*
     * Spare places repeat an operation, and equal keys read the same row of a window table, which
     * would hide a bank conflict. So the largest block is filled, with as many keys as a warp
     * holds.
     */
    BLOCK_OPERATIONS = 96,
    MIXED_KEYS = 8,
};

static const struct secret {
    const char *name;
    enum og_prime_shape primes;
    unsigned first_key, key_step; /* with no step, the mixed keys are copies of one */
    size_t operand;
    uint8_t aes_key_mask;
    bool leaky;
} secrets[] = {
    {"extreme", OG_PRIME_HIGHEST, 0, 0, OPERAND_ZERO, 0, false},
    {"random", OG_PRIME_RANDOM, 0, 1, OG_EDGE_OPERANDS, 0xff, false},
    {"another", OG_PRIME_RANDOM, 5, 1, OPERAND_MODULUS_LESS_ONE, 0xff, false},
    {"leaky", OG_PRIME_RANDOM, 0, 1, OG_EDGE_OPERANDS, 0xff, true},
};

static void launch_private(struct og_backend *backend, int bits, const struct secret *secret)
{
    static const struct {
        const char *name;
        size_t waiting, keys, operations;
    } loads[] = {{"alone", OG_FEW_WAITING, 1, 1},
                 {"short queue", OG_SEVERAL_WAITING, 1, 1},
                 {"mixed keys", OG_MANY_WAITING, MIXED_KEYS, BLOCK_OPERATIONS},
                 {"one key", OG_MANY_WAITING, 1, BLOCK_OPERATIONS}};
    struct og_subject subjects[MIXED_KEYS];

    for (unsigned i = 0; i < MIXED_KEYS; i++)
        subjects[i] =
            og_subject_load(backend, og_test_key(bits / 2, bits / 2, secret->primes,
                                                 secret->leaky ? OG_LEAKY_E : RSA_F4,
                                                 secret->first_key + i * secret->key_step));
    for (size_t i = 0; i < OG_COUNT(loads); i++) {
        const struct og_workload load = {
            OG_BATCH_RSA_PRIVATE, loads[i].waiting,    subjects,
            loads[i].keys,        loads[i].operations, secret->operand};
        const struct og_tally tally = og_run_workloads(backend, &load, 1);
        og_insist(tally.right == load.operations, "a result is wrong");
        printf("RSA-%d, %s\t%s\t%s\n", bits, loads[i].name, tally.last_kernel, secret->name);
    }
    for (size_t i = 0; i < MIXED_KEYS; i++)
        og_subject_unload(backend, &subjects[i]);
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
    printf("AES-256-CTR\taes\t%s\n", secret->name);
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
