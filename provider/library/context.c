#include "library/context.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "library/rsa/key_cache.h"
#include "protocol/names.h"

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
    return og_settings_read_environment(settings, last_error);
}

static ossl_gpu_status start(ossl_gpu *gpu, const struct og_settings *settings)
{
    gpu->references = 1;
    gpu->client = og_client_new(settings);
    gpu->library = OSSL_LIB_CTX_new();
    gpu->rsa = og_rsa_engine_new(settings);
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
    og_rsa_engine_free(gpu->rsa);
    EVP_CIPHER_free(gpu->aes);
    OSSL_LIB_CTX_free(gpu->library);
    og_client_free(gpu->client);
    free(gpu);
}

static const uint64_t *find_count(const struct og_client_counts *counts, const char *name)
{
    static const char by_reason[] = "cpu_aes_bytes_";

    if (strcmp(name, "device_aes_bytes") == 0)
        return &counts->aes_device;
    if (strcmp(name, "cpu_aes_bytes") == 0)
        return &counts->aes_cpu;
    if (strncmp(name, by_reason, strlen(by_reason)) == 0)
        for (int reason = 0; reason < OG_CPU_REASONS; reason++)
            if (strcmp(name + strlen(by_reason), og_cpu_reason_name(reason)) == 0)
                return &counts->aes_cpu_by_reason[reason];
    return NULL;
}

static const uint64_t *find_rsa_count(const struct og_client_counts *counts, const char *name)
{
    if (strcmp(name, "device_rsa_private_ops") == 0)
        return &counts->device[OG_RSA_PRIVATE];
    if (strcmp(name, "device_rsa_public_ops") == 0)
        return &counts->device[OG_RSA_PUBLIC];
    if (strcmp(name, "cpu_rsa_private_ops") == 0)
        return &counts->cpu[OG_RSA_PRIVATE];
    if (strcmp(name, "cpu_rsa_public_ops") == 0)
        return &counts->cpu[OG_RSA_PUBLIC];
    for (int reason = 0; strncmp(name, "cpu_", 4) == 0 && reason < OG_CPU_REASONS; reason++)
        if (strcmp(name + 4, og_cpu_reason_name(reason)) == 0)
            return &counts->cpu_by_reason[reason];
    return NULL;
}

ossl_gpu_status ossl_gpu_counter(ossl_gpu *gpu, const char *name, uint64_t *value)
{
    struct og_client_counts counts;

    if (gpu == NULL || name == NULL || value == NULL)
        return og_library_fail(OSSL_GPU_BAD_ARGUMENT, "the context, the name or the value is NULL");
    og_client_read_counts(gpu->client, &counts);
    const uint64_t *count = find_count(&counts, name);
    if (count == NULL) {
        og_client_read_counts(gpu->rsa->channels[0], &counts);
        count = find_rsa_count(&counts, name);
    }
    if (count == NULL)
        return og_library_fail(OSSL_GPU_BAD_ARGUMENT, "there is no counter of that name");
    *value = *count;
    return OSSL_GPU_OK;
}
