#include "tests/kernels/aes_rig.h"

#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <openssl/evp.h>

#include "tests/support/suite.h"

void og_aes_expect(const struct og_aes_job *job, const uint8_t *source, uint8_t *destination)
{
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int written = 0;

    if (source == NULL)
        source = memset(destination, 0, job->length);
    if (cipher == NULL ||
        !EVP_EncryptInit_ex(cipher, EVP_aes_256_ctr(), NULL, job->key, job->counter) ||
        !EVP_EncryptUpdate(cipher, destination, &written, source, (int)job->length))
        errx(EXIT_FAILURE, "OpenSSL cannot encrypt");
    EVP_CIPHER_CTX_free(cipher);
}

void og_aes_draw_secrets(uint64_t *seed, struct og_aes_job *job)
{
    static const size_t carrying_bytes[] = {0, 1, 2, 3, 4, 4, 8, 8, 12, 16, 16};
    size_t bytes = carrying_bytes[og_test_random(seed) % OG_COUNT(carrying_bytes)];
    uint64_t low = ~(og_test_random(seed) % (job->length / OG_AES_BLOCK_BYTES + 1));

    og_test_random_bytes(seed, job->key, sizeof(job->key));
    og_test_random_bytes(seed, job->counter, sizeof(job->counter));
    for (size_t i = 0; i < bytes; i++)
        job->counter[OG_AES_BLOCK_BYTES - 1 - i] = i < 8 ? (uint8_t)(low >> 8 * i) : 0xff;
}

struct og_aes_memory *og_aes_attach_new(struct og_backend *backend, size_t bytes)
{
    char why_not[OG_BACKEND_TEXT_BYTES];
    struct og_aes_job noise = {.length = bytes};

    int file = memfd_create("aes", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, (off_t)bytes) != 0)
        err(EXIT_FAILURE, "creating shared memory");
    uint8_t *address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (address == MAP_FAILED)
        err(EXIT_FAILURE, "mapping shared memory");
    close(file);

    struct og_aes_memory *memory = backend->aes->attach(backend, address, bytes, why_not);
    if (memory == NULL)
        errx(EXIT_FAILURE, "%s", why_not);
    memcpy(noise.key, &bytes, sizeof(bytes));
    og_aes_expect(&noise, NULL, address);
    return memory;
}

void og_aes_detach_and_free(struct og_backend *backend, struct og_aes_memory *memory)
{
    struct og_aes_memory range = *memory;

    backend->aes->detach(backend, memory);
    munmap(range.address, range.bytes);
}

enum og_batch_state og_aes_wait(struct og_backend *backend, struct og_aes_batch *batch)
{
    enum og_batch_state state;

    while ((state = backend->aes->poll(backend, batch)) == OG_BATCH_RUNNING)
        if (backend->device_is_cpu)
            sched_yield();
    return state;
}

struct backlog {
    struct og_aes_job started; /* what is left of it */
    const struct og_aes_job *next;
    const struct og_aes_job *end;
};

static bool has_work(struct backlog *backlog)
{
    if (backlog->started.length == 0 && backlog->next != backlog->end)
        backlog->started = *backlog->next++;
    return backlog->started.length != 0;
}

static size_t fill(struct og_aes_batch *batch, struct backlog *backlog)
{
    size_t room = batch->max_bytes;
    size_t count = 0;

    while (count < batch->capacity && room >= OG_AES_BLOCK_BYTES && has_work(backlog)) {
        struct og_aes_job *job = &batch->jobs[count++];
        *job = backlog->started;
        if (job->length <= room) {
            backlog->started.length = 0;
        } else {
            job->length = room - room % OG_AES_BLOCK_BYTES;
            og_aes_job_advance(&backlog->started, job->length);
        }
        room -= job->length;
    }
    return count;
}

bool og_aes_run(struct og_backend *backend, const struct og_aes_job *jobs, size_t count)
{
    struct backlog backlog = {.next = jobs, .end = jobs + count};
    struct og_aes_batch *flying[OG_AES_MAX_BATCHES];
    size_t launched = 0;
    size_t landed = 0;
    bool all_done = true;

    while (has_work(&backlog) || landed < launched) {
        struct og_aes_batch *batch = has_work(&backlog) ? backend->aes->acquire(backend) : NULL;
        if (batch != NULL) {
            backend->aes->launch(backend, batch, fill(batch, &backlog));
            flying[launched++ % OG_AES_MAX_BATCHES] = batch;
        } else if (landed < launched) {
            batch = flying[landed++ % OG_AES_MAX_BATCHES];
            all_done &=
                og_aes_wait(backend, batch) == OG_BATCH_DONE && batch->verdict == OG_VERDICT_GOOD;
            backend->aes->release(backend, batch);
        } else {
            return false;
        }
    }
    return all_done;
}
