/* AES-256-CTR through kernels/aes_backend.h, against OpenSSL. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/kernels/aes_rig.h"
#include "tests/kernels/backend_test.h"
#include "tests/support/suite.h"

enum {
    MIB = 1 << 20,
    MOST_JOBS = 1000,
};

/* Lays jobs end to end with gaps, and keeps `expected` as the whole destination should become. */
static size_t draw_jobs(uint64_t *seed, struct og_aes_job *jobs, size_t longest,
                        struct og_aes_memory *const memories[2], uint8_t *expected)
{
    size_t count = 0;

    for (size_t used = 0; count < MOST_JOBS && used + longest + 64 <= memories[0]->bytes; count++) {
        struct og_aes_job *job = &jobs[count];
        size_t mask = og_test_random(seed) % 3 == 0 ? ~(size_t)0 : ~(size_t)15;
        *job = (struct og_aes_job){
            .destination = memories[0],
            .destination_offset = (used + 16 + og_test_random(seed) % 32) & mask,
            .length = 1 + og_test_random(seed) % longest,
        };
        og_aes_draw_secrets(seed, job);

        uint64_t source = og_test_random(seed) % 3;
        if (source < 2) {
            job->source = memories[source];
            job->source_offset =
                source == 0 ? job->destination_offset : og_test_random(seed) % (used + 32) & mask;
        }
        og_aes_expect(job, source < 2 ? job->source->address + job->source_offset : NULL,
                      expected + job->destination_offset);
        used = job->destination_offset + job->length;
    }
    return count;
}

static void expect_random_jobs_right(uint64_t seed, size_t bytes, size_t longest)
{
    static struct og_aes_job jobs[MOST_JOBS];
    struct og_backend *backend = og_backend_under_test;
    struct og_aes_memory *memories[2] = {og_aes_attach_new(backend, bytes),
                                         og_aes_attach_new(backend, 2 * bytes)};
    uint8_t *expected = malloc(3 * bytes);

    og_require(expected != NULL);
    memcpy(expected, memories[0]->address, bytes);
    memcpy(expected + bytes, memories[1]->address, 2 * bytes);
    size_t count = draw_jobs(&seed, jobs, longest, memories, expected);
    CU_ASSERT(count > 1);
    CU_ASSERT(og_aes_run(backend, jobs, count));
    CU_ASSERT_EQUAL(memcmp(expected, memories[0]->address, bytes), 0);
    CU_ASSERT_EQUAL(memcmp(expected + bytes, memories[1]->address, 2 * bytes), 0);

    free(expected);
    og_aes_detach_and_free(backend, memories[0]);
    og_aes_detach_and_free(backend, memories[1]);
}

void aes_kernel_runs(void)
{
    expect_random_jobs_right(1, MIB / 4, 20000);
}

void aes_random_jobs_match_openssl(void)
{
    for (uint64_t round = 0; round < (og_test_is_full() ? 10 : 1); round++) {
        expect_random_jobs_right(10 * round + 2, MIB, 40);
        expect_random_jobs_right(10 * round + 3, 4 * (size_t)MIB, 9000);
        expect_random_jobs_right(10 * round + 4, 8 * (size_t)MIB, 300000);
        expect_random_jobs_right(10 * round + 5, 24 * (size_t)MIB, 6 * (size_t)MIB);
    }
}

void aes_room_runs_out_and_release_wipes(void)
{
    static const struct og_aes_job wiped;
    struct og_backend *backend = og_backend_under_test;
    struct og_aes_batch *batches[OG_AES_MAX_BATCHES + 1];
    size_t count = 0;

    while (count < OG_COUNT(batches) && (batches[count] = backend->aes->acquire(backend)) != NULL)
        count++;
    CU_ASSERT(count >= 2 && count <= OG_AES_MAX_BATCHES);
    while (count-- > 0) {
        struct og_aes_batch *batch = batches[count];
        struct og_aes_job *last = &batch->jobs[batch->capacity - 1];
        CU_ASSERT(batch->capacity >= OG_AES_MIN_BATCH_JOBS);
        CU_ASSERT(batch->max_bytes >= OG_AES_MIN_BATCH_BYTES);
        memset(last->key, 0x5a, sizeof(last->key));
        backend->aes->release(backend, batch);
        CU_ASSERT_EQUAL(memcmp(last->key, wiped.key, sizeof(wiped.key)), 0);
    }
    aes_kernel_runs();
}

static void expect_refusal(struct og_aes_job job, const char *reason)
{
    struct og_backend *backend = og_backend_under_test;
    struct og_aes_batch *batch = backend->aes->acquire(backend);

    og_require(batch != NULL);
    batch->jobs[0] = job;
    backend->aes->launch(backend, batch, 1);
    CU_ASSERT_EQUAL(og_aes_wait(backend, batch), OG_BATCH_FAILED);
    CU_ASSERT_PTR_NOT_NULL(strstr(backend->failure, reason));
    backend->aes->release(backend, batch);
    backend->failure[0] = '\0';
}

void aes_jobs_outside_their_memory_fail(void)
{
    struct og_aes_memory *memory = og_aes_attach_new(og_backend_under_test, MIB);

    expect_refusal((struct og_aes_job){.length = 1}, "outside");
    expect_refusal((struct og_aes_job){.destination = memory}, "empty");
    expect_refusal((struct og_aes_job){.destination = memory, .length = SIZE_MAX}, "too long");
    expect_refusal(
        (struct og_aes_job){.destination = memory, .destination_offset = MIB - 15, .length = 16},
        "outside");
    expect_refusal(
        (struct og_aes_job){
            .destination = memory, .source = memory, .source_offset = SIZE_MAX - 7, .length = 16},
        "outside");
    og_aes_detach_and_free(og_backend_under_test, memory);
}

static void *attach_and_detach(void *backend)
{
    for (int i = 0; i < 20; i++)
        og_aes_detach_and_free(backend, og_aes_attach_new(backend, MIB));
    return NULL;
}

void aes_memory_comes_and_goes_beside_batches(void)
{
    pthread_t thread;

    CU_ASSERT_FATAL(pthread_create(&thread, NULL, attach_and_detach, og_backend_under_test) == 0);
    for (uint64_t seed = 100; seed < 104; seed++)
        expect_random_jobs_right(seed, 2 * (size_t)MIB, 100000);
    pthread_join(thread, NULL);
}
