/* The tests that every backend must pass. */
#ifndef OG_TESTS_KERNELS_BACKEND_TEST_H
#define OG_TESTS_KERNELS_BACKEND_TEST_H

#include "tests/kernels/workload.h"

enum {
    /* Private batches at four queue depths and public ones at two: every way to run a class. */
    OG_ROUTES = 6,
};

extern struct og_backend *og_backend_under_test;

/* One operation, in one of the OG_ROUTES ways. */
struct og_workload og_route(size_t route, const struct og_subject *subjects, size_t subject_count);
struct og_batch *og_acquire_for(const struct og_workload *workload);

/* Asserts that every operation is answered, and rightly. */
struct og_tally og_expect_all_right(const struct og_workload *workloads, size_t count);

/* backend_results.c */
void every_kernel_runs(void);
void edge_operands_at_class_ends(void);
void edge_operands_with_odd_sizes(void);
void keys_and_exponents_mix_in_a_batch(void);
void partial_and_full_batches_overlap(void);
void random_operations_in_bulk(void);

/* backend_guards.c */
void inconsistent_keys_are_refused(void);
void unsupported_keys_are_refused(void);
void public_keys_serve_public_batches(void);
void failed_check_zeroes_only_its_output(void);
void a_deep_batch_of_one_bad_key_is_withheld(void);
void an_empty_modulus_fails_the_check(void);
void release_wipes_operands_and_results(void);
void room_runs_out_and_returns(void);
void missing_device_is_explained(void);

/* backend_aes.c */
void aes_kernel_runs(void);
void aes_random_jobs_match_openssl(void);
void aes_room_runs_out_and_release_wipes(void);
void aes_jobs_outside_their_memory_fail(void);
void aes_memory_comes_and_goes_beside_batches(void);

#endif
