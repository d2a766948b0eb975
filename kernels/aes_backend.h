/*
 * What the service asks of a device for AES-256-CTR: run batches of jobs on host memory that was
 * attached beforehand. `aes` in struct og_backend holds these calls.
 *
 * Threads: acquire, launch and poll belong to the thread that drives the RSA batches. attach,
 * detach and release may run on any thread beside it.
 */
#ifndef OG_KERNELS_AES_BACKEND_H
#define OG_KERNELS_AES_BACKEND_H

#include "kernels/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    OG_AES_KEY_BYTES = 32,
    OG_AES_BLOCK_BYTES = 16,
    OG_AES_MAX_BATCHES = 8,
    /* No batch offers less than these. */
    OG_AES_MIN_BATCH_JOBS = 32,
    OG_AES_MIN_BATCH_BYTES = 1 << 20,
};

/* Host memory that the device can reach; backends extend this. */
struct og_aes_memory {
    uint8_t *address;
    size_t bytes;
};

/*
 * Writes `length` bytes: the source XOR the keystream, or the bare keystream if `source` is NULL.
 * Only the key is secret. The length is at least 1. Any length and offsets work, and multiples of
 * 16 are fastest. The two ranges are the same or do not overlap. A job that reaches outside its
 * memory fails the whole batch as if the device had broken, so check what clients send.
 */
struct og_aes_job {
    uint8_t key[OG_AES_KEY_BYTES];
    uint8_t counter[OG_AES_BLOCK_BYTES]; /* of the first block: big-endian, wraps at 2^128 */
    const struct og_aes_memory *destination;
    const struct og_aes_memory *source;
    size_t destination_offset;
    size_t source_offset;
    size_t length;
};

/*
 * One launch; backends extend this. Its jobs run in no particular order, and their lengths add up
 * to at most `max_bytes`, a multiple of 16. That bound keeps other work from waiting, so cut longer
 * work into several batches with og_aes_job_advance, and keep as many in flight as acquire grants.
 */
struct og_aes_batch {
    size_t capacity;
    size_t max_bytes;
    struct og_aes_job *jobs;
    /*
     * Once the batch is done: whether a second computation agreed. If not, every destination holds
     * anything, so work in place only on data that exists elsewhere too.
     */
    enum og_verdict verdict;
};

struct og_aes_calls {
    /*
     * The range is a readable and writable mapping of whole pages, overlaps no other attached one,
     * and stays mapped until detach returns. Its pages may be locked in RAM meanwhile. Both calls
     * can take many milliseconds, and hold up launches briefly, so attach once and reuse. attach
     * returns NULL with the reason in `why_not`.
     */
    struct og_aes_memory *(*attach)(struct og_backend *, void *address, size_t bytes,
                                    char why_not[OG_BACKEND_TEXT_BYTES]);
    /* Every batch that named the memory has been released. All is detached before close. */
    void (*detach)(struct og_backend *, struct og_aes_memory *);

    /* Returns NULL while too many AES batches are unreleased. RSA batches do not count. */
    struct og_aes_batch *(*acquire)(struct og_backend *);
    /* Starts the first `count` jobs, 1 to capacity. poll reports a failure. */
    void (*launch)(struct og_backend *, struct og_aes_batch *, size_t count);
    /*
     * Never blocks, and is cheap enough to spin on. Once a batch is done, this thread sees all its
     * output. Batches may finish in any order. After a failure the destinations hold anything.
     */
    enum og_batch_state (*poll)(struct og_backend *, struct og_aes_batch *);
    /* Wipes the jobs; the device keeps no key. The batch is done, failed or was never launched. */
    void (*release)(struct og_backend *, struct og_aes_batch *);
};

/* Drops the first `bytes`, a multiple of 16 and at most the length, from a job. */
static inline void og_aes_job_advance(struct og_aes_job *job, size_t bytes)
{
    uint64_t carry = bytes / OG_AES_BLOCK_BYTES;
    for (size_t i = OG_AES_BLOCK_BYTES; i-- > 0; carry >>= 8) {
        carry += job->counter[i];
        job->counter[i] = (uint8_t)carry;
    }
    job->destination_offset += bytes;
    job->source_offset += bytes;
    job->length -= bytes;
}

#ifdef __cplusplus
}
#endif

#endif
