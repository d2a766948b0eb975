#include "tools/pmkrsa/segment.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/core_names.h>
#include <openssl/rand.h>

#include "base/bounds.h"
#include "kernels/common/constant_time.h"
#include "library/rsa/quick_digest.h"
#include "tools/pmkrsa/complain.h"

enum {
    FORMAT_VERSION = 1,
};

typedef ossl_gpu_status rsa_call(ossl_gpu *, EVP_PKEY *, const ossl_gpu_rsa_padding *,
                                 ossl_gpu_rsa_message *, size_t);

void og_file_init(struct og_file *file, const struct og_key_set *keys, ossl_gpu *gpu)
{
    const uint16_t fields[] = {htobe16(FORMAT_VERSION), htobe16(keys->count),
                               htobe16(8 * keys->width)};

    *file = (struct og_file){
        .keys = keys,
        .gpu = gpu,
        .chunk_bytes = keys->width - OG_OAEP_OVERHEAD,
        .pair_bytes = 2 * keys->width,
        .preamble_bytes = OG_HEADER_BYTES + 2 * keys->width,
        .preamble = "PMKRSA",
    };
    memcpy(file->preamble + 6, fields, sizeof(fields));
    memcpy(file->preamble + 12, keys->fingerprint, sizeof(keys->fingerprint));
}

bool og_workspace_init(struct og_workspace *space, const struct og_file *file)
{
    *space = (struct og_workspace){
        .file = file,
        .quick_sha256 = og_quick_digest(NID_sha256),
        .plain = OPENSSL_malloc(OG_SEGMENT_CHUNKS * file->chunk_bytes),
        .cipher = OPENSSL_malloc(OG_SEGMENT_CHUNKS * file->pair_bytes + OG_TAG_BYTES),
        .numbers = OPENSSL_malloc(OG_SEGMENT_CHUNKS * file->pair_bytes),
        .scratch = OPENSSL_malloc(OG_SEGMENT_CHUNKS * file->keys->width),
        .messages = malloc(2 * OG_SEGMENT_CHUNKS * sizeof(*space->messages)),
    };
    space->sha256 = space->quick_sha256 != NULL ? space->quick_sha256 : EVP_sha256();
    if (space->plain == NULL || space->cipher == NULL || space->numbers == NULL ||
        space->scratch == NULL || space->messages == NULL)
        return og_complain("out of memory");

    const OSSL_PARAM digest[] = {OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, "SHA256", 6),
                                 OSSL_PARAM_END};
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    space->hmac = hmac != NULL ? EVP_MAC_CTX_new(hmac) : NULL;
    EVP_MAC_free(hmac);
    return (space->hmac != NULL && EVP_MAC_CTX_set_params(space->hmac, digest)) ||
           og_complain("OpenSSL has no HMAC with SHA-256");
}

void og_workspace_clear(struct og_workspace *space)
{
    const struct og_file *file = space->file;

    OPENSSL_clear_free(space->plain, OG_SEGMENT_CHUNKS * file->chunk_bytes);
    OPENSSL_clear_free(space->cipher, OG_SEGMENT_CHUNKS * file->pair_bytes + OG_TAG_BYTES);
    OPENSSL_clear_free(space->numbers, OG_SEGMENT_CHUNKS * file->pair_bytes);
    OPENSSL_clear_free(space->scratch, OG_SEGMENT_CHUNKS * file->keys->width);
    free(space->messages);
    EVP_MAC_CTX_free(space->hmac);
    og_quick_digest_free(space->quick_sha256);
    explicit_bzero(space->random, sizeof(space->random));
}

static const struct og_row *row_of(const struct og_file *file, uint64_t chunk)
{
    return &file->keys->rows[chunk % file->keys->count];
}

static void make_label(const struct og_file *file, uint64_t chunk,
                       uint8_t label[SHA256_DIGEST_LENGTH])
{
    const uint64_t index = htobe64(chunk);
    SHA256_CTX hash;

    SHA256_Init(&hash);
    if (chunk > 0)
        SHA256_Update(&hash, file->key, sizeof(file->key));
    SHA256_Update(&hash, file->preamble, OG_HEADER_BYTES);
    SHA256_Update(&hash, &index, sizeof(index));
    SHA256_Final(label, &hash);
    explicit_bzero(&hash, sizeof(hash));
}

static bool make_tag(struct og_workspace *space, uint64_t number, size_t chunks,
                     uint8_t tag[OG_TAG_BYTES])
{
    const struct og_file *file = space->file;
    const uint64_t position = htobe64(number);
    const uint8_t is_last = chunks < OG_SEGMENT_CHUNKS;
    size_t length;

    return EVP_MAC_init(space->hmac, file->key, sizeof(file->key), NULL) &&
           EVP_MAC_update(space->hmac, file->preamble, file->preamble_bytes) &&
           EVP_MAC_update(space->hmac, (const uint8_t *)&position, sizeof(position)) &&
           EVP_MAC_update(space->hmac, &is_last, 1) &&
           EVP_MAC_update(space->hmac, space->cipher, chunks * file->pair_bytes) &&
           EVP_MAC_final(space->hmac, tag, &length, OG_TAG_BYTES);
}

/* Raises both numbers of each pair in `cipher` to their row's exponent, in place and row by row. */
static bool exponentiate(struct og_workspace *space, rsa_call *call, uint64_t first, size_t chunks)
{
    static const ossl_gpu_rsa_padding raw = {.mode = RSA_NO_PADDING};
    const size_t rows = space->file->keys->count, width = space->file->keys->width;
    ossl_gpu_rsa_message *message = space->messages;

    for (size_t start = 0; start < og_min(rows, chunks); start++) {
        EVP_PKEY *key = row_of(space->file, first + start)->key;
        for (size_t i = start; i < chunks; i += rows) {
            for (size_t half = 0; half < 2; half++) {
                uint8_t *number = space->cipher + (2 * i + half) * width;
                *message++ = (ossl_gpu_rsa_message){.key = key,
                                                    .input = number,
                                                    .input_length = width,
                                                    .output = number,
                                                    .output_length = width};
            }
        }
    }
    return call(space->file->gpu, NULL, &raw, space->messages, 2 * chunks) == OSSL_GPU_OK;
}

static bool draw(struct og_workspace *space, void *bytes, size_t length)
{
    if (space->random_left < length) {
        if (RAND_priv_bytes(space->random, sizeof(space->random)) != 1)
            return og_complain("OpenSSL's random generator failed");
        space->random_left = sizeof(space->random);
    }
    space->random_left -= length;
    memcpy(bytes, space->random + space->random_left, length);
    return true;
}

/* XORs with MGF1 of the seed. */
static void apply_mask(uint8_t *bytes, size_t length, const uint8_t *seed, size_t seed_length)
{
    uint8_t mask[SHA256_DIGEST_LENGTH];
    SHA256_CTX hash;

    for (size_t done = 0; done < length; done += sizeof(mask)) {
        const uint32_t counter = htobe32(done / sizeof(mask));
        const size_t share = og_min(sizeof(mask), length - done);
        SHA256_Init(&hash);
        SHA256_Update(&hash, seed, seed_length);
        SHA256_Update(&hash, &counter, sizeof(counter));
        SHA256_Final(mask, &hash);
        for (size_t i = 0; i < share; i++)
            bytes[done + i] ^= mask[i];
    }
    explicit_bzero(mask, sizeof(mask));
    explicit_bzero(&hash, sizeof(hash));
}

/* OAEP. OpenSSL's own function cannot be given its seed, and would draw each one singly. */
static bool encode_chunk(struct og_workspace *space, uint64_t chunk, const uint8_t *plain,
                         size_t length, uint8_t *block)
{
    const size_t width = space->file->keys->width, body_bytes = width - 1 - SHA256_DIGEST_LENGTH;
    uint8_t *seed = block + 1, *body = seed + SHA256_DIGEST_LENGTH;
    SHA256_CTX hash;

    memset(block, 0, width - length);
    make_label(space->file, chunk, body);
    SHA256_Init(&hash);
    SHA256_Update(&hash, body, SHA256_DIGEST_LENGTH);
    SHA256_Final(body, &hash);
    explicit_bzero(&hash, sizeof(hash));
    block[width - length - 1] = 1;
    memcpy(block + width - length, plain, length);
    if (!draw(space, seed, SHA256_DIGEST_LENGTH))
        return false;
    apply_mask(body, body_bytes, seed, SHA256_DIGEST_LENGTH);
    apply_mask(seed, SHA256_DIGEST_LENGTH, body, body_bytes);
    return true;
}

/*
 * Makes `pair` (m * r, r), from m in its first half. What is drawn stands for r * R, which is as
 * uniform as r. A draw that is not below N is thrown away, so retrying reveals nothing.
 */
static bool mask_chunk(struct og_workspace *space, const struct og_modulus *modulus, uint8_t *pair,
                       uint64_t *drawn)
{
    const size_t limbs = modulus->limbs;
    uint64_t *number = space->scratch;

    do {
        if (!draw(space, drawn, 8 * limbs))
            return false;
    } while (!og_mod_contains(modulus, drawn));
    og_limbs_read(number, pair, limbs);
    og_mod_multiply(modulus, number, number, drawn);
    og_limbs_write(pair, number, limbs);
    og_mod_reduce(modulus, number, drawn);
    og_limbs_write(pair + 8 * limbs, number, limbs);
    return true;
}

/* A row's masks are all invertible if their product is. */
static bool masks_are_invertible(struct og_workspace *space, uint64_t first, size_t chunks)
{
    const size_t rows = space->file->keys->count;

    for (size_t start = 0; start < og_min(rows, chunks); start++) {
        const struct og_modulus *modulus = &row_of(space->file, first + start)->modulus;
        uint64_t *product = space->numbers + start * modulus->limbs;
        for (size_t i = start + rows; i < chunks; i += rows)
            og_mod_multiply(modulus, product, product, space->numbers + i * modulus->limbs);
        if (!og_mod_invert(modulus, product, product))
            return og_complain("key %zu of the set is unsafe: its modulus has a small factor",
                               (size_t)((first + start) % rows) + 1);
    }
    return true;
}

static bool seal_chunks(struct og_workspace *space, uint64_t first, size_t chunks, size_t length)
{
    const struct og_file *file = space->file;

    for (size_t i = 0; i < chunks; i++) {
        const struct og_modulus *modulus = &row_of(file, first + i)->modulus;
        const size_t offset = i * file->chunk_bytes;
        uint8_t *pair = space->cipher + i * file->pair_bytes;
        if (!encode_chunk(space, first + i, space->plain + offset,
                          og_min(file->chunk_bytes, length - offset), pair) ||
            !mask_chunk(space, modulus, pair, space->numbers + i * modulus->limbs))
            return false;
    }
    return masks_are_invertible(space, first, chunks) &&
           (exponentiate(space, ossl_gpu_rsa_encrypt, first, chunks) ||
            og_complain("cannot encrypt: %s", ossl_gpu_last_error()));
}

bool og_preamble_seal(struct og_workspace *space, struct og_file *file)
{
    if (!draw(space, file->key, sizeof(file->key)))
        return false;
    memcpy(space->plain, file->key, sizeof(file->key));
    if (!seal_chunks(space, 0, 1, sizeof(file->key)))
        return false;
    memcpy(file->preamble + OG_HEADER_BYTES, space->cipher, file->pair_bytes);
    return true;
}

bool og_segment_seal(struct og_workspace *space, uint64_t number, size_t *length)
{
    const struct og_file *file = space->file;
    const size_t chunks = (*length + file->chunk_bytes - 1) / file->chunk_bytes;

    if (!seal_chunks(space, 1 + number * OG_SEGMENT_CHUNKS, chunks, *length))
        return false;
    *length = chunks * file->pair_bytes + OG_TAG_BYTES;
    return make_tag(space, number, chunks, space->cipher + *length - OG_TAG_BYTES) ||
           og_complain("OpenSSL could not compute an HMAC");
}

/*
 * Takes both roots of each pair and divides, which leaves m in the pair's first half. It fails on a
 * number that is not below N or a c_r that shares a factor with N, which anyone can see.
 */
static bool unmask_chunks(struct og_workspace *space, uint64_t first, size_t chunks)
{
    const size_t rows = space->file->keys->count, width = space->file->keys->width;
    const size_t limbs = width / 8;

    bool good = exponentiate(space, ossl_gpu_rsa_decrypt, first, chunks);
    for (size_t i = 0; good && i < 2 * chunks; i++)
        og_limbs_read(space->numbers + i * limbs, space->cipher + i * width, limbs);
    for (size_t start = 0; good && start < og_min(rows, chunks); start++) {
        uint64_t *pair = space->numbers + 2 * start * limbs;
        good =
            og_mod_divide_all(&row_of(space->file, first + start)->modulus, pair, pair + limbs,
                              2 * rows * limbs, (chunks - start + rows - 1) / rows, space->scratch);
    }
    for (size_t i = 0; good && i < chunks; i++)
        og_limbs_write(space->cipher + 2 * i * width, space->numbers + 2 * i * limbs, limbs);
    return good;
}

/* The length, or -1, in constant time. `plain` has room for a whole chunk. */
static int decode_chunk(struct og_workspace *space, uint64_t chunk, const uint8_t *block,
                        uint8_t *plain)
{
    const int width = (int)space->file->keys->width;
    uint8_t label[SHA256_DIGEST_LENGTH];

    make_label(space->file, chunk, label);
    int length =
        RSA_padding_check_PKCS1_OAEP_mgf1(plain, (int)space->file->chunk_bytes, block, width, width,
                                          label, sizeof(label), space->sha256, space->sha256);
    explicit_bzero(label, sizeof(label));
    return length;
}

bool og_preamble_open(struct og_workspace *space, struct og_file *file, const uint8_t *preamble)
{
    if (memcmp(preamble, file->preamble, OG_HEADER_BYTES) != 0)
        return false;
    memcpy(file->preamble, preamble, file->preamble_bytes);
    memcpy(space->cipher, preamble + OG_HEADER_BYTES, file->pair_bytes);
    if (!draw(space, file->key, sizeof(file->key)) || !unmask_chunks(space, 0, 1))
        return false;

    memset(space->plain, 0, file->chunk_bytes);
    int length = decode_chunk(space, 0, space->cipher, space->plain);
    uint32_t good = og_ct_mask_if_zero((uint32_t)length ^ OG_FILE_KEY_BYTES);
    for (size_t i = 0; i < OG_FILE_KEY_BYTES; i++)
        file->key[i] = (uint8_t)og_ct_select(good, space->plain[i], file->key[i]);
    return true;
}

bool og_segment_open(struct og_workspace *space, uint64_t number, size_t *length)
{
    const struct og_file *file = space->file;
    const uint64_t first = 1 + number * OG_SEGMENT_CHUNKS;
    const size_t chunks = *length / file->pair_bytes;
    uint8_t tag[OG_TAG_BYTES];
    uint32_t bad = 0;

    if (*length % file->pair_bytes != OG_TAG_BYTES || !make_tag(space, number, chunks, tag) ||
        CRYPTO_memcmp(tag, space->cipher + *length - OG_TAG_BYTES, sizeof(tag)) != 0 ||
        !unmask_chunks(space, first, chunks))
        return false;

    /*
     * The sender knows the file key and may still be probing, so every chunk is decoded whatever
     * the others held. All but a segment's last are full, so no address depends on a length.
     */
    *length = 0;
    for (size_t i = 0; i < chunks; i++) {
        uint32_t got =
            (uint32_t)decode_chunk(space, first + i, space->cipher + i * file->pair_bytes,
                                   space->plain + i * file->chunk_bytes);
        bad |= i + 1 < chunks ? got ^ (uint32_t)file->chunk_bytes : got >> 31;
        *length += got;
    }
    return bad == 0;
}
