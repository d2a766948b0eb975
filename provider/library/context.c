#include "library/context.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "library/rsa/key_cache.h"

static _Thread_local char last_error[OG_SETTING_ERROR_BYTES];

const char *ossl_gpu_last_error(void)
{
    return last_error;
}

ossl_gpu_status og_library_fail(ossl_gpu_status status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(last_error, sizeof(last_error), format, arguments);
    va_end(arguments);
    return status;
}

static bool read_settings(const char *const *pairs, struct og_settings *settings)
{
    og_settings_init(settings);
    settings->offload_was_requested = true;
    for (; pairs != NULL && pairs[0] != NULL; pairs += 2) {
        if (pairs[1] == NULL) {
            og_library_fail(OSSL_GPU_BAD_ARGUMENT, "the last setting has a name and no value");
            return false;
        }
        if (!og_settings_set(settings, pairs[0], pairs[1], last_error))
            return false;
    }
    return og_settings_read_environment(settings, last_error) &&
           og_settings_agree(settings, last_error);
}

static ossl_gpu_status start(ossl_gpu *gpu, const struct og_settings *settings)
{
    gpu->references = 1;
    gpu->client = og_client_new(settings);
    gpu->library = OSSL_LIB_CTX_new();
    gpu->rsa = og_rsa_state_new(settings);
    if (gpu->client == NULL || gpu->library == NULL || gpu->rsa == NULL)
        return og_library_fail(OSSL_GPU_NO_MEMORY, "out of memory");
    gpu->aes = EVP_CIPHER_fetch(gpu->library, "AES-256-CTR", NULL);
    if (gpu->aes == NULL)
        return og_library_fail(OSSL_GPU_OPENSSL_FAILED,
                               "OpenSSL's default provider has no AES-256-CTR");
    return OSSL_GPU_OK;
}

ossl_gpu_status ossl_gpu_open(const char *const *settings, ossl_gpu **gpu)
{
    struct og_settings chosen;

    if (gpu == NULL)
        return og_library_fail(OSSL_GPU_BAD_ARGUMENT, "there is nowhere to put the context");
    *gpu = NULL;
    if (!read_settings(settings, &chosen))
        return OSSL_GPU_BAD_ARGUMENT;
    ossl_gpu *opened = calloc(1, sizeof(*opened));
    if (opened == NULL)
        return og_library_fail(OSSL_GPU_NO_MEMORY, "out of memory");

    ossl_gpu_status status = start(opened, &chosen);
    if (status == OSSL_GPU_OK)
        *gpu = opened;
    else
        ossl_gpu_close(opened);
    return status;
}

void ossl_gpu_close(ossl_gpu *gpu)
{
    if (gpu == NULL || atomic_fetch_sub(&gpu->references, 1) > 1)
        return;
    og_rsa_state_free(gpu->rsa);
    EVP_CIPHER_free(gpu->aes);
    OSSL_LIB_CTX_free(gpu->library);
    og_client_free(gpu->client);
    free(gpu);
}

ossl_gpu_status ossl_gpu_counter(ossl_gpu *gpu, const char *name, uint64_t *value)
{
    struct og_client_counts aes, rsa;

    if (gpu == NULL || name == NULL || value == NULL)
        return og_library_fail(OSSL_GPU_BAD_ARGUMENT, "the context, the name or the value is NULL");
    og_client_read_counts(gpu->client, &aes);
    og_client_read_counts(gpu->rsa->channels[0], &rsa);
    for (size_t i = 0; i < OG_NAMED_COUNTS; i++) {
        const struct og_named_count count = og_named_count(&aes, i);
        if (strcmp(count.name, name) == 0) {
            *value = count.value + og_named_count(&rsa, i).value;
            return OSSL_GPU_OK;
        }
    }
    return og_library_fail(OSSL_GPU_BAD_ARGUMENT, "there is no counter of that name");
}
