/* What the AES tests and benchmarks share: OpenSSL as the oracle, test data, attached memory. */
#ifndef OG_TESTS_AES_RIG_H
#define OG_TESTS_AES_RIG_H

#include "kernels/aes_backend.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Writes what a job should, by OpenSSL. A NULL source gives bare keystream. */
void og_aes_expect(const struct og_aes_job *job, const uint8_t *source, uint8_t *destination);

/* Draws a key, and a counter that mostly carries out of some byte within the job's length. */
void og_aes_draw_secrets(uint64_t *seed, struct og_aes_job *job);

/* Shared memory full of random bytes, as the service maps it from a client. Exits on failure. */
struct og_aes_memory *og_aes_attach_new(struct og_backend *backend, size_t bytes);
void og_aes_detach_and_free(struct og_backend *backend, struct og_aes_memory *memory);

enum og_batch_state og_aes_wait(struct og_backend *backend, struct og_aes_batch *batch);

/* Runs jobs of any number and length, with every batch in flight that the backend grants. */
bool og_aes_run(struct og_backend *backend, const struct og_aes_job *jobs, size_t count);

#ifdef __cplusplus
}
#endif

#endif
