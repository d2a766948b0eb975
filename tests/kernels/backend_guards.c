/* What a backend refuses, withholds and wipes. */
#include <string.h>

#include "kernels/opencl/key.h"
#include "tests/kernels/backend_test.h"
#include "tests/support/primes.h"
#include "tests/support/suite.h"

enum {
    SECRET_NUMBERS = 5,
    GUARDED_OPERATIONS = 5,
};

static RSA *usual_key(int prime_bits)
{
    return og_test_key(prime_bits, prime_bits, OG_PRIME_RANDOM, 65537, 0);
}

static enum og_key_outcome try_to_load(const struct og_key_numbers *numbers)
{
    struct og_backend *backend = og_backend_under_test;
    struct og_device_key *key = NULL;

    enum og_key_outcome outcome = backend->calls->load_key(backend, numbers, &key);
    if (outcome == OG_KEY_LOADED)
        backend->calls->unload_key(backend, key);
    return outcome;
}

static bool is_zero(const uint8_t *bytes, size_t length)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0;
}

void inconsistent_keys_are_refused(void)
{
    static const size_t damaged_bytes[] = {0, 77, 127, 128, OG_BACKEND_NUMBER_BYTES - 1};
    RSA *key = usual_key(1024);
    struct og_test_numbers test;

    og_test_key_numbers(key, &test);
    for (size_t number = 0; number < 1 + SECRET_NUMBERS; number++) {
        for (size_t i = 0; i < OG_COUNT(damaged_bytes); i++) {
            test.bytes[number][damaged_bytes[i]] ^= 4;
            CU_ASSERT_EQUAL(try_to_load(&test.numbers), OG_KEY_INCONSISTENT);
            test.bytes[number][damaged_bytes[i]] ^= 4;
        }
    }
    CU_ASSERT_EQUAL(try_to_load(&test.numbers), OG_KEY_LOADED);
    test.numbers.e = 65539;
    CU_ASSERT_EQUAL(try_to_load(&test.numbers), OG_KEY_INCONSISTENT);
    RSA_free(key);
}

void unsupported_keys_are_refused(void)
{
    static const uint64_t exponents[] = {0, 1, 2, 65536};
    RSA *small = og_test_key(512, 511, OG_PRIME_RANDOM, 65537, 0);
    RSA *key = usual_key(512);
    struct og_test_numbers test;

    og_test_key_numbers(small, &test);
    CU_ASSERT_EQUAL(try_to_load(&test.numbers), OG_KEY_UNSUPPORTED);

    og_test_key_numbers(key, &test);
    for (size_t i = 0; i < OG_COUNT(exponents); i++) {
        struct og_key_numbers numbers = {.e = exponents[i], .n = test.numbers.n};
        CU_ASSERT_EQUAL(try_to_load(&numbers), OG_KEY_UNSUPPORTED);
    }
    test.bytes[0][0] ^= 1;
    struct og_key_numbers even = {.e = 65537, .n = test.numbers.n};
    CU_ASSERT_EQUAL(try_to_load(&even), OG_KEY_UNSUPPORTED);
    RSA_free(small);
    RSA_free(key);
}

void public_keys_serve_public_batches(void)
{
    RSA *key = usual_key(1024);
    RSA *public_part = RSAPublicKey_dup(key);
    struct og_subject subjects[] = {og_subject_load(og_backend_under_test, public_part),
                                    og_subject_load(og_backend_under_test, key)};
    struct og_workload workload = {.kind = OG_BATCH_RSA_PUBLIC,
                                   .waiting = OG_FEW_WAITING,
                                   .subjects = subjects,
                                   .subject_count = OG_COUNT(subjects),
                                   .operations = 9,
                                   .first_operand = OG_EDGE_OPERANDS};

    og_expect_all_right(&workload, 1);
    for (size_t i = 0; i < OG_COUNT(subjects); i++)
        og_subject_unload(og_backend_under_test, &subjects[i]);
}

/* Passes every test of consistency, but one factor is the product of two primes. */
static RSA *composite_key(int factor_bits, bool composite_first)
{
    BIGNUM *composite = BN_new();
    BIGNUM *prime = BN_dup(og_test_prime(factor_bits, OG_PRIME_RANDOM, 0));
    BN_CTX *context = BN_CTX_new();

    og_require(composite != NULL && prime != NULL && context != NULL &&
               BN_mul(composite, og_test_prime(factor_bits / 2, OG_PRIME_HIGHEST, 0),
                      og_test_prime(factor_bits / 2, OG_PRIME_HIGHEST, 1), context));
    BN_CTX_free(context);
    return composite_first ? og_test_key_from_factors(composite, prime, 65537)
                           : og_test_key_from_factors(prime, composite, 65537);
}

/* The operations take the workload's subjects in turn. */
static struct og_batch *stage(const struct og_workload *workload)
{
    struct og_batch *batch = og_acquire_for(workload);
    uint64_t seed = 1;

    og_require(batch != NULL && batch->capacity >= GUARDED_OPERATIONS);
    for (size_t i = 0; i < GUARDED_OPERATIONS; i++) {
        const struct og_subject *subject = &workload->subjects[i % workload->subject_count];
        batch->keys[i] = subject->loaded;
        og_oracle_operand(&subject->oracle, workload->kind, OG_EDGE_OPERANDS, &seed,
                          batch->input + i * batch->stride, batch->stride);
    }
    return batch;
}

/* Returns the kernel's name. */
static const char *expect_last_subject_withheld(const struct og_workload *workload)
{
    struct og_batch *batch = stage(workload);
    BN_CTX *context = BN_CTX_new();
    size_t stride = batch->stride;

    /* Unblinded, 1 would come out right under any key: this shows that blinding is on. */
    memset(batch->input + stride, 0, stride);
    batch->input[2 * stride - 1] = 1;
    og_run_batch(og_backend_under_test, batch, GUARDED_OPERATIONS);

    for (size_t i = 0; i < GUARDED_OPERATIONS; i++) {
        const uint8_t *output = batch->output + i * stride;
        if ((i + 1) % workload->subject_count == 0) {
            CU_ASSERT_EQUAL(batch->verdicts[i], OG_VERDICT_CHECK_FAILED);
            CU_ASSERT(is_zero(output, stride));
        } else {
            CU_ASSERT_EQUAL(batch->verdicts[i], OG_VERDICT_GOOD);
            CU_ASSERT(og_oracle_accepts(&workload->subjects[0].oracle, workload->kind,
                                        batch->input + i * stride, output, stride, context));
        }
    }
    const char *kernel = og_kernel_name(og_backend_under_test, batch);
    og_backend_under_test->calls->release(og_backend_under_test, batch);
    BN_CTX_free(context);
    return kernel;
}

void failed_check_zeroes_only_its_output(void)
{
    static const int sizes[] = {512, 1024, 1536, 2048, 3072, 4096};
    struct og_backend *backend = og_backend_under_test;
    size_t count = backend->device_is_cpu ? 2 : OG_COUNT(sizes);

    for (size_t i = 0; i < 2 * count; i++) {
        struct og_subject subjects[] = {
            og_subject_load(backend, usual_key(sizes[i / 2])),
            og_subject_load(backend, composite_key(sizes[i / 2], i % 2 == 0))};
        for (size_t route = 0; route < OG_ROUTES; route++) {
            struct og_workload workload = og_route(route, subjects, OG_COUNT(subjects));
            if (workload.kind == OG_BATCH_RSA_PRIVATE)
                expect_last_subject_withheld(&workload);
        }
        og_subject_unload(backend, &subjects[0]);
        og_subject_unload(backend, &subjects[1]);
    }
}

/* A card that runs a deep mixed batch of RSA-2048 on warpgroups has another kernel for one key. */
void a_deep_batch_of_one_bad_key_is_withheld(void)
{
    struct og_backend *backend = og_backend_under_test;

    for (int composite_first = 0; composite_first < 2; composite_first++) {
        struct og_subject subjects[] = {
            og_subject_load(backend, usual_key(1024)),
            og_subject_load(backend, composite_key(1024, composite_first))};
        struct og_workload workload = {.kind = OG_BATCH_RSA_PRIVATE,
                                       .waiting = OG_MANY_WAITING,
                                       .subjects = subjects,
                                       .subject_count = OG_COUNT(subjects)};
        const char *for_mixed_keys = expect_last_subject_withheld(&workload);

        workload.subjects = &subjects[1];
        workload.subject_count = 1;
        const char *for_one_key = expect_last_subject_withheld(&workload);
        if (strcmp(for_mixed_keys, "warpgroup") == 0)
            CU_ASSERT_STRING_EQUAL(for_one_key, "one-key");
        og_subject_unload(backend, &subjects[0]);
        og_subject_unload(backend, &subjects[1]);
    }
}

/* One flipped bit makes a length of 32 words zero, which leaves the check nothing to compare. */
void an_empty_modulus_fails_the_check(void)
{
    struct og_backend *backend = og_backend_under_test;

    if (strcmp(backend->name, "opencl") != 0) {
        og_test_skip("for OpenCL only");
        return;
    }
    struct og_subject subjects[] = {og_subject_load(backend, usual_key(512)),
                                    og_subject_load(backend, usual_key(512))};
    const struct og_workload workload = og_route(0, subjects, OG_COUNT(subjects));
    ((struct og_cl_host_key *)subjects[1].loaded)->head.modulus_words = 0;
    expect_last_subject_withheld(&workload);
    og_subject_unload(backend, &subjects[0]);
    og_subject_unload(backend, &subjects[1]);
}

/* Staging memory lives as long as the backend, so it can be inspected after its release. */
void release_wipes_operands_and_results(void)
{
    struct og_backend *backend = og_backend_under_test;
    struct og_subject subject = og_subject_load(backend, usual_key(512));

    for (size_t i = 0; i < 2 * OG_ROUTES; i++) {
        struct og_workload workload = og_route(i / 2, &subject, 1);
        struct og_batch *batch = stage(&workload);
        struct og_batch before = *batch;
        size_t bytes = GUARDED_OPERATIONS * batch->stride;
        bool launched = i % 2 == 0;

        if (launched) {
            og_run_batch(backend, batch, GUARDED_OPERATIONS);
            CU_ASSERT_FALSE(is_zero(before.output, bytes));
        }
        backend->calls->release(backend, batch);
        CU_ASSERT(is_zero(before.input, bytes));
        CU_ASSERT(is_zero(before.output, bytes));
    }
    og_subject_unload(backend, &subject);
}

void room_runs_out_and_returns(void)
{
    struct og_backend *backend = og_backend_under_test;
    struct og_subject subject = og_subject_load(backend, usual_key(512));
    struct og_workload workload = og_route(1, &subject, 1);
    struct og_batch *batches[OG_BACKEND_MAX_BATCHES + 1];
    size_t held = 0;

    while (held < OG_COUNT(batches) && (batches[held] = og_acquire_for(&workload)) != NULL)
        held++;
    CU_ASSERT(held > 0 && held <= OG_BACKEND_MAX_BATCHES);
    if (held > 0)
        backend->calls->release(backend, batches[--held]);
    og_expect_all_right(&workload, 1);

    while (held > 0)
        backend->calls->release(backend, batches[--held]);
    og_subject_unload(backend, &subject);
}

void missing_device_is_explained(void)
{
    char note[2 * OG_BACKEND_TEXT_BYTES];

    CU_ASSERT_PTR_NULL(og_backend_open(og_backend_under_test->name, 1000, note));
    CU_ASSERT_PTR_NOT_NULL(strstr(note, "device"));
    CU_ASSERT_FALSE(og_backend_needs_new_process());

    if (og_backend_under_test->device_is_cpu) {
        struct og_backend *chosen = og_backend_open("auto", 0, note);
        CU_ASSERT(chosen != NULL ? !chosen->device_is_cpu : strstr(note, "is a CPU") != NULL);
        if (chosen != NULL)
            chosen->calls->close(chosen);
    }
}
