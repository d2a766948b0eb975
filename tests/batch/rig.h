/* What the tests of the RSA batch calls share. */
#ifndef OG_TESTS_BATCH_RIG_H
#define OG_TESTS_BATCH_RIG_H

#include <osslgpu.h>

#include "tests/support/suite.h"

enum {
    OG_BATCH_ROOM = 512,
};

/* Each message has `inputs[i]` and `outputs[i]`. */
struct og_test_batch {
    size_t count;
    ossl_gpu_rsa_message *messages;
    uint8_t (*inputs)[OG_BATCH_ROOM], (*outputs)[OG_BATCH_ROOM];
};

/* With random inputs of that length. */
struct og_test_batch og_test_batch_new(size_t count, size_t input_length);
void og_test_batch_free(struct og_test_batch *batch);

EVP_PKEY *og_test_pkey(int bits, uint64_t e, unsigned variant);

/* A context that reaches this socket or nothing, whatever the environment says. */
ossl_gpu *og_test_context(const char *socket, const char *offload);
uint64_t og_test_count(ossl_gpu *gpu, const char *name);

/* OpenSSL's context for the same padding, or NULL if it refuses that. */
EVP_PKEY_CTX *og_test_reference(EVP_PKEY *key, int (*begin)(EVP_PKEY_CTX *),
                                const ossl_gpu_rsa_padding *padding);

/* Whether OpenSSL accepts each message's output as its signature. */
bool og_test_all_verify(const struct og_test_batch *batch, EVP_PKEY *key,
                        const ossl_gpu_rsa_padding *padding);

#endif
