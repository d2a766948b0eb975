/*
 * The default provider's RSA and AES code, offered again under this provider's name.
 *
 * It runs with the context of the default provider in the program's own library context, so it
 * finds the digests, random generator and default properties that it would find without us.
 */
#ifndef OG_OPENSSL_STOCK_H
#define OG_OPENSSL_STOCK_H

#include <openssl/core_dispatch.h>

#include "openssl/instance.h"

enum og_key_type {
    OG_KEY_TYPE_RSA,
    OG_KEY_TYPE_RSA_PSS,
    OG_KEY_TYPES,
};

/* The default provider's own tables. They are part of libcrypto, so one set serves a process. */
struct og_stock {
    const OSSL_DISPATCH *keymgmt[OG_KEY_TYPES];
    const OSSL_DISPATCH *signature, *cipher, *kem;
};

/* Constant from the first og_stock_bind that succeeds. */
extern struct og_stock og_stock;

/*
 * Finds the default provider and checks it. Returns NULL, or static text that says why nothing can
 * be offered. openssl.cnf may list that provider after this one, so a later call may succeed.
 */
const char *og_stock_bind(struct og_instance *instance);

/* What a bound instance offers for one of the OSSL_OP_* operations of RSA and AES. */
const OSSL_ALGORITHM *og_stock_algorithms(int operation);

#endif
