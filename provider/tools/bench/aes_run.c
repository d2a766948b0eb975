#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/evp.h>
#include <openssl/provider.h>

#include "base/counter.h"
#include "base/wait.h"
#include "library/include/osslgpu.h"
#include "tools/bench/aes.h"
#include "tools/bench/offload.h"

enum {
    /* Between two readings of the clock. */
    ROUND_BYTES = 256 << 10,
    /*
     * `always` leaves a stream's first mebibyte to the CPU, and counts the rest a mebibyte at a
     * time. A caller that did less than this might show no work of the device's.
     */
    LEAST_BYTES = 4 << 20,
};

static const uint8_t key[OG_CIPHER_KEY_BYTES] = "This key protects nothing at al";
static const uint8_t first_counter[OG_BLOCK_BYTES] = "first counter..";

struct row {
    const struct og_aes_load *load;
    OSSL_LIB_CTX *library;
    OSSL_PROVIDER *provider;
    EVP_CIPHER *aes;
    ossl_gpu *gpu;
    uint64_t closes_ns;
};

struct caller {
    const struct row *row;
    pthread_t thread;
    EVP_CIPHER_CTX *cipher;
    ossl_gpu_buffer *source, *destination;
    uint8_t *input, *output; /* one and the same in ordinary memory, as in `openssl speed` */
    uint64_t position;
    double rate;
    bool failed;
};

static void encrypt_once(struct caller *caller)
{
    const size_t bytes = caller->row->load->bytes;
    uint8_t counter[OG_BLOCK_BYTES];
    int written = 0;

    if (caller->cipher != NULL) {
        caller->failed |=
            !EVP_EncryptUpdate(caller->cipher, caller->output, &written, caller->input, (int)bytes);
    } else {
        og_counter_after(counter, first_counter, (int64_t)caller->position);
        caller->failed |= ossl_gpu_aes256_ctr(key, counter, caller->source, 0, caller->destination,
                                              0, bytes) != OSSL_GPU_OK;
    }
    caller->position += bytes;
}

static void *keep_encrypting(void *argument)
{
    /* A copy, so that no two threads write to one cache line. */
    struct caller caller = *(struct caller *)argument;
    const uint64_t began_ns = og_now_ns(), began_at = caller.position;
    uint64_t now_ns;

    do {
        for (uint64_t end = caller.position + ROUND_BYTES; caller.position < end;)
            encrypt_once(&caller);
    } while ((now_ns = og_now_ns()) < caller.row->closes_ns || caller.position < LEAST_BYTES);

    struct caller *result = argument;
    result->rate = (double)(caller.position - began_at) * 1e9 / (double)(now_ns - began_ns);
    result->position = caller.position;
    result->failed = caller.failed;
    return NULL;
}

static const char *run_callers(struct row *row, struct caller *callers, double seconds)
{
    unsigned started = 0;

    row->closes_ns = og_now_ns() + (uint64_t)(seconds * 1e9);
    while (started < row->load->threads &&
           pthread_create(&callers[started].thread, NULL, keep_encrypting, &callers[started]) == 0)
        started++;
    for (unsigned i = 0; i < started; i++)
        pthread_join(callers[i].thread, NULL);
    return started == row->load->threads ? NULL : "cannot start a thread";
}

static void fill(uint8_t *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        bytes[i] = (uint8_t)(i + i / 251);
}

/* One more call, which OpenSSL alone then undoes. */
static bool next_result_is_right(struct caller *caller)
{
    const size_t bytes = caller->row->load->bytes;
    EVP_CIPHER_CTX *reference = EVP_CIPHER_CTX_new();
    uint8_t counter[OG_BLOCK_BYTES];
    int written = 0;

    og_counter_after(counter, first_counter, (int64_t)caller->position);
    fill(caller->input, bytes);
    encrypt_once(caller);
    bool right = !caller->failed && reference != NULL &&
                 EVP_DecryptInit_ex(reference, EVP_aes_256_ctr(), NULL, key, counter) &&
                 EVP_DecryptUpdate(reference, caller->output, &written, caller->output, (int)bytes);
    for (size_t i = 0; i < bytes; i++)
        right &= caller->output[i] == (uint8_t)(i + i / 251);
    EVP_CIPHER_CTX_free(reference);
    return right;
}

static const char *set_up_caller(const struct row *row, struct caller *caller)
{
    const size_t bytes = row->load->bytes;

    caller->row = row;
    if (row->gpu == NULL) {
        caller->cipher = EVP_CIPHER_CTX_new();
        caller->input = caller->output = malloc(bytes);
        if (caller->input == NULL || caller->cipher == NULL ||
            !EVP_EncryptInit_ex(caller->cipher, row->aes, NULL, key, first_counter))
            return "cannot set up the cipher";
    } else {
        if (ossl_gpu_buffer_new(row->gpu, bytes, &caller->source) != OSSL_GPU_OK ||
            ossl_gpu_buffer_new(row->gpu, bytes, &caller->destination) != OSSL_GPU_OK ||
            ossl_gpu_buffer_prepare(caller->source) != OSSL_GPU_OK ||
            ossl_gpu_buffer_prepare(caller->destination) != OSSL_GPU_OK)
            return ossl_gpu_last_error();
        caller->input = ossl_gpu_buffer_data(caller->source);
        caller->output = ossl_gpu_buffer_data(caller->destination);
    }
    fill(caller->input, bytes);
    return NULL;
}

static void free_caller(struct caller *caller)
{
    if (caller->source == NULL)
        free(caller->input);
    EVP_CIPHER_CTX_free(caller->cipher);
    ossl_gpu_buffer_free(caller->source);
    ossl_gpu_buffer_free(caller->destination);
}

static const char *open_cipher(struct row *row, enum og_bench_offload offload)
{
    if (offload != OG_BENCH_NONE && !og_bench_choose_offload(offload))
        return "out of memory";
    if (offload != OG_BENCH_NONE && row->load->shared)
        return ossl_gpu_open(NULL, &row->gpu) == OSSL_GPU_OK ? NULL : ossl_gpu_last_error();

    row->library = OSSL_LIB_CTX_new();
    if (row->library == NULL)
        return "cannot start OpenSSL";
    if (offload != OG_BENCH_NONE)
        row->provider = og_bench_load_provider(row->library);
    row->aes = EVP_CIPHER_fetch(row->library, "AES-256-CTR",
                                offload != OG_BENCH_NONE ? "provider=gpu" : NULL);
    return row->aes != NULL ? NULL : "cannot load gpu.so";
}

static uint64_t device_bytes(const struct row *row)
{
    uint64_t bytes = 0;
    OSSL_PARAM request[] = {OSSL_PARAM_uint64("device_aes_bytes", &bytes), OSSL_PARAM_END};

    if (row->gpu != NULL)
        ossl_gpu_counter(row->gpu, request[0].key, &bytes);
    else if (row->provider != NULL)
        OSSL_PROVIDER_get_params(row->provider, request);
    return bytes;
}

static const char *measure(struct row *row, struct caller *callers, double warm_up, double seconds,
                           struct og_aes_figures *figures)
{
    const char *error = run_callers(row, callers, warm_up);
    uint64_t device_before = device_bytes(row), bytes = 0;

    for (unsigned i = 0; i < row->load->threads; i++)
        bytes -= callers[i].position;
    if (error == NULL)
        error = run_callers(row, callers, seconds);
    figures->device_bytes = device_bytes(row);
    for (unsigned i = 0; error == NULL && i < row->load->threads; i++) {
        bytes += callers[i].position;
        figures->rate += callers[i].rate;
        if (!next_result_is_right(&callers[i]))
            error = "a result was wrong";
    }
    /* The provider counts a mebibyte at a time. */
    double share = (double)(figures->device_bytes - device_before) / (double)bytes;
    figures->device_share = share < 1 ? share : 1;
    return error;
}

struct og_aes_figures og_bench_aes_run(const struct og_aes_load *load,
                                       enum og_bench_offload offload, double warm_up,
                                       double seconds)
{
    struct row row = {.load = load};
    struct caller *callers = calloc(load->threads, sizeof(*callers));
    struct og_aes_figures figures = {.error = "out of memory"};

    if (callers == NULL)
        return figures;
    const char *error = open_cipher(&row, offload);
    for (unsigned i = 0; error == NULL && i < load->threads; i++)
        error = set_up_caller(&row, &callers[i]);
    figures.error = error != NULL ? error : measure(&row, callers, warm_up, seconds, &figures);

    for (unsigned i = 0; i < load->threads; i++)
        free_caller(&callers[i]);
    free(callers);
    ossl_gpu_close(row.gpu);
    EVP_CIPHER_free(row.aes);
    if (row.provider != NULL)
        OSSL_PROVIDER_unload(row.provider);
    OSSL_LIB_CTX_free(row.library);
    return figures;
}
