/* Times a backend from host memory to host memory, and compares every result with the pool's. */
#ifndef OG_BENCH_BACKEND_PIPELINE_H
#define OG_BENCH_BACKEND_PIPELINE_H

#include "tests/bench/backend/pool.h"

enum {
    OG_PIPELINE_MAX_WORKERS = 64,
};

/* A run lasts until it has had both its seconds and its operations. */
struct og_pipeline_plan {
    double seconds;
    size_t least_operations;
    size_t depth;   /* the most operations outstanding */
    size_t batches; /* the most being filled or running */
    size_t workers;
};

struct og_pipeline_result {
    double seconds; /* from the first operand written to the last result compared */
    size_t operations;
    size_t wrong;
    size_t batches;
    double batch_seconds; /* from launch to done, summed */
    const char *failure;
};

struct og_pipeline_result og_pipeline_stream(struct og_backend *backend, const struct og_pool *pool,
                                             struct og_pipeline_plan plan);

/* One operation at a time for about `seconds`. The result's `seconds` is the median of one. */
struct og_pipeline_result og_pipeline_alone(struct og_backend *backend, const struct og_pool *pool,
                                            double seconds);

#endif
