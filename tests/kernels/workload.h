/* Drives a backend as the service does, and judges every result. */
#ifndef OG_TESTS_KERNELS_WORKLOAD_H
#define OG_TESTS_KERNELS_WORKLOAD_H

#include "tests/kernels/oracle.h"

/* A key on the device. */
struct og_subject {
    struct og_oracle oracle;
    struct og_device_key *loaded;
};

/* Operations take the subjects in turn, and each subject's operands from `first_operand` on. */
struct og_workload {
    enum og_batch_kind kind;
    size_t waiting;
    const struct og_subject *subjects; /* of one size class */
    size_t subject_count;
    size_t operations;
    size_t first_operand;
};

struct og_tally {
    size_t right;
    size_t wrong; /* a failed check counts here */
    size_t most_in_flight;
    const char *last_kernel; /* see og_kernel_name */
};

/* Without a device the program is skipped, or fails if the whole suite depends on that backend. */
struct og_backend *og_open_or_exit(const char *name);

/* Takes over the key, which must load. */
struct og_subject og_subject_load(struct og_backend *backend, RSA *key);
void og_subject_unload(struct og_backend *backend, struct og_subject *subject);

/* Runs the workloads side by side, with as many batches in flight as the backend allows. */
struct og_tally og_run_workloads(struct og_backend *backend, const struct og_workload *workloads,
                                 size_t count);

/* Of a launched batch. A backend's only kernel goes by the backend's name. */
const char *og_kernel_name(const struct og_backend *backend, const struct og_batch *batch);

/* Launches one batch and waits until it is done. */
void og_run_batch(struct og_backend *backend, struct og_batch *batch, size_t count);

#endif
