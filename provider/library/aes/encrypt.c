/* AES-256-CTR from one shared buffer into another. */
#include <string.h>

#include "base/bounds.h"
#include "base/counter.h"
#include "base/wait.h"
#include "client/host/lock.h"
#include "client/request/call.h"
#include "library/aes/buffer.h"

enum {
    MIB = 1 << 20,
    /* One spot check in each MiB, or in as many equal parts, and one at each end. */
    MOST_PARTS = 128,
    LONGEST_CPU_UPDATE = 1 << 30,
};

struct spot {
    size_t offset, length;
    uint8_t expected[OG_BLOCK_BYTES];
};

struct encryption {
    ossl_gpu_buffer *source, *destination;
    struct og_aes_request request;
    EVP_CIPHER_CTX *cipher;
    bool may_be_written_late;
    size_t spot_count;
    struct spot *spots;
};

/* The CPU's result for the bytes at `offset`, a multiple of 16. */
static bool compute(const struct encryption *work, size_t offset, size_t length, uint8_t *output)
{
    const uint8_t *input = work->source->data + work->request.source.offset + offset;
    uint8_t counter[OG_BLOCK_BYTES];
    int written = 0;

    og_counter_after(counter, work->request.label.counter, (int64_t)offset);
    bool done = EVP_EncryptInit_ex2(work->cipher, NULL, NULL, counter, NULL);
    for (size_t at = 0; done && at < length; at += LONGEST_CPU_UPDATE)
        done = EVP_EncryptUpdate(work->cipher, output + at, &written, input + at,
                                 (int)og_min(length - at, LONGEST_CPU_UPDATE));
    return done;
}

static bool add_spot(struct encryption *work, size_t offset)
{
    struct spot *spot = &work->spots[work->spot_count++];

    spot->offset = offset - offset % OG_BLOCK_BYTES;
    spot->length = og_min(OG_BLOCK_BYTES, work->request.length - spot->offset);
    return compute(work, spot->offset, spot->length, spot->expected);
}

/* While the device works. */
static bool prepare_spot_checks(struct encryption *work)
{
    const size_t length = work->request.length;
    const size_t parts = og_min(length / MIB, MOST_PARTS), part = length / parts;
    uint64_t random = og_now_ns();
    bool prepared = add_spot(work, 0) && add_spot(work, length - 1);

    for (size_t i = 0; prepared && i < parts; i++)
        prepared = add_spot(work, i * part + og_next_spot(&random) % part);
    return prepared;
}

static bool passes_spot_checks(const struct encryption *work)
{
    const uint8_t *output = work->destination->data + work->request.destination.offset;
    int difference = 0;

    for (size_t i = 0; i < work->spot_count; i++)
        __builtin_prefetch(output + work->spots[i].offset);
    for (const struct spot *spot = work->spots; spot < work->spots + work->spot_count; spot++)
        difference |= CRYPTO_memcmp(spot->expected, output + spot->offset, spot->length);
    return difference == 0;
}

/* Needs og_lock. */
static enum og_cpu_reason open_call(struct encryption *work, struct og_call *call)
{
    struct og_client *client = work->source->gpu->client;
    ossl_gpu_buffer *const buffers[] = {work->source, work->destination};
    struct og_aes_place *const places[] = {&work->request.source, &work->request.destination};
    struct og_readiness readiness =
        og_buffers_reach(buffers, 2, og_client_offload(client) == OG_OFFLOAD_ALWAYS);

    if (readiness.state != OG_READY)
        return readiness.reason;
    for (size_t i = 0; i < 2; i++) {
        places[i]->id = buffers[i]->memory.item.id;
        places[i]->tag = buffers[i]->memory.item.tag;
    }
    return og_call_open(call, client, 1, OG_PATIENCE_LONG, og_now_ns()) ? OG_CPU_NONE
                                                                        : OG_CPU_QUEUE_FULL;
}

static enum og_cpu_reason await_result(struct encryption *work, struct og_call *call)
{
    ossl_gpu *gpu = work->source->gpu;
    const uint64_t mebibytes = work->request.length / MIB, began_ns = og_now_ns();
    struct spot spots[MOST_PARTS + 2];

    work->spots = spots;
    bool prepared = prepare_spot_checks(work);
    og_call_wait(call, began_ns + mebibytes * gpu->aes_ns_per_mib, OG_NO_DEADLINE);
    /* Asked first: an answer that comes between the two then costs only a needless move. */
    bool answered = og_call_is_answered(call);
    enum og_cpu_reason reason = og_call_aes_result(call, 0, &work->request.label);
    work->may_be_written_late = !answered || reason == OG_CPU_DEVICE_ERROR;
    if (reason == OG_CPU_NONE) {
        gpu->aes_ns_per_mib = (og_now_ns() - began_ns) / mebibytes;
        if (!prepared || !passes_spot_checks(work))
            reason = OG_CPU_CHECK_FAILED;
    }
    explicit_bzero(spots, work->spot_count * sizeof(spots[0]));
    work->spots = NULL;
    return reason;
}

static enum og_cpu_reason try_device(struct encryption *work)
{
    struct og_call call;

    og_lock();
    enum og_cpu_reason reason = open_call(work, &call);
    og_unlock();
    if (reason != OG_CPU_NONE)
        return reason;

    og_call_ask_aes(&call, 0, &work->request);
    og_call_publish(&call, 1);
    reason = await_result(work, &call);
    og_lock();
    og_call_close(&call, og_now_ns());
    og_unlock();
    return reason;
}

static ossl_gpu_status run(struct encryption *work)
{
    const ossl_gpu *gpu = work->source->gpu;
    const size_t length = work->request.length;

    if (work->cipher == NULL ||
        !EVP_EncryptInit_ex2(work->cipher, gpu->aes, work->request.key, NULL, NULL))
        return og_library_fail(OSSL_GPU_OPENSSL_FAILED, "OpenSSL could not set up AES-256-CTR");
    enum og_cpu_reason reason = length < MIB ? OG_CPU_SMALL_LOAD : try_device(work);
    if (reason == OG_CPU_NONE) {
        og_client_count_aes(gpu->client, reason, length);
        return OSSL_GPU_OK;
    }
    if (work->may_be_written_late && !og_buffer_renew(work->destination))
        return og_library_fail(OSSL_GPU_NO_MEMORY,
                               "the device failed and may still write to the "
                               "destination, which could not be replaced: free it");
    if (!compute(work, 0, length, work->destination->data + work->request.destination.offset))
        return og_library_fail(OSSL_GPU_OPENSSL_FAILED, "OpenSSL could not run AES-256-CTR");
    og_client_count_aes(gpu->client, reason, length);
    return OSSL_GPU_OK;
}

static ossl_gpu_status check_range(const char *role, const ossl_gpu_buffer *buffer, size_t offset,
                                   size_t length)
{
    if (ossl_gpu_buffer_data(buffer) == NULL)
        return og_library_fail(OSSL_GPU_BAD_ARGUMENT, "the %s is NULL, or was made before a fork",
                               role);
    if (offset > buffer->size || length > buffer->size - offset)
        return og_library_fail(OSSL_GPU_BAD_ARGUMENT,
                               "%zu bytes at offset %zu do not fit the %s's %zu", length, offset,
                               role, buffer->size);
    return OSSL_GPU_OK;
}

ossl_gpu_status ossl_gpu_aes256_ctr(const unsigned char key[32], const unsigned char counter[16],
                                    ossl_gpu_buffer *source, size_t source_offset,
                                    ossl_gpu_buffer *destination, size_t destination_offset,
                                    size_t length)
{
    if (key == NULL || counter == NULL)
        return og_library_fail(OSSL_GPU_BAD_ARGUMENT, "the key or the counter is NULL");
    if (check_range("source", source, source_offset, length) != OSSL_GPU_OK ||
        check_range("destination", destination, destination_offset, length) != OSSL_GPU_OK)
        return OSSL_GPU_BAD_ARGUMENT;
    if (source == destination)
        return og_library_fail(OSSL_GPU_BAD_ARGUMENT,
                               "the source and the destination are one buffer, "
                               "so the CPU could not redo a failed call");
    if (source->gpu != destination->gpu)
        return og_library_fail(OSSL_GPU_BAD_ARGUMENT, "the buffers belong to different contexts");

    struct encryption work = {
        .source = source,
        .destination = destination,
        .request = {.length = length,
                    .source.offset = source_offset,
                    .destination.offset = destination_offset},
        .cipher = EVP_CIPHER_CTX_new(),
    };
    memcpy(work.request.key, key, sizeof(work.request.key));
    memcpy(work.request.label.counter, counter, OG_BLOCK_BYTES);
    ossl_gpu_status status = run(&work);
    explicit_bzero(work.request.key, sizeof(work.request.key));
    EVP_CIPHER_CTX_free(work.cipher);
    return status;
}
