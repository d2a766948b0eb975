/*
 * The default provider's RSA and AES code, which this provider offers again under its own name.
 *
 * It runs with the context of the default provider in the program's own library context, so it
 * finds the digests, random generator and default properties that it would find without us.
 */
#ifndef OG_OPENSSL_DEFAULT_PROVIDER_H
#define OG_OPENSSL_DEFAULT_PROVIDER_H

#include <openssl/core_dispatch.h>

#include "openssl/aes/cipher.h"
#include "openssl/instance.h"
#include "openssl/neighbours.h"

enum og_key_type {
    OG_KEY_TYPE_RSA,
    OG_KEY_TYPE_RSA_PSS,
    OG_KEY_TYPES,
};

enum {
    /* The default provider has three: for ASN.1, for text and for Microsoft's formats. */
    OG_ENCODER_CONSTRUCTORS = 4
};

/* The default provider's own tables. They are part of libcrypto, so one set serves a process. */
struct og_default {
    const OSSL_DISPATCH *keymgmt[OG_KEY_TYPES];
    const OSSL_DISPATCH *signature, *cipher, *kem;
    OSSL_FUNC_encoder_newctx_fn *new_encoder[OG_ENCODER_CONSTRUCTORS];
    struct og_default_aes aes;
    struct og_offers *offers;
    const char *problem; /* from og_default_check */
};

/* Set once, by the first og_default_bind that finds the default provider. */
extern const struct og_default *_Atomic og_default;

/*
 * Returns NULL, or static text that says why nothing can be offered. Providers come and go, so a
 * later call may give another answer.
 */
const char *og_default_bind(struct og_instance *instance, const struct og_neighbours *neighbours);

#endif
