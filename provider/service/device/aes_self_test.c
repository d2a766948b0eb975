#include <string.h>
#include <sys/mman.h>

#include <openssl/evp.h>

#include "base/wait.h"
#include "service/device/self_test.h"

enum {
    /* A whole number of pages of any size, and enough blocks to reach every table entry. */
    PART_BYTES = 1 << 16,
    ODD_BYTES = PART_BYTES - 21,
    NAP_NS = 200000,
};

/* The device sees all but `expected`. */
struct workspace {
    uint8_t source[PART_BYTES];
    uint8_t outputs[2][PART_BYTES];
    uint8_t expected[2][PART_BYTES];
};

enum og_batch_state og_await_aes_batch(struct og_backend *backend, struct og_aes_batch *batch,
                                       uint64_t deadline_ns)
{
    const struct timespec nap = og_timespec(NAP_NS);

    for (;; nanosleep(&nap, NULL)) {
        bool late = og_now_ns() > deadline_ns;
        enum og_batch_state state = backend->aes->poll(backend, batch);
        if (state != OG_BATCH_RUNNING || late)
            return state;
    }
}

/* Bare keystream across the wrap at 2^128; and, under another key, an odd length across 2^32. */
static void write_jobs(struct og_aes_job jobs[2], const struct og_aes_memory *memory)
{
    for (size_t i = 0; i < 2; i++) {
        jobs[i] = (struct og_aes_job){
            .destination = memory,
            .destination_offset = offsetof(struct workspace, outputs) + i * PART_BYTES,
            .source = i == 0 ? NULL : memory,
            .length = i == 0 ? PART_BYTES : ODD_BYTES,
        };
        for (size_t j = 0; j < OG_AES_KEY_BYTES; j++)
            jobs[i].key[j] = (uint8_t)(101 * i + 37 * j + 1);
        memset(jobs[i].counter + 12 * i, 0xff, OG_AES_BLOCK_BYTES - 12 * i);
        jobs[i].counter[14] = 0xf9;
    }
}

static bool compute_expected(const struct og_aes_job jobs[2], struct workspace *space)
{
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    bool done = cipher != NULL;
    int length = 0;

    for (size_t i = 0; i < PART_BYTES; i++)
        space->source[i] = (uint8_t)(i + i / 251);
    memcpy(space->expected[1], space->source, ODD_BYTES);
    for (size_t i = 0; i < 2 && done; i++)
        done = EVP_EncryptInit_ex(cipher, EVP_aes_256_ctr(), NULL, jobs[i].key, jobs[i].counter) &&
               EVP_EncryptUpdate(cipher, space->expected[i], &length, space->expected[i],
                                 (int)jobs[i].length);
    EVP_CIPHER_CTX_free(cipher);
    return done;
}

static enum og_self_test_result try_jobs(struct og_backend *backend, struct workspace *space,
                                         const struct og_aes_memory *memory, uint64_t hang_ns,
                                         const char **why)
{
    struct og_aes_job jobs[2];

    write_jobs(jobs, memory);
    *why = "OpenSSL could not compute the answer";
    if (!compute_expected(jobs, space))
        return OG_SELF_TEST_TROUBLE;
    struct og_aes_batch *batch = backend->aes->acquire(backend);
    *why = "the idle device had no room";
    if (batch == NULL)
        return OG_SELF_TEST_TROUBLE;
    memcpy(batch->jobs, jobs, sizeof(jobs));
    backend->aes->launch(backend, batch, 2);

    enum og_batch_state state = og_await_aes_batch(backend, batch, og_now_ns() + hang_ns);
    *why = "a batch hung";
    if (state == OG_BATCH_RUNNING)
        return OG_SELF_TEST_HUNG;
    bool passed_check = batch->verdict == OG_VERDICT_GOOD;
    backend->aes->release(backend, batch);
    *why = state == OG_BATCH_DONE ? "wrong result" : backend->failure;
    if (state != OG_BATCH_DONE)
        return OG_SELF_TEST_TROUBLE;
    return passed_check && memcmp(space->outputs, space->expected, sizeof(space->outputs)) == 0
               ? OG_SELF_TEST_PASSED
               : OG_SELF_TEST_WRONG;
}

enum og_self_test_result og_aes_self_test(struct og_backend *backend, uint64_t hang_ns,
                                          char note[OG_NOTE_BYTES])
{
    char why_not[OG_BACKEND_TEXT_BYTES] = "out of memory";
    const char *why = why_not;
    struct og_aes_memory *memory = NULL;
    enum og_self_test_result result = OG_SELF_TEST_PASSED;
    /* Shared, like clients' memory. */
    struct workspace *space =
        mmap(NULL, sizeof(*space), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (space != MAP_FAILED)
        memory =
            backend->aes->attach(backend, space, offsetof(struct workspace, expected), why_not);
    if (memory == NULL) {
        /* A device that cannot reach host memory can still do RSA. */
        backend->aes = NULL;
        snprintf(note, OG_NOTE_BYTES, "AES stays on the CPU: %s", why);
    } else {
        result = try_jobs(backend, space, memory, hang_ns, &why);
    }
    if (result != OG_SELF_TEST_PASSED)
        snprintf(note, OG_NOTE_BYTES, "known-answer test of AES on %.160s: %.255s", backend->device,
                 why);
    if (result == OG_SELF_TEST_HUNG)
        return result;
    if (memory != NULL)
        backend->aes->detach(backend, memory);
    if (space != MAP_FAILED)
        munmap(space, sizeof(*space));
    return result;
}
