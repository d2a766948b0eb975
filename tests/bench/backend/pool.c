#include "tests/bench/backend/pool.h"

#include <stdlib.h>
#include <string.h>

#include "tests/support/keys.h"

enum {
    /* A prime, so that what an earlier batch left in the same memory is not the right answer. */
    LEAST_ENTRIES = 1021,
};

static bool compute_entry(struct og_pool *pool, size_t entry, const RSA *key,
                          BN_MONT_CTX *montgomery, BN_CTX *context)
{
    bool is_private = pool->shape.kind == OG_BATCH_RSA_PRIVATE;
    uint8_t *operand = pool->operands + entry * pool->stride;
    uint8_t *result = pool->results + entry * pool->stride;

    BN_CTX_start(context);
    BIGNUM *root = BN_CTX_get(context);
    BIGNUM *power = BN_CTX_get(context);
    bool computed =
        power != NULL && BN_rand_range(root, RSA_get0_n(key)) &&
        BN_mod_exp_mont(power, root, RSA_get0_e(key), RSA_get0_n(key), context, montgomery) &&
        BN_bn2binpad(root, is_private ? result : operand, (int)pool->stride) > 0 &&
        BN_bn2binpad(power, is_private ? operand : result, (int)pool->stride) > 0;
    BN_CTX_end(context);
    return computed;
}

static bool compute_entries(struct og_pool *pool, size_t key_index, const RSA *key)
{
    BN_CTX *context = BN_CTX_new();
    BN_MONT_CTX *montgomery = BN_MONT_CTX_new();
    bool computed = context && montgomery && BN_MONT_CTX_set(montgomery, RSA_get0_n(key), context);

    for (size_t entry = key_index; computed && entry < pool->entries; entry += pool->shape.keys) {
        pool->keys[entry] = pool->keys[key_index];
        computed = compute_entry(pool, entry, key, montgomery, context);
    }
    BN_MONT_CTX_free(montgomery);
    BN_CTX_free(context);
    return computed;
}

/* Only a batch tells the stride. */
static const char *allocate_entries(struct og_pool *pool, struct og_backend *backend)
{
    pool->size_class = pool->keys[0]->size_class[pool->shape.kind];
    struct og_batch *batch =
        backend->calls->acquire(backend, pool->shape.kind, pool->size_class, 1);
    if (batch == NULL)
        return "an idle device had no room";
    pool->stride = batch->stride;
    backend->calls->release(backend, batch);

    pool->operands = calloc(pool->entries, pool->stride);
    pool->results = calloc(pool->entries, pool->stride);
    return pool->operands != NULL && pool->results != NULL ? NULL : "out of memory";
}

static const char *add_key(struct og_pool *pool, struct og_backend *backend, size_t index,
                           const RSA *key)
{
    struct og_test_numbers numbers;

    og_test_key_numbers(key, &numbers);
    if (backend->calls->load_key(backend, &numbers.numbers, &pool->keys[index]) != OG_KEY_LOADED)
        return "the backend refused a key";
    const char *failure = index == 0 ? allocate_entries(pool, backend) : NULL;
    if (failure != NULL)
        return failure;
    return compute_entries(pool, index, key) ? NULL : "OpenSSL could not compute the results";
}

const char *og_pool_open(struct og_pool *pool, struct og_backend *backend,
                         struct og_pool_shape shape)
{
    const char *failure = NULL;

    *pool = (struct og_pool){.shape = shape};
    pool->entries = (LEAST_ENTRIES + shape.keys - 1) / shape.keys * shape.keys;
    pool->keys = calloc(pool->entries, sizeof(struct og_device_key *));
    if (pool->keys == NULL)
        return "out of memory";
    for (size_t i = 0; failure == NULL && i < shape.keys; i++) {
        RSA *key = og_test_key((int)(shape.bits + 1) / 2, (int)shape.bits / 2, OG_PRIME_RANDOM,
                               shape.e, (unsigned)i);
        failure = add_key(pool, backend, i, key);
        RSA_free(key);
    }
    return failure;
}

void og_pool_close(struct og_pool *pool, struct og_backend *backend)
{
    for (size_t i = 0; pool->keys != NULL && i < pool->shape.keys && pool->keys[i] != NULL; i++)
        backend->calls->unload_key(backend, pool->keys[i]);
    free(pool->keys);
    free(pool->operands);
    free(pool->results);
}

/* How many of `wanted` entries follow `entry` before the pool wraps round. */
static size_t run_length(const struct og_pool *pool, size_t entry, size_t wanted)
{
    return wanted < pool->entries - entry ? wanted : pool->entries - entry;
}

void og_pool_fill(const struct og_pool *pool, struct og_batch *batch, size_t first, size_t count)
{
    for (size_t done = 0; done < count;) {
        size_t entry = (first + done) % pool->entries;
        size_t length = run_length(pool, entry, count - done);

        memcpy(batch->keys + done, pool->keys + entry, length * sizeof(struct og_device_key *));
        memcpy(batch->input + done * pool->stride, pool->operands + entry * pool->stride,
               length * pool->stride);
        done += length;
    }
}

size_t og_pool_count_wrong(const struct og_pool *pool, const struct og_batch *batch, size_t first,
                           size_t count)
{
    size_t entry = first % pool->entries;
    size_t wrong = 0;

    for (size_t i = 0; i < count; i++) {
        wrong += batch->verdicts[i] != OG_VERDICT_GOOD ||
                 memcmp(batch->output + i * pool->stride, pool->results + entry * pool->stride,
                        pool->stride) != 0;
        if (++entry == pool->entries)
            entry = 0;
    }
    return wrong;
}
