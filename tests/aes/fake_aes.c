#include "tests/aes/fake_aes.h"

#include <stdlib.h>
#include <string.h>

#include <openssl/evp.h>

#include "kernels/aes_backend.h"

struct og_fake_aes og_fake_aes;

struct fake_batch {
    struct og_aes_batch base;
    struct og_aes_job jobs[OG_AES_MIN_BATCH_JOBS];
    size_t count;
    enum og_batch_state state;
};

struct fake_memory {
    struct og_aes_memory base;
    _Atomic int jobs; /* in unreleased batches */
};

bool og_is_all_zeros(const uint8_t *bytes, size_t length)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0;
}

static struct og_aes_memory *attach(struct og_backend *backend, void *address, size_t bytes,
                                    char why_not[OG_BACKEND_TEXT_BYTES])
{
    (void)backend;
    snprintf(why_not, OG_BACKEND_TEXT_BYTES, "no way to the host");
    if (og_fake_aes.fault == OG_AES_CANNOT_ATTACH)
        return NULL;
    struct fake_memory *memory = calloc(1, sizeof(*memory));
    memory->base = (struct og_aes_memory){address, bytes};
    og_fake_aes.last_memory = address;
    og_fake_aes.memories++;
    return &memory->base;
}

static void detach(struct og_backend *backend, struct og_aes_memory *memory)
{
    (void)backend;
    og_fake.broken_rules += ((struct fake_memory *)memory)->jobs != 0;
    og_fake_aes.dirty_detaches += !og_is_all_zeros(memory->address, memory->bytes);
    og_fake_aes.memories--;
    if (og_fake_aes.fault == OG_AES_DETACHES_SLOWLY_ONCE) {
        og_fake_aes.fault = OG_AES_SOUND;
        og_nap(2500 * OG_NS_PER_MS);
    }
    free(memory);
}

static struct og_aes_batch *acquire(struct og_backend *backend)
{
    (void)backend;
    if (og_fake_aes.batches >= 2)
        return NULL;
    struct fake_batch *batch = calloc(1, sizeof(*batch));
    batch->base = (struct og_aes_batch){OG_AES_MIN_BATCH_JOBS, OG_AES_MIN_BATCH_BYTES, batch->jobs,
                                        OG_VERDICT_NONE};
    og_fake_aes.batches++;
    return &batch->base;
}

static void count_jobs(const struct fake_batch *batch, int change)
{
    for (const struct og_aes_job *job = batch->jobs; job < batch->jobs + batch->count; job++) {
        ((struct fake_memory *)job->destination)->jobs += change;
        if (job->source != NULL)
            ((struct fake_memory *)job->source)->jobs += change;
    }
}

static void launch(struct og_backend *backend, struct og_aes_batch *base, size_t count)
{
    struct fake_batch *batch = (struct fake_batch *)base;
    size_t bytes = 0;

    (void)backend;
    for (size_t i = 0; i < count; i++)
        bytes += batch->jobs[i].length;
    og_fake.broken_rules += count == 0 || count > base->capacity || bytes > base->max_bytes;
    batch->count = count;
    count_jobs(batch, 1);
}

static void run_job(struct og_aes_job job, enum og_aes_fault fault)
{
    static const uint8_t zeros[OG_AES_MIN_BATCH_BYTES];
    uint8_t *output = job.destination->address + job.destination_offset;
    const uint8_t *input = job.source != NULL ? job.source->address + job.source_offset : zeros;
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int written = 0;

    job.counter[7] ^= fault == OG_AES_WRONG_COUNTER;
    EVP_EncryptInit_ex(cipher, EVP_aes_256_ctr(), NULL, job.key, job.counter);
    if (fault != OG_AES_WRITES_NOTHING)
        EVP_EncryptUpdate(cipher, output, &written, input, (int)job.length);
    if (fault == OG_AES_ZEROES_A_BLOCK)
        memset(output + job.length / 32 * 16, 0, OG_AES_BLOCK_BYTES);
    EVP_CIPHER_CTX_free(cipher);
}

static enum og_batch_state poll_batch(struct og_backend *backend, struct og_aes_batch *base)
{
    struct fake_batch *batch = (struct fake_batch *)base;
    enum og_aes_fault fault = og_fake_aes.fault;

    if (batch->state != OG_BATCH_RUNNING || fault == OG_AES_HOLDS)
        return batch->state;
    if (fault == OG_AES_FAILS_ONCE) {
        og_fake_aes.fault = OG_AES_SOUND;
        snprintf(backend->failure, sizeof(backend->failure), "it fell off the bus");
        return batch->state = OG_BATCH_FAILED;
    }
    for (size_t i = 0; i < batch->count; i++)
        run_job(batch->jobs[i], fault);
    base->verdict = OG_VERDICT_GOOD;
    return batch->state = OG_BATCH_DONE;
}

static void release(struct og_backend *backend, struct og_aes_batch *base)
{
    struct fake_batch *batch = (struct fake_batch *)base;

    (void)backend;
    og_fake.broken_rules += batch->count > 0 && batch->state == OG_BATCH_RUNNING;
    count_jobs(batch, -1);
    og_fake_aes.batches--;
    free(batch);
}

static struct og_backend *open_backend(const char *name, unsigned device, char note[OG_NOTE_BYTES])
{
    static const struct og_aes_calls calls = {attach, detach, acquire, launch, poll_batch, release};
    struct og_backend *backend = og_fake_open(name, device, note);

    backend->aes = &calls;
    backend->device_is_cpu = false;
    return backend;
}

void og_fake_aes_prepare(void)
{
    og_rig_prepare();
    og_rig.options.open_backend = open_backend;
    og_fake_aes.fault = OG_AES_SOUND;
}

bool og_fake_aes_stop(void)
{
    og_fake_aes.fault = OG_AES_SOUND;
    return og_rig_stop() && og_fake_aes.memories == 0 && og_fake_aes.batches == 0;
}
