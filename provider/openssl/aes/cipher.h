/* AES-256-CTR: the default provider's cipher, with long streams handed to the client. */
#ifndef OG_OPENSSL_AES_CIPHER_H
#define OG_OPENSSL_AES_CIPHER_H

#include <stdbool.h>

#include <openssl/core_dispatch.h>

/* The default provider's functions that ours call. */
struct og_default_aes {
    OSSL_FUNC_cipher_newctx_fn *create;
    OSSL_FUNC_cipher_dupctx_fn *copy;
    OSSL_FUNC_cipher_freectx_fn *destroy;
    OSSL_FUNC_cipher_encrypt_init_fn *encrypt_init, *decrypt_init;
    OSSL_FUNC_cipher_update_fn *update, *one_shot;
    OSSL_FUNC_cipher_final_fn *final;
    OSSL_FUNC_cipher_get_ctx_params_fn *get;
    OSSL_FUNC_cipher_set_ctx_params_fn *set;
    OSSL_FUNC_cipher_gettable_ctx_params_fn *gettable, *settable;
};

/*
 * Takes the default provider's table as the one to wrap, notes its functions in `wrapped`, and
 * writes ours, with no terminator. False if it lacks one.
 */
bool og_cipher_fill(OSSL_DISPATCH *table, const OSSL_DISPATCH *original,
                    struct og_default_aes *wrapped);

#endif
