/*
 * Usage: backend_test cuda|opencl
 *
 * OSSL_GPU_TEST_LIGHT keeps only a few operations for each kernel, for use under a sanitizer.
 */
#include "tests/kernels/backend_test.h"

#include <stdio.h>
#include <stdlib.h>

#include "tests/support/suite.h"

struct og_backend *og_backend_under_test;

struct og_workload og_route(size_t route, const struct og_subject *subjects, size_t subject_count)
{
    static const size_t depths[OG_ROUTES] = {OG_FEW_WAITING,  OG_MANY_WAITING, OG_FEW_WAITING,
                                             OG_MANY_WAITING, OG_SOME_WAITING, OG_SEVERAL_WAITING};

    return (struct og_workload){
        .kind = route == 2 || route == 3 ? OG_BATCH_RSA_PUBLIC : OG_BATCH_RSA_PRIVATE,
        .waiting = depths[route],
        .subjects = subjects,
        .subject_count = subject_count,
        .operations = 1,
    };
}

struct og_batch *og_acquire_for(const struct og_workload *workload)
{
    return og_backend_under_test->calls->acquire(
        og_backend_under_test, workload->kind,
        workload->subjects[0].loaded->size_class[workload->kind], workload->waiting);
}

struct og_tally og_expect_all_right(const struct og_workload *workloads, size_t count)
{
    size_t operations = 0;
    for (size_t i = 0; i < count; i++)
        operations += workloads[i].operations;

    struct og_tally tally = og_run_workloads(og_backend_under_test, workloads, count);
    CU_ASSERT_EQUAL(tally.wrong, 0);
    CU_ASSERT_EQUAL(tally.right, operations);
    return tally;
}

int main(int argc, char **argv)
{
    static const struct og_test tests[] = {
        OG_TEST(every_kernel_runs),
        OG_TEST(aes_kernel_runs),
        OG_TEST(aes_random_jobs_match_openssl),
        OG_TEST(aes_room_runs_out_and_release_wipes),
        OG_TEST(aes_jobs_outside_their_memory_fail),
        OG_TEST(aes_memory_comes_and_goes_beside_batches),
        OG_TEST(edge_operands_at_class_ends),
        OG_TEST(edge_operands_with_odd_sizes),
        OG_TEST(keys_and_exponents_mix_in_a_batch),
        OG_TEST(partial_and_full_batches_overlap),
        OG_TEST(inconsistent_keys_are_refused),
        OG_TEST(unsupported_keys_are_refused),
        OG_TEST(public_keys_serve_public_batches),
        OG_TEST(failed_check_zeroes_only_its_output),
        OG_TEST(a_deep_batch_of_one_bad_key_is_withheld),
        OG_TEST(an_empty_modulus_fails_the_check),
        OG_TEST(release_wipes_operands_and_results),
        OG_TEST(room_runs_out_and_returns),
        OG_TEST(missing_device_is_explained),
        OG_TEST(random_operations_in_bulk),
    };

    if (argc != 2) {
        fprintf(stderr, "usage: %s cuda|opencl\n", argv[0]);
        return EXIT_FAILURE;
    }
    struct og_backend *backend = og_open_or_exit(argv[1]);
    og_backend_under_test = backend;
    int status =
        og_test_main(argv[1], tests, getenv("OSSL_GPU_TEST_LIGHT") != NULL ? 2 : OG_COUNT(tests));
    backend->calls->close(backend);
    return status;
}
