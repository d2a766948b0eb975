/* RSA public operations on CUDA: x^e mod n, checked, with a key for each operand. */
#ifndef OG_CUDA_PUBLIC_RSA_LAUNCH_H
#define OG_CUDA_PUBLIC_RSA_LAUNCH_H

#include <cstddef>
#include <cstdint>

#include <cuda_runtime_api.h>

#include "kernels/common/rsa_key.h"

namespace og::cuda {

/* Moduli of up to 1024, 2048, 3072, 4096, 6144 and 8192 bits. */
constexpr unsigned kPublicClasses = 6;

/*
 * All five arrays are addresses that the device can use, aligned to 16 bytes, and may be mapped
 * host memory. Operands, outputs and verdicts are as in struct og_batch.
 */
struct PublicBatch {
    const void *const *keys; /* the device address of each operand's key image */
    const uint32_t *key_serials;
    const uint8_t *input;
    uint8_t *output;
    uint8_t *verdicts;
    unsigned count; /* at least 1 */
};

unsigned public_class(size_t modulus_words);
size_t public_stride(unsigned size_class);

/* A key image holds nothing secret. Its size, and its alignment, are multiples of 16 bytes. */
size_t public_key_bytes(unsigned size_class);
void public_key_fill(unsigned size_class, const og_rsa_words &key, void *image);

/* Loads the kernels onto the current device, so that no launch waits for that. */
cudaError_t public_prepare();

/* An operand's verdict is written last: after its output, and after the last read of its key. */
cudaError_t public_launch(unsigned size_class, const PublicBatch &batch, cudaStream_t stream);

} // namespace og::cuda

#endif
