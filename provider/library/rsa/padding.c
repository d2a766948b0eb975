/* One message's padding and unpadding, by OpenSSL's functions on blocks of fixed width. */
#include <endian.h>
#include <limits.h>
#include <string.h>

#include <openssl/err.h>

#include "kernels/common/constant_time.h"
#include "library/rsa/scheme.h"

enum {
    X931_LAST_NIBBLE = 0xc,
};

/* Only the length is public. */
static bool is_below_modulus(const struct og_batch_key *key, const uint8_t *block)
{
    uint64_t borrow = 0;
    size_t i = key->size;

    for (; i >= sizeof(uint64_t); i -= sizeof(uint64_t)) {
        uint64_t ours, limit;
        memcpy(&ours, block + i - sizeof(ours), sizeof(ours));
        memcpy(&limit, key->modulus + i - sizeof(limit), sizeof(limit));
        borrow = (uint64_t)(((unsigned __int128)be64toh(ours) - be64toh(limit) - borrow) >> 127);
    }
    while (i-- > 0)
        borrow = ((uint64_t)block[i] - key->modulus[i] - borrow) >> 63;
    return borrow;
}

static void negate(const struct og_batch_key *key, uint8_t *block)
{
    int difference = 0;

    for (size_t i = key->size; i-- > 0;) {
        difference = key->modulus[i] - block[i] - (difference < 0);
        block[i] = (uint8_t)difference;
    }
}

/* OpenSSL accepts a signature or a ciphertext without its leading zeros. */
static bool widen(const struct og_batch_key *key, const uint8_t *number, size_t length,
                  uint8_t *block)
{
    if (length == 0 || length > key->size)
        return false;
    memset(block, 0, key->size - length);
    memcpy(block + key->size - length, number, length);
    return is_below_modulus(key, block);
}

static bool pad_digest(const struct og_scheme *scheme, const struct og_batch_key *key,
                       const ossl_gpu_rsa_message *message, uint8_t *block)
{
    const uint8_t *content = message->input;
    int size = (int)key->size, length = (int)message->input_length;
    uint8_t frame[OG_DIGEST_INFO_BYTES];

    if (scheme->mode == RSA_PKCS1_PSS_PADDING)
        return RSA_padding_add_PKCS1_PSS_mgf1(key->padding_only, block, content, scheme->hash,
                                              scheme->mgf1_hash, scheme->salt_length) > 0;
    if (scheme->digest != NULL) {
        memcpy(frame, scheme->frame, sizeof(frame));
        memcpy(frame + scheme->digest_offset, content, scheme->digest_length);
        content = frame;
        length = (int)scheme->frame_length;
    }
    if (scheme->mode == RSA_PKCS1_PADDING)
        return RSA_padding_add_PKCS1_type_1(block, size, content, length) > 0;
    return RSA_padding_add_X931(block, size, content, length) > 0 && is_below_modulus(key, block);
}

static bool pad(const struct og_scheme *scheme, const struct og_batch_key *key,
                const ossl_gpu_rsa_message *message, uint8_t *block)
{
    const uint8_t *input = message->input != NULL ? message->input : (const uint8_t *)"";
    int size = (int)key->size, length = (int)message->input_length;

    if (scheme->mode == RSA_NO_PADDING)
        return length == size && widen(key, input, key->size, block);
    if (scheme->action == OG_SIGN)
        return pad_digest(scheme, key, message, block);
    if (scheme->mode == RSA_PKCS1_PADDING)
        return RSA_padding_add_PKCS1_type_2(block, size, input, length) > 0;
    return RSA_padding_add_PKCS1_OAEP_mgf1(block, size, input, length, message->label,
                                           (int)message->label_length, scheme->hash,
                                           scheme->mgf1_hash) > 0;
}

static bool is_well_formed(const struct og_scheme *scheme, const struct og_batch_key *key,
                           const ossl_gpu_rsa_message *message)
{
    bool is_signature = scheme->action == OG_SIGN || scheme->action == OG_VERIFY;

    if (message->input == NULL && (is_signature || message->input_length > 0))
        return false;
    if (is_signature && scheme->digest != NULL && message->input_length != scheme->digest_length)
        return false;
    if (scheme->mode == RSA_PKCS1_OAEP_PADDING &&
        message->label_length > (message->label == NULL ? 0 : INT_MAX))
        return false;
    return message->output != NULL &&
           (scheme->action == OG_VERIFY || message->output_length >= key->size) &&
           (scheme->action == OG_DECRYPT || message->input_length <= key->size);
}

ossl_gpu_status og_scheme_encode(const struct og_scheme *scheme, const struct og_batch_key *key,
                                 const ossl_gpu_rsa_message *message, uint8_t *block)
{
    if (!is_well_formed(scheme, key, message))
        return OSSL_GPU_BAD_ARGUMENT;
    if (scheme->action == OG_DECRYPT)
        return widen(key, message->input, message->input_length, block) ? OSSL_GPU_OK
                                                                        : OSSL_GPU_REJECTED;
    if (scheme->action == OG_VERIFY) {
        bool needs_full_width = scheme->mode == RSA_PKCS1_PADDING && scheme->digest != NULL;
        return (!needs_full_width || message->output_length == key->size) &&
                       widen(key, message->output, message->output_length, block)
                   ? OSSL_GPU_OK
                   : OSSL_GPU_REJECTED;
    }
    ERR_set_mark();
    og_padding_context_enter(scheme->context);
    bool padded = pad(scheme, key, message, block);
    og_padding_context_leave(scheme->context);
    ERR_pop_to_mark();
    return padded ? OSSL_GPU_OK : OSSL_GPU_BAD_ARGUMENT;
}

ossl_gpu_status og_scheme_compute(const struct og_scheme *scheme, const struct og_batch_key *key,
                                  uint8_t *block)
{
    static int (*const functions[])(int, const uint8_t *, uint8_t *, RSA *, int) = {
        [OG_SIGN] = RSA_private_encrypt,
        [OG_VERIFY] = RSA_public_decrypt,
        [OG_ENCRYPT] = RSA_public_encrypt,
        [OG_DECRYPT] = RSA_private_decrypt,
    };

    ERR_set_mark();
    int length = functions[scheme->action]((int)key->size, block, block, key->rsa, RSA_NO_PADDING);
    ERR_pop_to_mark();
    return length == (int)key->size ? OSSL_GPU_OK : OSSL_GPU_OPENSSL_FAILED;
}

static bool is_signature_of(const struct og_scheme *scheme, const struct og_batch_key *key,
                            const ossl_gpu_rsa_message *message, uint8_t *block)
{
    uint8_t expected[OG_LARGEST_BLOCK];

    if (scheme->mode == RSA_NO_PADDING)
        return message->input_length == key->size && memcmp(message->input, block, key->size) == 0;
    if (scheme->mode == RSA_PKCS1_PSS_PADDING)
        return RSA_verify_PKCS1_PSS_mgf1(key->rsa, message->input, scheme->hash, scheme->mgf1_hash,
                                         block, scheme->salt_length) > 0;
    if (scheme->mode == RSA_X931_PADDING && (block[key->size - 1] & 0xf) != X931_LAST_NIBBLE)
        negate(key, block);
    return pad_digest(scheme, key, message, expected) && memcmp(expected, block, key->size) == 0;
}

static uint32_t mask_if_negative(int value)
{
    return og_ct_mask_of_bit((uint32_t)value >> 31);
}

/*
 * OpenSSL's answer to bad padding depends on d and the ciphertext alone: an error, or from 3.2 on a
 * made-up plaintext. So it is always obtained, and the real plaintext replaces it under a mask.
 */
static int unpad_pkcs1(const struct og_batch_key *key, ossl_gpu_rsa_message *message,
                       const uint8_t *block)
{
    const int size = (int)key->size;
    uint8_t plain[OG_LARGEST_BLOCK], made_up[OG_LARGEST_BLOCK];

    memset(plain, 0, key->size);
    memset(made_up, 0, key->size);
    int made_up_length = RSA_private_decrypt((int)message->input_length, message->input, made_up,
                                             key->padding_only, RSA_PKCS1_PADDING);
    int length = RSA_padding_check_PKCS1_type_2(plain, size, block, size, size);
    uint32_t bad = mask_if_negative(length);
    length = (int)og_ct_select(bad, (uint32_t)made_up_length, (uint32_t)length);
    for (size_t i = 0; i < key->size; i++)
        message->output[i] =
            (uint8_t)og_ct_select(mask_if_negative((int)i - length),
                                  og_ct_select(bad, made_up[i], plain[i]), message->output[i]);
    explicit_bzero(plain, key->size);
    explicit_bzero(made_up, key->size);
    return length;
}

/* Both ways write the plaintext under a mask, and leave the rest of the output as it was. */
static ossl_gpu_status unpad(const struct og_scheme *scheme, const struct og_batch_key *key,
                             ossl_gpu_rsa_message *message, const uint8_t *block)
{
    const int size = (int)key->size;
    int length = scheme->mode == RSA_PKCS1_PADDING
                     ? unpad_pkcs1(key, message, block)
                     : RSA_padding_check_PKCS1_OAEP_mgf1(message->output, size, block, size, size,
                                                         message->label, (int)message->label_length,
                                                         scheme->hash, scheme->mgf1_hash);
    uint32_t bad = mask_if_negative(length);
    size_t keep = 0 - (size_t)(bad & 1);

    message->output_length = (message->output_length & keep) | ((size_t)length & ~keep);
    return (ossl_gpu_status)og_ct_select(bad, OSSL_GPU_REJECTED, OSSL_GPU_OK);
}

ossl_gpu_status og_scheme_decode(const struct og_scheme *scheme, const struct og_batch_key *key,
                                 ossl_gpu_rsa_message *message, uint8_t *block)
{
    if (scheme->action == OG_VERIFY ||
        (scheme->action == OG_DECRYPT && scheme->mode != RSA_NO_PADDING)) {
        ossl_gpu_status status = OSSL_GPU_OK;
        ERR_set_mark();
        og_padding_context_enter(scheme->context);
        if (scheme->action == OG_DECRYPT)
            status = unpad(scheme, key, message, block);
        else if (!is_signature_of(scheme, key, message, block))
            status = OSSL_GPU_REJECTED;
        og_padding_context_leave(scheme->context);
        ERR_pop_to_mark();
        return status;
    }
    memcpy(message->output, block, key->size);
    message->output_length = key->size;
    /* An X9.31 signature is the smaller of a number and its negative. */
    if (scheme->mode == RSA_X931_PADDING) {
        negate(key, block);
        if (memcmp(block, message->output, key->size) < 0)
            memcpy(message->output, block, key->size);
    }
    return OSSL_GPU_OK;
}
