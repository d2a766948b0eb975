/* AES-256-CTR from one shared buffer into another. */
#include <string.h>

#include "base/bounds.h"
#include "base/counter.h"
#include "base/wait.h"
#include "client/host/lock.h"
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

struct call {
    ossl_gpu_buffer *source, *destination;
    struct og_aes_request request;
    EVP_CIPHER_CTX *cipher;
    bool may_be_written_late;
    size_t spot_count;
    struct spot *spots;
};

/* The CPU's result for the bytes at `offset`, a multiple of 16. */
static bool compute(const struct call *call, size_t offset, size_t length, uint8_t *output)
{
    const uint8_t *input = call->source->data + call->request.source.offset + offset;
    uint8_t counter[OG_BLOCK_BYTES];
    int written = 0;

    og_counter_after(counter, call->request.label.counter, (int64_t)offset);
    bool done = EVP_EncryptInit_ex2(call->cipher, NULL, NULL, counter, NULL);
    for (size_t at = 0; done && at < length; at += LONGEST_CPU_UPDATE)
        done = EVP_EncryptUpdate(call->cipher, output + at, &written, input + at,
                                 (int)og_min(length - at, LONGEST_CPU_UPDATE));
    return done;
}

static bool add_spot(struct call *call, size_t offset)
{
    struct spot *spot = &call->spots[call->spot_count++];

    spot->offset = offset - offset % OG_BLOCK_BYTES;
    spot->length = og_min(OG_BLOCK_BYTES, call->request.length - spot->offset);
    return compute(call, spot->offset, spot->length, spot->expected);
}

/* While the device works. */
static bool prepare_spot_checks(struct call *call)
{
    const size_t length = call->request.length;
    const size_t parts = og_min(length / MIB, MOST_PARTS), part = length / parts;
    uint64_t random = og_now_ns();
    bool prepared = add_spot(call, 0) && add_spot(call, length - 1);

    for (size_t i = 0; prepared && i < parts; i++)
        prepared = add_spot(call, i * part + og_next_spot(&random) % part);
    return prepared;
}

static bool passes_spot_checks(const struct call *call)
{
    const uint8_t *output = call->destination->data + call->request.destination.offset;
    int difference = 0;

    for (size_t i = 0; i < call->spot_count; i++)
        __builtin_prefetch(output + call->spots[i].offset);
    for (const struct spot *spot = call->spots; spot < call->spots + call->spot_count; spot++)
        difference |= CRYPTO_memcmp(spot->expected, output + spot->offset, spot->length);
    return difference == 0;
}

/* Needs og_lock. Returns NULL with the reason, or else a slot and a reference to its connection. */
static struct og_slot *submit(struct call *call, enum og_cpu_reason *reason)
{
    struct og_client *client = call->source->gpu->client;
    ossl_gpu_buffer *const buffers[] = {call->source, call->destination};
    struct og_aes_place *const places[] = {&call->request.source, &call->request.destination};
    struct og_readiness readiness =
        og_buffers_reach(buffers, 2, client->settings.offload == OG_OFFLOAD_ALWAYS);

    *reason = readiness.state == OG_READY ? OG_CPU_QUEUE_FULL : readiness.reason;
    struct og_slot *slot =
        readiness.state == OG_READY ? og_connection_take_slot(client->link.connection) : NULL;
    if (slot == NULL)
        return NULL;
    for (size_t i = 0; i < 2; i++) {
        places[i]->id = buffers[i]->memory.item.id;
        places[i]->tag = buffers[i]->memory.item.tag;
    }
    og_aes_publish(client->link.connection, slot, &call->request);
    client->link.connection->references++;
    return slot;
}

static enum og_cpu_reason await_result(struct call *call, struct og_connection *connection,
                                       struct og_slot *slot)
{
    ossl_gpu *gpu = call->source->gpu;
    const uint64_t length = call->request.length, began_ns = og_now_ns();
    struct spot spots[MOST_PARTS + 2];

    call->spots = spots;
    bool prepared = prepare_spot_checks(call);
    og_aes_meet(connection, slot, began_ns + length / MIB * gpu->aes_ns_per_mib);
    enum og_cpu_reason reason =
        og_aes_await(connection, slot, began_ns + og_aes_patience_ns(connection, length));
    call->may_be_written_late = reason != OG_NO_REASON || slot->answer == OG_ANSWER_DEVICE_ERROR;
    if (reason == OG_NO_REASON)
        reason = og_aes_judge(slot, &call->request.label);
    if (reason == OG_NO_REASON) {
        gpu->aes_ns_per_mib = (og_now_ns() - began_ns) / (length / MIB);
        if (!prepared || !passes_spot_checks(call))
            reason = OG_CPU_CHECK_FAILED;
    }
    explicit_bzero(spots, call->spot_count * sizeof(spots[0]));
    call->spots = NULL;
    return reason;
}

static enum og_cpu_reason try_device(struct call *call)
{
    struct og_link *link = &call->source->gpu->client->link;
    enum og_cpu_reason reason;

    og_lock();
    struct og_slot *slot = submit(call, &reason);
    struct og_connection *connection = link->connection;
    og_unlock();
    if (slot == NULL)
        return reason;

    reason = await_result(call, connection, slot);
    og_lock();
    og_aes_leave_slot(connection, slot, reason == OG_CPU_DEADLINE);
    if (reason == OG_NO_REASON && connection == link->connection)
        og_link_note_answer(link);
    og_connection_release(connection);
    og_unlock();
    return reason;
}

static ossl_gpu_status run(struct call *call)
{
    const ossl_gpu *gpu = call->source->gpu;
    struct og_aes_counters *counters = &gpu->client->activity.aes_bytes;
    const size_t length = call->request.length;

    if (call->cipher == NULL ||
        !EVP_EncryptInit_ex2(call->cipher, gpu->aes, call->request.key, NULL, NULL))
        return og_library_fail(OSSL_GPU_OPENSSL_FAILED, "OpenSSL could not set up AES-256-CTR");
    enum og_cpu_reason reason = length < MIB ? OG_CPU_SMALL_LOAD : try_device(call);
    if (reason == OG_NO_REASON) {
        counters->device += length;
        return OSSL_GPU_OK;
    }
    if (call->may_be_written_late && !og_buffer_renew(call->destination))
        return og_library_fail(OSSL_GPU_NO_MEMORY,
                               "the device failed and may still write to the "
                               "destination, which could not be replaced: free it");
    if (!compute(call, 0, length, call->destination->data + call->request.destination.offset))
        return og_library_fail(OSSL_GPU_OPENSSL_FAILED, "OpenSSL could not run AES-256-CTR");
    counters->cpu[reason] += length;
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

    struct call call = {
        .source = source,
        .destination = destination,
        .request = {.length = length,
                    .source.offset = source_offset,
                    .destination.offset = destination_offset},
        .cipher = EVP_CIPHER_CTX_new(),
    };
    memcpy(call.request.key, key, sizeof(call.request.key));
    memcpy(call.request.label.counter, counter, OG_BLOCK_BYTES);
    ossl_gpu_status status = run(&call);
    explicit_bzero(call.request.key, sizeof(call.request.key));
    EVP_CIPHER_CTX_free(call.cipher);
    return status;
}
