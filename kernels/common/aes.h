/* The parts of AES that run on the host. */
#ifndef OG_KERNELS_AES_H
#define OG_KERNELS_AES_H

#include "kernels/aes_backend.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    OG_AES_ROUND_KEY_WORDS = 60
};

/* Each word is a column, with row 0 in its low byte. Nothing is public. */
void og_aes_expand_key(uint32_t words[OG_AES_ROUND_KEY_WORDS], const uint8_t key[OG_AES_KEY_BYTES]);

/* Why the first `count` jobs may not be launched, or NULL. */
const char *og_aes_batch_fault(const struct og_aes_batch *batch, size_t count);

#ifdef __cplusplus
}
#endif

#endif
