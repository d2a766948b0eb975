/* Times libosslgpu's RSA calls on one large array. Every result is checked. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <osslgpu.h>

#include "base/wait.h"
#include "tests/bench/evp/evp_bench.h"
#include "tests/support/keys.h"

enum {
    ROUNDS = 3,
    CPU_CHECKS = 200,
};

typedef ossl_gpu_status rsa_call(ossl_gpu *, EVP_PKEY *, const ossl_gpu_rsa_padding *,
                                 ossl_gpu_rsa_message *, size_t);

static const struct scheme {
    const char *name;
    ossl_gpu_rsa_padding padding;
    bool signs;
} schemes[] = {
    {"v1.5", {RSA_PKCS1_PADDING, "SHA256", NULL, 0}, true},
    {"PSS", {RSA_PKCS1_PSS_PADDING, "SHA256", NULL, RSA_PSS_SALTLEN_DIGEST}, true},
    {"OAEP", {RSA_PKCS1_OAEP_PADDING, "SHA256", NULL, 0}, false},
    {"v1.5", {RSA_PKCS1_PADDING, NULL, NULL, 0}, false},
};

static ossl_gpu *gpu;
static EVP_PKEY *key;
static size_t count, size;
static uint8_t *digests, *blocks;
static ossl_gpu_rsa_message *messages;

static uint64_t device_operations(void)
{
    uint64_t private_ops = 0, public_ops = 0;

    ossl_gpu_counter(gpu, "device_rsa_private_ops", &private_ops);
    ossl_gpu_counter(gpu, "device_rsa_public_ops", &public_ops);
    return private_ops + public_ops;
}

static void measure(const char *action, rsa_call *call, const struct scheme *scheme)
{
    const bool decrypts = call == ossl_gpu_rsa_decrypt;

    for (size_t i = 0; i < count; i++)
        messages[i] = (ossl_gpu_rsa_message){
            .input = decrypts ? blocks + i * size : digests + i * OG_BENCH_DIGEST_BYTES,
            .input_length = decrypts ? size : OG_BENCH_DIGEST_BYTES,
            .output = blocks + i * size,
            .output_length = size,
        };
    const uint64_t before = device_operations(), started_ns = og_now_ns();
    const ossl_gpu_status status = call(gpu, key, &scheme->padding, messages, count);
    const double seconds = (double)(og_now_ns() - started_ns) / OG_NS_PER_S;
    const double share = (double)(device_operations() - before) / (double)count;

    og_evp_require(status == OSSL_GPU_OK, ossl_gpu_last_error());
    printf("{\"action\": \"%s\", \"padding\": \"%s\", \"rate\": %.1f, \"device_share\": %.4f}\n",
           action, scheme->name, (double)count / seconds, share);
    og_evp_require(share >= 0.9, "the CPU did over a tenth of the work");
}

/* Verification covers them all; this keeps signing and verifying from being wrong together. */
static void verify_some_with_openssl(const struct scheme *scheme)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(key, NULL);

    og_evp_require(EVP_PKEY_verify_init(context) > 0 &&
                       EVP_PKEY_CTX_set_rsa_padding(context, scheme->padding.mode) > 0 &&
                       EVP_PKEY_CTX_set_signature_md(context, EVP_sha256()) > 0,
                   "OpenSSL cannot verify");
    for (size_t i = 0; i < count; i += count / CPU_CHECKS + 1)
        og_evp_require(EVP_PKEY_verify(context, blocks + i * size, size,
                                       digests + i * OG_BENCH_DIGEST_BYTES,
                                       OG_BENCH_DIGEST_BYTES) == 1,
                       "a signature is wrong");
    EVP_PKEY_CTX_free(context);
}

static void decrypt_some_with_openssl(const struct scheme *scheme)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(key, NULL);
    uint8_t plain[OG_BENCH_MOST_BITS / 8];

    og_evp_require(EVP_PKEY_decrypt_init(context) > 0 &&
                       EVP_PKEY_CTX_set_rsa_padding(context, scheme->padding.mode) > 0 &&
                       (scheme->padding.digest == NULL ||
                        EVP_PKEY_CTX_set_rsa_oaep_md(context, EVP_sha256()) > 0),
                   "OpenSSL cannot decrypt");
    for (size_t i = 0; i < count; i += count / CPU_CHECKS + 1) {
        size_t length = sizeof(plain);
        og_evp_require(EVP_PKEY_decrypt(context, plain, &length, blocks + i * size, size) > 0 &&
                           length == OG_BENCH_DIGEST_BYTES &&
                           memcmp(plain, digests + i * OG_BENCH_DIGEST_BYTES, length) == 0,
                       "a ciphertext is wrong");
    }
    EVP_PKEY_CTX_free(context);
}

static void run(const struct scheme *scheme)
{
    if (scheme->signs) {
        measure("sign", ossl_gpu_rsa_sign, scheme);
        measure("verify", ossl_gpu_rsa_verify, scheme);
        verify_some_with_openssl(scheme);
        return;
    }
    measure("encrypt", ossl_gpu_rsa_encrypt, scheme);
    decrypt_some_with_openssl(scheme);
    measure("decrypt", ossl_gpu_rsa_decrypt, scheme);
    for (size_t i = 0; i < count; i++)
        og_evp_require(messages[i].output_length == OG_BENCH_DIGEST_BYTES &&
                           memcmp(blocks + i * size, digests + i * OG_BENCH_DIGEST_BYTES,
                                  OG_BENCH_DIGEST_BYTES) == 0,
                       "a plaintext is wrong");
}

void og_bench_batch(size_t message_count, int bits)
{
    uint64_t seed = 1;

    count = message_count;
    key = EVP_PKEY_new();
    EVP_PKEY_assign_RSA(key, og_test_key(bits / 2, bits / 2, OG_PRIME_RANDOM, RSA_F4, 0));
    size = (size_t)EVP_PKEY_get_size(key);
    digests = malloc(count * OG_BENCH_DIGEST_BYTES);
    blocks = malloc(count * size);
    messages = malloc(count * sizeof(*messages));
    og_evp_require(digests != NULL && blocks != NULL && messages != NULL, "out of memory");
    og_test_random_bytes(&seed, digests, count * OG_BENCH_DIGEST_BYTES);
    const ossl_gpu_status opened = ossl_gpu_open(NULL, &gpu);
    og_evp_require(opened == OSSL_GPU_OK, ossl_gpu_last_error());

    /* The first round also connects, sends the key and touches the output for the first time. */
    for (int round = 1; round < ROUNDS; round++)
        run(&schemes[0]);
    for (size_t i = 0; i < OG_COUNT(schemes); i++)
        run(&schemes[i]);
    ossl_gpu_close(gpu);
}
