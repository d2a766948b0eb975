/*
 * Usage: tampered_backend_test cuda|opencl
 *
 * A backend whose kernels go wrong on request must say so, and must go on working.
 */
#include <endian.h>
#include <string.h>
#include <unistd.h>

#include "kernels/common/fault_sites.h"
#include "tests/kernels/aes_rig.h"
#include "tests/kernels/workload.h"
#include "tests/support/suite.h"
#include "tests/tampering/tags.h"
#include "tests/tampering/uploads.h"

enum {
    OPERATIONS = 7,
    MIB = 1 << 20,
    /* OpenCL's sites are at the first block of a work-item, which has at most this many. */
    SITE_BLOCKS = 64,
};

struct og_upload_damage og_upload_damage;
static struct og_backend *backend;
static uint64_t seed = 1;

static bool is_opencl(void)
{
    return strcmp(backend->name, "opencl") == 0;
}

static struct og_subject load(int bits, uint64_t e)
{
    return og_subject_load(backend, og_test_key(bits / 2, bits / 2, OG_PRIME_RANDOM, e, 0));
}

/* Operations take the two subjects in turn. */
static struct og_batch *stage(enum og_batch_kind kind, const struct og_subject subjects[2])
{
    struct og_batch *batch =
        backend->calls->acquire(backend, kind, subjects[0].loaded->size_class[kind], OPERATIONS);

    og_require(batch != NULL && batch->capacity >= OPERATIONS);
    for (size_t i = 0; i < OPERATIONS; i++) {
        batch->keys[i] = subjects[i % 2].loaded;
        og_oracle_operand(&subjects[i % 2].oracle, kind, OG_EDGE_OPERANDS, &seed,
                          batch->input + i * batch->stride, batch->stride);
    }
    return batch;
}

/* Runs and releases the batch. Bit i of `harmed` says that operation i must fail. */
static void expect_failures(struct og_batch *batch, enum og_batch_kind kind,
                            const struct og_subject subjects[2], unsigned harmed)
{
    static const uint8_t zeros[OG_BACKEND_NUMBER_BYTES];
    BN_CTX *context = BN_CTX_new();

    og_run_batch(backend, batch, OPERATIONS);
    for (size_t i = 0; i < OPERATIONS; i++) {
        const uint8_t *output = batch->output + i * batch->stride;
        if (harmed >> i & 1) {
            CU_ASSERT_EQUAL(batch->verdicts[i], OG_VERDICT_CHECK_FAILED);
            CU_ASSERT_EQUAL(memcmp(output, zeros, batch->stride), 0);
        } else {
            CU_ASSERT_EQUAL(batch->verdicts[i], OG_VERDICT_GOOD);
            CU_ASSERT(og_oracle_accepts(&subjects[i % 2].oracle, kind,
                                        batch->input + i * batch->stride, output, batch->stride,
                                        context));
        }
    }
    backend->calls->release(backend, batch);
    BN_CTX_free(context);
}

/* CUDA's private kernels have no sites. */
static void damaged_rsa_results_are_withheld_and_their_neighbours_are_not(void)
{
    static const int sizes[] = {1024, 2048, 3072, 4096, 6144, 8192};

    for (size_t i = 0; i < 2 * (backend->device_is_cpu ? 2 : OG_COUNT(sizes)); i++) {
        unsigned site = i % 2 == 0 ? OG_SITE_RSA_PRODUCT : OG_SITE_RSA_OUTPUT;
        uint64_t tag = og_tampering_tag(site, og_test_random(&seed) % 32);
        struct og_subject subjects[] = {load(sizes[i / 2], RSA_F4), load(sizes[i / 2], tag)};

        for (int kind = is_opencl() ? 0 : OG_BATCH_RSA_PUBLIC; kind < OG_BATCH_KINDS; kind++)
            expect_failures(stage(kind, subjects), kind, subjects, 0xaa);
        og_subject_unload(backend, &subjects[0]);
        og_subject_unload(backend, &subjects[1]);
    }
}

static enum og_verdict run_aes(const struct og_aes_job *job)
{
    struct og_aes_batch *batch = backend->aes->acquire(backend);

    og_require(batch != NULL);
    batch->jobs[0] = *job;
    backend->aes->launch(backend, batch, 1);
    CU_ASSERT_EQUAL(og_aes_wait(backend, batch), OG_BATCH_DONE);
    enum og_verdict verdict = batch->verdict;
    backend->aes->release(backend, batch);
    return verdict;
}

/* Each job runs once as drawn, and once with a counter that meets a tag at one block. */
static void try_aes_jobs(unsigned rounds, void (*before_round)(void))
{
    static uint8_t expected[MIB];
    struct og_aes_memory *source = og_aes_attach_new(backend, MIB);
    struct og_aes_memory *destination = og_aes_attach_new(backend, MIB);

    for (unsigned round = 0; round < rounds; round++) {
        if (before_round != NULL)
            before_round();
        size_t longest = MIB >> og_test_random(&seed) % 12;
        struct og_aes_job job = {.destination = destination,
                                 .source = round % 4 < 2 ? source : NULL,
                                 .length = 1 + og_test_random(&seed) % longest};
        uint64_t block = og_test_random(&seed) % job.length / OG_AES_BLOCK_BYTES;
        og_aes_draw_secrets(&seed, &job);
        og_aes_expect(&job, job.source != NULL ? source->address : NULL, expected);
        CU_ASSERT_EQUAL(run_aes(&job), OG_VERDICT_GOOD);
        CU_ASSERT_EQUAL(memcmp(destination->address, expected, job.length), 0);

        unsigned site = round % 2 == 0 ? OG_SITE_AES_ROUND : OG_SITE_AES_OUTPUT;
        block -= is_opencl() ? block % SITE_BLOCKS : 0;
        uint64_t low = htobe64(og_tampering_tag(site, og_test_random(&seed) % 32) - block);
        memcpy(job.counter + sizeof(low), &low, sizeof(low));
        CU_ASSERT_EQUAL(run_aes(&job), OG_VERDICT_CHECK_FAILED);
    }
    og_aes_detach_and_free(backend, source);
    og_aes_detach_and_free(backend, destination);
}

static void one_damaged_aes_block_fails_its_batch(void)
{
    try_aes_jobs(backend->device_is_cpu ? 32 : 1000, NULL);
}

static struct og_subject ballast;
static struct og_batch *ballast_batches[OG_BACKEND_MAX_BATCHES];

/* Returns how many batches still run. */
static size_t collect_ballast(void)
{
    size_t running = 0;

    for (size_t i = 0; i < OG_COUNT(ballast_batches); i++) {
        if (ballast_batches[i] == NULL)
            continue;
        if (backend->calls->poll(backend, ballast_batches[i]) == OG_BATCH_RUNNING) {
            running++;
            continue;
        }
        backend->calls->release(backend, ballast_batches[i]);
        ballast_batches[i] = NULL;
    }
    return running;
}

/* The operands are the zeros that the last release left. */
static void add_ballast(void)
{
    const unsigned size_class = ballast.loaded->size_class[OG_BATCH_RSA_PRIVATE];

    collect_ballast();
    for (size_t i = 0; i < OG_COUNT(ballast_batches); i++) {
        if (ballast_batches[i] != NULL)
            continue;
        struct og_batch *batch =
            backend->calls->acquire(backend, OG_BATCH_RSA_PRIVATE, size_class, OG_MANY_WAITING);
        if (batch == NULL)
            break;
        for (size_t j = 0; j < batch->capacity; j++)
            batch->keys[j] = ballast.loaded;
        backend->calls->launch(backend, batch, batch->capacity);
        ballast_batches[i] = batch;
    }
    CU_ASSERT(collect_ballast() > 0);
}

/* When RSA holds every multiprocessor, the first to come free gets all of a small AES launch. */
static void aes_is_checked_elsewhere_on_a_busy_device(void)
{
    ballast = load(4096, RSA_F4);
    try_aes_jobs(300, add_ballast);
    while (collect_ballast() > 0)
        usleep(1000);
    og_subject_unload(backend, &ballast);
}

/* An RSA launch copies its keys and then its operands twice. An AES launch copies all twice. */
static void either_copy_of_an_input_may_be_damaged(void)
{
    struct og_subject subjects[] = {load(1024, RSA_F4), load(1024, 3)};
    struct og_aes_memory *memory = og_aes_attach_new(backend, MIB);
    const struct og_aes_job job = {.destination = memory, .source = memory, .length = MIB / 16};

    for (unsigned round = 0; round < 32; round++) {
        const enum og_batch_kind kind = round / 2 % OG_BATCH_KINDS;
        struct og_batch *batch = stage(kind, subjects);
        const size_t bit = og_test_random(&seed) % (OPERATIONS * batch->stride * 8);
        og_upload_damage = (struct og_upload_damage){2 + round % 2, bit, false};
        expect_failures(batch, kind, subjects, 1U << (OPERATIONS - 1 - bit / 8 / batch->stride));

        og_upload_damage = (struct og_upload_damage){
            1 + round % 2, og_test_random(&seed) % (job.length * 8), false};
        CU_ASSERT_EQUAL(run_aes(&job), OG_VERDICT_CHECK_FAILED);
    }
    og_aes_detach_and_free(backend, memory);
    og_subject_unload(backend, &subjects[0]);
    og_subject_unload(backend, &subjects[1]);
}

/* Each operation meets a sound image, so only the serial number tells. */
static void an_offset_that_leads_to_another_key_fails_the_check(void)
{
    struct og_subject subjects[] = {load(1024, RSA_F4), load(1024, 3)};

    for (int kind = 0; kind < OG_BATCH_KINDS; kind++) {
        og_upload_damage = (struct og_upload_damage){.which = 1, .swaps_keys = true};
        expect_failures(stage(kind, subjects), kind, subjects, 3);
    }
    og_subject_unload(backend, &subjects[0]);
    og_subject_unload(backend, &subjects[1]);
}

int main(int argc, char **argv)
{
    /* Only OpenCL copies its inputs, and only CUDA chooses multiprocessors. */
    static const struct og_test cuda_tests[] = {
        OG_TEST(damaged_rsa_results_are_withheld_and_their_neighbours_are_not),
        OG_TEST(one_damaged_aes_block_fails_its_batch),
        OG_TEST(aes_is_checked_elsewhere_on_a_busy_device),
    };
    static const struct og_test opencl_tests[] = {
        OG_TEST(damaged_rsa_results_are_withheld_and_their_neighbours_are_not),
        OG_TEST(one_damaged_aes_block_fails_its_batch),
        OG_TEST(either_copy_of_an_input_may_be_damaged),
        OG_TEST(an_offset_that_leads_to_another_key_fails_the_check),
    };

    og_require(argc == 2);
    backend = og_open_or_exit(argv[1]);
    int status = is_opencl() ? og_test_main(argv[1], opencl_tests, OG_COUNT(opencl_tests))
                             : og_test_main(argv[1], cuda_tests, OG_COUNT(cuda_tests));
    backend->calls->close(backend);
    return status;
}
