/* Keys on a device, and operands whose results are known, so that checking is a comparison. */
#ifndef OG_BENCH_BACKEND_POOL_H
#define OG_BENCH_BACKEND_POOL_H

#include "kernels/backend.h"

struct og_pool_shape {
    enum og_batch_kind kind;
    unsigned bits;
    size_t keys;
    uint64_t e;
};

/* Operation number i is entry i % entries, and neighbouring entries have different keys. */
struct og_pool {
    struct og_pool_shape shape;
    unsigned size_class;
    size_t stride;
    size_t entries;
    struct og_device_key **keys; /* by entry; the first shape.keys are distinct */
    uint8_t *operands;
    uint8_t *results;
};

/* The backend is idle. Returns NULL, or why it failed. Either way the pool must be closed. */
const char *og_pool_open(struct og_pool *pool, struct og_backend *backend,
                         struct og_pool_shape shape);
void og_pool_close(struct og_pool *pool, struct og_backend *backend);

/* Both are thread-safe, and cover `count` operations from number `first` on. */
void og_pool_fill(const struct og_pool *pool, struct og_batch *batch, size_t first, size_t count);
size_t og_pool_count_wrong(const struct og_pool *pool, const struct og_batch *batch, size_t first,
                           size_t count);

#endif
