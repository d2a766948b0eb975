/* The file format of docs/pmkrsa.md: its preamble, and the sealing and opening of one segment. */
#ifndef OG_PMKRSA_SEGMENT_H
#define OG_PMKRSA_SEGMENT_H

#include "library/include/osslgpu.h"
#include "tools/pmkrsa/key_set.h"

enum {
    OG_HEADER_BYTES = 12 + SHA256_DIGEST_LENGTH,
    OG_FILE_KEY_BYTES = 32,
    OG_TAG_BYTES = SHA256_DIGEST_LENGTH,
    OG_SEGMENT_CHUNKS = 1024,
    OG_RANDOM_BYTES = 32768,
    OG_OAEP_OVERHEAD = 2 * SHA256_DIGEST_LENGTH + 2,
};

/* Constant once the preamble is made or read. */
struct og_file {
    const struct og_key_set *keys;
    ossl_gpu *gpu;
    size_t chunk_bytes, pair_bytes, preamble_bytes;
    uint8_t preamble[OG_HEADER_BYTES + 2 * OG_MOST_BITS / 8]; /* the header and the first pair */
    uint8_t key[OG_FILE_KEY_BYTES];                           /* secret */
};

/* One thread's memory, with room for a whole segment in each form. */
struct og_workspace {
    const struct og_file *file;
    EVP_MD *quick_sha256;
    const EVP_MD *sha256; /* that one, where there is one */
    EVP_MAC_CTX *hmac;
    uint8_t *plain, *cipher;
    uint64_t *numbers, *scratch;
    ossl_gpu_rsa_message *messages;
    /* Drawn in bulk, because each call to OpenSSL's generator takes a lock that all threads share.
     */
    size_t random_left;
    uint8_t random[OG_RANDOM_BYTES];
};

/* Writes the header that a file for these keys has. */
void og_file_init(struct og_file *file, const struct og_key_set *keys, ossl_gpu *gpu);

/* Complains on failure. Needs og_workspace_clear either way. */
bool og_workspace_init(struct og_workspace *space, const struct og_file *file);
void og_workspace_clear(struct og_workspace *space);

/*
 * Sealing complains of its failures. Opening does not, so that all look alike. A segment of fewer
 * than OG_SEGMENT_CHUNKS chunks is the last. `length` comes in as that of `plain` when sealing or
 * `cipher` when opening, and goes out as the other's.
 */
bool og_preamble_seal(struct og_workspace *space, struct og_file *file);
bool og_segment_seal(struct og_workspace *space, uint64_t number, size_t *length);
/* A first chunk that is bad gives a random file key, so that it fails where a bad tag does. */
bool og_preamble_open(struct og_workspace *space, struct og_file *file, const uint8_t *preamble);
bool og_segment_open(struct og_workspace *space, uint64_t number, size_t *length);

#endif
