/*
 * libosslgpu: calls for programs that want more from the GPU than OpenSSL's interface can ask for.
 * It talks to the same service as the provider does, and the CPU answers whenever the device does
 * not, with the same result. Every function is thread-safe. No thread outlives a call.
 */
#ifndef OSSLGPU_H
#define OSSLGPU_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct ossl_gpu ossl_gpu;
typedef struct ossl_gpu_buffer ossl_gpu_buffer;

typedef enum ossl_gpu_status {
    OSSL_GPU_OK = 0,
    OSSL_GPU_BAD_ARGUMENT = 1,
    OSSL_GPU_NO_MEMORY = 2,
    OSSL_GPU_NO_DEVICE = 3, /* only from calls that ask about the device */
    OSSL_GPU_OPENSSL_FAILED = 4,
    OSSL_GPU_SOME_FAILED = 5, /* see each message's status */
    OSSL_GPU_BAD_KEY = 6,     /* of a message */
    OSSL_GPU_REJECTED = 7,    /* of a message: a wrong signature or ciphertext */
} ossl_gpu_status;

/* Why this thread's last unsuccessful call failed. Valid until its next one. */
const char *ossl_gpu_last_error(void);

/*
 * `settings` is NULL, or names and values in turn, ended by NULL: {"offload", "always", NULL}. They
 * are those of the provider's section in openssl.cnf, and the OSSL_GPU_* variables override them
 * likewise. This connects to nothing yet. The context also works in a forked child.
 */
ossl_gpu_status ossl_gpu_open(const char *const *settings, ossl_gpu **gpu);
/* Buffers that are still in use keep what they need. */
void ossl_gpu_close(ossl_gpu *gpu);

/*
 * This context's count of "device_aes_bytes", "cpu_aes_bytes", "cpu_aes_bytes_REASON",
 * "device_rsa_private_ops", "device_rsa_public_ops", "cpu_rsa_private_ops", "cpu_rsa_public_ops"
 * or, for RSA, "cpu_REASON". A forked child counts from zero.
 */
ossl_gpu_status ossl_gpu_counter(ossl_gpu *gpu, const char *name, uint64_t *value);

/*
 * Zeroed, page-aligned memory that the device can reach. The service can read it, and locks it in
 * RAM. It takes one file descriptor. A forked child does not have its contents, and can only free
 * it.
 */
ossl_gpu_status ossl_gpu_buffer_new(ossl_gpu *gpu, size_t size, ossl_gpu_buffer **buffer);
/* Does not wipe it. */
void ossl_gpu_buffer_free(ossl_gpu_buffer *buffer);
/* Constant for the buffer's life; NULL in a forked child. */
unsigned char *ossl_gpu_buffer_data(const ossl_gpu_buffer *buffer);
size_t ossl_gpu_buffer_size(const ossl_gpu_buffer *buffer);

/*
 * Optional. Waits until the device can reach the buffer, starting a service if need be, or says why
 * it cannot. Without this, under `offload = auto`, the CPU does the first calls.
 */
ossl_gpu_status ossl_gpu_buffer_prepare(ossl_gpu_buffer *buffer);

/*
 * Encrypts or decrypts `length` bytes from one buffer into another buffer of the same context, and
 * returns when that is done. `counter` is the first block's, and counts as one big-endian number.
 * Calls under 1 MiB run on the CPU.
 *
 * Meanwhile nothing else may write to the source's range, or use any part of the destination.
 */
ossl_gpu_status ossl_gpu_aes256_ctr(const unsigned char key[32], const unsigned char counter[16],
                                    ossl_gpu_buffer *source, size_t source_offset,
                                    ossl_gpu_buffer *destination, size_t destination_offset,
                                    size_t length);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#include "osslgpu_rsa.h"

#endif
