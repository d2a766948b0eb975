/*
 * RSA on arrays of messages. A call returns when every message has its status. It works on up to
 * one thread per core, and none of them outlives it.
 */
#ifndef OSSLGPU_RSA_H
#define OSSLGPU_RSA_H

#include <openssl/evp.h>
#include <openssl/rsa.h>

#include "osslgpu.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct ossl_gpu_rsa_padding {
    /* RSA_PKCS1_PADDING, RSA_PKCS1_PSS_PADDING, RSA_PKCS1_OAEP_PADDING, RSA_X931_PADDING or
     * RSA_NO_PADDING */
    int mode;
    /* Such as "SHA256". PSS, OAEP and X9.31 need one; v1.5 signs the bare input without one. */
    const char *digest;
    const char *mgf1_digest; /* NULL: the same as `digest` */
    int salt_length;         /* PSS only: a number of bytes, or one of RSA_PSS_SALTLEN_* */
} ossl_gpu_rsa_padding;

typedef struct ossl_gpu_rsa_message {
    EVP_PKEY *key; /* NULL: the call's key */
    /* The digest to sign or verify, the plaintext to encrypt, or the ciphertext to decrypt. */
    const unsigned char *input;
    size_t input_length;
    /*
     * Room for at least EVP_PKEY_get_size bytes, which may overlap this message's input only. On
     * success the length becomes the result's. Verification only reads these: they are the
     * signature.
     */
    unsigned char *output;
    size_t output_length;
    const unsigned char *label; /* OAEP only */
    size_t label_length;
    ossl_gpu_status status; /* set by the call */
} ossl_gpu_rsa_message;

/*
 * Each returns OSSL_GPU_OK if every message did, and OSSL_GPU_SOME_FAILED if their statuses tell
 * which did not. Any other result refuses the whole call, and is every message's status too.
 *
 * The context keeps a reference to each key, and the service may keep a copy, until
 * ossl_gpu_rsa_forget or ossl_gpu_close. A key must not be modified meanwhile.
 */
ossl_gpu_status ossl_gpu_rsa_sign(ossl_gpu *gpu, EVP_PKEY *key, const ossl_gpu_rsa_padding *padding,
                                  ossl_gpu_rsa_message *messages, size_t count);
ossl_gpu_status ossl_gpu_rsa_verify(ossl_gpu *gpu, EVP_PKEY *key,
                                    const ossl_gpu_rsa_padding *padding,
                                    ossl_gpu_rsa_message *messages, size_t count);
ossl_gpu_status ossl_gpu_rsa_encrypt(ossl_gpu *gpu, EVP_PKEY *key,
                                     const ossl_gpu_rsa_padding *padding,
                                     ossl_gpu_rsa_message *messages, size_t count);
/* Where OpenSSL answers bad v1.5 padding with a made-up plaintext, this gives the same one. */
ossl_gpu_status ossl_gpu_rsa_decrypt(ossl_gpu *gpu, EVP_PKEY *key,
                                     const ossl_gpu_rsa_padding *padding,
                                     ossl_gpu_rsa_message *messages, size_t count);

/* Drops the context's reference and the service's copy, once no call uses them. */
void ossl_gpu_rsa_forget(ossl_gpu *gpu, const EVP_PKEY *key);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
