/* The keys that `ossl-gpu bench` uses, each with operands whose results OpenSSL has computed. */
#ifndef OG_TOOLS_BENCH_KEYS_H
#define OG_TOOLS_BENCH_KEYS_H

#include <stdint.h>

#include <openssl/evp.h>

#include "protocol/protocol.h"
#include "tools/bench/options.h"

enum {
    OG_BENCH_SAMPLES = 2,
    OG_BENCH_MESSAGE_BYTES = 32,
};

struct og_bench_sample {
    uint8_t message[OG_BENCH_MESSAGE_BYTES];
    uint8_t block[OG_NUMBER_BYTES]; /* its signature, or its ciphertext */
    size_t block_bytes;
};

struct og_bench_key {
    OSSL_PARAM *numbers;
    struct og_bench_sample samples[OG_BENCH_SAMPLES];
};

struct og_bench_keys {
    enum og_bench_operation operation;
    unsigned bits;
    size_t count;
    struct og_bench_key *keys;
};

/*
 * Both return NULL or the cause of failure, and leave `set` to be freed. Generated keys share their
 * primes, which makes thousands of them quickly, and makes them fit for nothing but timing.
 */
const char *og_bench_keys_generate(struct og_bench_keys *set, enum og_bench_operation operation,
                                   unsigned bits, size_t count);
const char *og_bench_keys_read(struct og_bench_keys *set, enum og_bench_operation operation,
                               const char *path);
void og_bench_keys_free(struct og_bench_keys *set);

/* Both return NULL on failure. */
EVP_PKEY *og_bench_key_import(OSSL_LIB_CTX *library, const struct og_bench_key *key);
EVP_PKEY_CTX *og_bench_context_new(OSSL_LIB_CTX *library, EVP_PKEY *key,
                                   enum og_bench_operation operation);

/* Whether the operation succeeded and gave the sample's result. */
bool og_bench_operate(EVP_PKEY_CTX *context, enum og_bench_operation operation,
                      const struct og_bench_sample *sample);

#endif
