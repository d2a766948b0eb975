#include "tests/batch/rig.h"

#include <stdlib.h>

#include "tests/support/keys.h"

struct og_test_batch og_test_batch_new(size_t count, size_t input_length)
{
    struct og_test_batch batch = {count, calloc(count, sizeof(*batch.messages)),
                                  calloc(count, OG_BATCH_ROOM), calloc(count, OG_BATCH_ROOM)};
    uint64_t seed = count + input_length;

    if (batch.messages == NULL || batch.inputs == NULL || batch.outputs == NULL)
        abort();
    for (size_t i = 0; i < count; i++) {
        og_test_random_bytes(&seed, batch.inputs[i], input_length);
        batch.inputs[i][0] = 0;
        batch.messages[i] = (ossl_gpu_rsa_message){.input = batch.inputs[i],
                                                   .input_length = input_length,
                                                   .output = batch.outputs[i],
                                                   .output_length = OG_BATCH_ROOM,
                                                   .status = OSSL_GPU_NO_DEVICE};
    }
    return batch;
}

void og_test_batch_free(struct og_test_batch *batch)
{
    free(batch->messages);
    free(batch->inputs);
    free(batch->outputs);
}

EVP_PKEY *og_test_pkey(int bits, uint64_t e, unsigned variant)
{
    EVP_PKEY *key = EVP_PKEY_new();

    EVP_PKEY_assign_RSA(key, og_test_key(bits - bits / 2, bits / 2, OG_PRIME_RANDOM, e, variant));
    return key;
}

ossl_gpu *og_test_context(const char *socket, const char *offload)
{
    const char *const settings[] = {"socket", socket, "offload", offload, "autostart", "no", NULL};
    ossl_gpu *gpu = NULL;

    unsetenv("OSSL_GPU_SOCKET");
    unsetenv("OSSL_GPU_OFFLOAD");
    unsetenv("OSSL_GPU_AUTOSTART");
    if (ossl_gpu_open(settings, &gpu) != OSSL_GPU_OK)
        abort();
    return gpu;
}

uint64_t og_test_count(ossl_gpu *gpu, const char *name)
{
    uint64_t value = 0;

    if (ossl_gpu_counter(gpu, name, &value) != OSSL_GPU_OK)
        abort();
    return value;
}

EVP_PKEY_CTX *og_test_reference(EVP_PKEY *key, int (*begin)(EVP_PKEY_CTX *),
                                const ossl_gpu_rsa_padding *padding)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(key, NULL);
    const EVP_MD *digest = padding->digest != NULL ? EVP_get_digestbyname(padding->digest) : NULL;
    const bool is_oaep = padding->mode == RSA_PKCS1_OAEP_PADDING;
    /* X9.31 can be chosen only after its digest, and OAEP only before. */
    bool good = begin(context) > 0 &&
                (digest == NULL || is_oaep || EVP_PKEY_CTX_set_signature_md(context, digest) > 0) &&
                EVP_PKEY_CTX_set_rsa_padding(context, padding->mode) > 0 &&
                (!is_oaep || EVP_PKEY_CTX_set_rsa_oaep_md(context, digest) > 0);

    if (good && padding->mgf1_digest != NULL)
        good = EVP_PKEY_CTX_set_rsa_mgf1_md_name(context, padding->mgf1_digest, NULL) > 0;
    if (good && padding->mode == RSA_PKCS1_PSS_PADDING)
        good = EVP_PKEY_CTX_set_rsa_pss_saltlen(context, padding->salt_length) > 0;
    if (good)
        return context;
    EVP_PKEY_CTX_free(context);
    return NULL;
}

bool og_test_all_verify(const struct og_test_batch *batch, EVP_PKEY *key,
                        const ossl_gpu_rsa_padding *padding)
{
    bool good = true;

    for (size_t i = 0; good && i < batch->count; i++) {
        const ossl_gpu_rsa_message *message = &batch->messages[i];
        EVP_PKEY_CTX *context = og_test_reference(message->key != NULL ? message->key : key,
                                                  EVP_PKEY_verify_init, padding);
        good = message->status == OSSL_GPU_OK && context != NULL &&
               EVP_PKEY_verify(context, message->output, message->output_length, message->input,
                               message->input_length) == 1;
        EVP_PKEY_CTX_free(context);
    }
    return good;
}
