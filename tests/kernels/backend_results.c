/* Valid keys and operands of every shape give OpenSSL's results, and the check never fires. */
#include <stdio.h>
#include <string.h>

#include "tests/kernels/backend_test.h"
#include "tests/support/primes.h"
#include "tests/support/suite.h"

enum {
    MAX_SHAPES = 24,
    MIXED_KEYS = 7,
};

struct shape {
    int p_bits;
    int q_bits;
    enum og_prime_shape primes;
};

/* One for each size class, of either backend. */
static const struct shape class_shapes[] = {
    {512, 512, OG_PRIME_RANDOM},   {1024, 1024, OG_PRIME_RANDOM}, {1536, 1536, OG_PRIME_RANDOM},
    {2048, 2048, OG_PRIME_RANDOM}, {3072, 3072, OG_PRIME_RANDOM}, {4096, 4096, OG_PRIME_RANDOM},
    {4097, 512, OG_PRIME_LOWEST},  {1024, 7168, OG_PRIME_RANDOM},
};

static const uint64_t exponents[MIXED_KEYS] = {
    65537, 3, UINT64_MAX, 17, 0x8000000000000001, 0x100000001, 0xc6a4a7935bd1e995,
};

static struct og_subject load(struct shape shape, uint64_t e, unsigned variant)
{
    return og_subject_load(og_backend_under_test,
                           og_test_key(shape.p_bits, shape.q_bits, shape.primes, e, variant));
}

static void unload_all(struct og_subject *subjects, size_t count)
{
    for (size_t i = 0; i < count; i++)
        og_subject_unload(og_backend_under_test, &subjects[i]);
}

/* Trims private work to what a CPU does in a moment: its cost grows with the prime's cube. */
static size_t affordable(const struct og_workload *workload, struct shape shape, size_t wanted)
{
    if (!og_backend_under_test->device_is_cpu || og_test_is_full() ||
        workload->kind == OG_BATCH_RSA_PUBLIC)
        return wanted;

    size_t size = ((shape.p_bits > shape.q_bits ? shape.p_bits : shape.q_bits) + 511) / 512;
    size_t limit = 1 + 1024 / (size * size * size);
    return wanted < limit ? wanted : limit;
}

static void run_shapes(const struct shape *shapes, size_t count, size_t first_operand,
                       size_t operations)
{
    struct og_subject subjects[MAX_SHAPES];
    struct og_workload workloads[MAX_SHAPES * OG_ROUTES];

    og_require(count <= MAX_SHAPES);
    for (size_t i = 0; i < count; i++) {
        subjects[i] = load(shapes[i], 65537, 0);
        for (size_t route = 0; route < OG_ROUTES; route++) {
            struct og_workload *workload = &workloads[i * OG_ROUTES + route];
            *workload = og_route(route, &subjects[i], 1);
            workload->operations = affordable(workload, shapes[i], operations);
            workload->first_operand = first_operand;
            /* Two trimmed runs get further through the edges if they do not repeat each other. */
            if (workload->operations < operations)
                workload->first_operand += route % 2 * workload->operations;
        }
    }
    og_expect_all_right(workloads, count * OG_ROUTES);
    unload_all(subjects, count);
}

void every_kernel_runs(void)
{
    run_shapes(class_shapes, OG_COUNT(class_shapes), OG_EDGE_OPERANDS, 3);
}

void edge_operands_at_class_ends(void)
{
    static const struct shape shapes[] = {
        {512, 513, OG_PRIME_LOWEST},   {512, 512, OG_PRIME_HIGHEST},
        {513, 513, OG_PRIME_LOWEST},   {1024, 1024, OG_PRIME_HIGHEST},
        {1025, 1025, OG_PRIME_LOWEST}, {1536, 1536, OG_PRIME_HIGHEST},
        {1537, 1537, OG_PRIME_LOWEST}, {2048, 2048, OG_PRIME_HIGHEST},
        {2049, 2049, OG_PRIME_LOWEST}, {3072, 3072, OG_PRIME_HIGHEST},
        {3073, 3073, OG_PRIME_LOWEST}, {4096, 4096, OG_PRIME_HIGHEST},
        {4097, 1024, OG_PRIME_LOWEST}, {7168, 1024, OG_PRIME_HIGHEST},
    };
    run_shapes(shapes, OG_COUNT(shapes), 0, OG_EDGE_OPERANDS + 5);
}

/* Modulo 3, a third of all blinding factors are zero. */
static void run_tiny_prime(void)
{
    BIGNUM *three = BN_new();
    BIGNUM *large = BN_dup(og_test_prime(1024, OG_PRIME_RANDOM, 0));
    og_require(three != NULL && large != NULL && BN_set_word(three, 3));

    struct og_subject subject =
        og_subject_load(og_backend_under_test, og_test_key_from_factors(three, large, 65537));
    struct og_workload workload = og_route(0, &subject, 1);
    workload.operations = 2 * OG_EDGE_OPERANDS;
    og_expect_all_right(&workload, 1);
    unload_all(&subject, 1);
}

void edge_operands_with_odd_sizes(void)
{
    static const struct shape shapes[] = {
        {513, 512, OG_PRIME_RANDOM},   {512, 513, OG_PRIME_RANDOM},   {1023, 1024, OG_PRIME_RANDOM},
        {1024, 1024, OG_PRIME_LOWEST}, {1025, 1024, OG_PRIME_RANDOM}, {768, 768, OG_PRIME_RANDOM},
        {544, 544, OG_PRIME_RANDOM},   {960, 64, OG_PRIME_RANDOM},    {64, 1024, OG_PRIME_HIGHEST},
        {512, 1536, OG_PRIME_RANDOM},  {1400, 648, OG_PRIME_RANDOM},  {1535, 1536, OG_PRIME_RANDOM},
        {2047, 2048, OG_PRIME_RANDOM}, {4096, 4095, OG_PRIME_RANDOM},
    };
    run_shapes(shapes, OG_COUNT(shapes), 0, OG_EDGE_OPERANDS + 5);
    if (strcmp(og_backend_under_test->name, "opencl") == 0)
        run_tiny_prime();
}

void keys_and_exponents_mix_in_a_batch(void)
{
    for (size_t i = 0; i < OG_COUNT(class_shapes); i++) {
        struct shape shape = class_shapes[i];
        struct og_subject subjects[MIXED_KEYS];
        struct og_workload workloads[OG_ROUTES];

        /* Small keys differ in length too; large ones share the few primes that are known. */
        for (unsigned k = 0; k < MIXED_KEYS; k++) {
            struct shape own = shape;
            if (shape.p_bits == 1024 && shape.q_bits == 1024)
                own.q_bits -= 33 * k;
            subjects[k] = load(own, exponents[k], shape.p_bits == shape.q_bits ? k % 3 : 0);
        }
        for (size_t route = 0; route < OG_ROUTES; route++) {
            workloads[route] = og_route(route, subjects, MIXED_KEYS);
            workloads[route].operations = affordable(&workloads[route], shape, 10 * MIXED_KEYS);
            workloads[route].first_operand = OG_EDGE_OPERANDS;
        }
        og_expect_all_right(workloads, OG_ROUTES);
        unload_all(subjects, MIXED_KEYS);
    }
}

static size_t capacity_for(const struct og_workload *workload)
{
    struct og_batch *batch = og_acquire_for(workload);
    og_require(batch != NULL);
    size_t capacity = batch->capacity;
    og_backend_under_test->calls->release(og_backend_under_test, batch);
    return capacity;
}

/* Sizes on both sides of the usual widths of a tile, a warp and a block, and then full batches. */
static void run_batch_sizes(struct og_workload workload)
{
    static const size_t limits[] = {1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 65, 129};
    struct og_workload workloads[OG_COUNT(limits) + 2];
    size_t capacity = capacity_for(&workload);

    workload.first_operand = OG_EDGE_OPERANDS;
    for (size_t i = 0; i < OG_COUNT(workloads); i++) {
        workloads[i] = workload;
        workloads[i].operations = i < OG_COUNT(limits) ? limits[i] : capacity;
    }
    workloads[OG_COUNT(limits)].operations += capacity - 1;
    CU_ASSERT(og_expect_all_right(workloads, OG_COUNT(workloads)).most_in_flight > 1);
}

void partial_and_full_batches_overlap(void)
{
    /* A GPU divides each class among its threads differently, whereas a CPU treats all alike. */
    size_t classes = og_backend_under_test->device_is_cpu ? 1 : OG_COUNT(class_shapes);

    for (size_t i = 0; i < classes; i++) {
        struct og_subject subjects[] = {load(class_shapes[i], 65537, 0),
                                        load(class_shapes[i], 3, 0)};
        for (size_t route = 0; route < OG_ROUTES; route++)
            run_batch_sizes(og_route(route, subjects, OG_COUNT(subjects)));
        unload_all(subjects, OG_COUNT(subjects));
    }
}

void random_operations_in_bulk(void)
{
    /* Of each kind, in the order of class_shapes. A tenth is offered at each lesser depth. */
    static const size_t volumes[OG_COUNT(class_shapes)] = {200000, 200000, 60000, 40000,
                                                           8000,   4000,   200,   200};
    struct og_subject subjects[OG_COUNT(class_shapes)][3];
    struct og_workload workloads[OG_COUNT(class_shapes) * OG_ROUTES];
    bool on_cpu = og_backend_under_test->device_is_cpu;
    size_t divisor = og_test_is_full() ? (on_cpu ? 200 : 1) : (on_cpu ? 500 : 20);

    for (size_t i = 0; i < OG_COUNT(class_shapes); i++) {
        struct shape shape = class_shapes[i];
        for (unsigned k = 0; k < OG_COUNT(subjects[i]); k++)
            subjects[i][k] = load(shape, 65537, shape.p_bits == shape.q_bits ? k : 0);
        for (size_t route = 0; route < OG_ROUTES; route++) {
            struct og_workload *workload = &workloads[i * OG_ROUTES + route];
            *workload = og_route(route, subjects[i], OG_COUNT(subjects[i]));
            workload->operations =
                volumes[i] / 10 * (workload->waiting == OG_MANY_WAITING ? 9 : 1) / divisor;
            workload->first_operand = OG_EDGE_OPERANDS;
        }
    }

    size_t verified = og_expect_all_right(workloads, OG_COUNT(workloads)).right;
    printf("%zu verified ... ", verified);
    CU_ASSERT(divisor > 1 || verified >= 1000000);
    for (size_t i = 0; i < OG_COUNT(class_shapes); i++)
        unload_all(subjects[i], OG_COUNT(subjects[i]));
}
