/*
 * AES-256-CTR on memory that is already on a CUDA device. Link with -losslgpu_cuda. It needs
 * neither the provider nor the service. The functions return the CUDA runtime's error codes.
 */
#ifndef OSSLGPU_CUDA_H
#define OSSLGPU_CUDA_H

#include <stddef.h>

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* A key in the memory of one device. Any number of threads and streams may use it at once. */
typedef struct osslgpu_cuda_key osslgpu_cuda_key;

/* Copies a key from host memory to the current device. May wait for the work running there. */
cudaError_t osslgpu_cuda_key_new(const unsigned char bytes[32], osslgpu_cuda_key **key);

/* Waits for all work on the key's device, then wipes and frees the key. NULL is allowed. */
void osslgpu_cuda_key_free(osslgpu_cuda_key *key);

/*
 * Queues destination = source XOR keystream on `stream`, which both encrypts and decrypts.
 *
 * `counter` is in host memory and is read before this returns. It is the first block's, big-endian,
 * and wraps at 2^128, as OpenSSL's IV does. A NULL source gives bare keystream. The buffers have
 * any alignment, and are the same or do not overlap; otherwise the result is cudaErrorInvalidValue.
 * The key's device must be current, or the result is cudaErrorInvalidDevice.
 */
cudaError_t osslgpu_cuda_aes256_ctr(const osslgpu_cuda_key *key, const unsigned char counter[16],
                                    void *destination, const void *source, size_t length,
                                    cudaStream_t stream);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
