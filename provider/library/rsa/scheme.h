/* From a message to the block that is exponentiated, and from the answer back to the message. */
#ifndef OG_LIBRARY_RSA_SCHEME_H
#define OG_LIBRARY_RSA_SCHEME_H

#include "library/include/osslgpu.h"
#include "library/rsa/key_cache.h"
#include "library/rsa/padding_context.h"

enum og_action {
    OG_SIGN,
    OG_VERIFY,
    OG_ENCRYPT,
    OG_DECRYPT,
};

enum {
    OG_DIGEST_INFO_BYTES = 2 * EVP_MAX_MD_SIZE,
};

struct og_scheme {
    enum og_action action;
    enum og_operation operation;
    int mode, salt_length;
    EVP_MD *digest, *mgf1_digest;
    EVP_MD *hash, *mgf1_hash;           /* the same, as padding uses them */
    struct og_padding_context *context; /* NULL but in a thread's copy */
    /* What v1.5 or X9.31 pads: a frame with room for the digest at `digest_offset`. */
    uint8_t frame[OG_DIGEST_INFO_BYTES];
    size_t frame_length, digest_offset, digest_length;
};

/* Sets the last error on failure. Needs og_scheme_clear either way. */
ossl_gpu_status og_scheme_init(struct og_scheme *scheme, const struct og_rsa_state *state,
                               enum og_action action, const ossl_gpu_rsa_padding *padding);
void og_scheme_clear(struct og_scheme *scheme);

/* The rest leave OpenSSL's error queue as it was. Blocks are as long as the key's modulus. */

/*
 * A copy with which the calling thread pads without slowing others. NULL on failure, and for a
 * padding that would gain nothing. That thread frees it, before the original is cleared.
 */
struct og_scheme *og_scheme_copy_for_thread(const struct og_scheme *scheme);
void og_scheme_free_copy(struct og_scheme *copy);

bool og_scheme_admits(const struct og_scheme *scheme, const struct og_batch_key *key);

/* A block that this accepts is below the modulus. It may be secret. */
ossl_gpu_status og_scheme_encode(const struct og_scheme *scheme, const struct og_batch_key *key,
                                 const ossl_gpu_rsa_message *message, uint8_t *block);
/* The exponentiation, by OpenSSL and in place. */
ossl_gpu_status og_scheme_compute(const struct og_scheme *scheme, const struct og_batch_key *key,
                                  uint8_t *block);
/* May overwrite the block. In decryption, the time depends on neither the block nor the result. */
ossl_gpu_status og_scheme_decode(const struct og_scheme *scheme, const struct og_batch_key *key,
                                 ossl_gpu_rsa_message *message, uint8_t *block);

#endif
