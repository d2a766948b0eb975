/* RSA key management: the default provider's, with our method on every key. See offers.h. */
#ifndef OG_OPENSSL_RSA_KEYMGMT_H
#define OG_OPENSSL_RSA_KEYMGMT_H

#include "openssl/default_provider.h"

enum og_keymgmt_role {
    /* Takes a copy of another provider's key for an operation, or declines it. */
    OG_KEYMGMT_RSA_COPIES,
    OG_KEYMGMT_PSS_COPIES,
    /* Declines nothing. */
    OG_KEYMGMT_RSA_KEYS,
    OG_KEYMGMT_ROLES,
};

/* Whether one of the default provider's tables has every function that ours call. */
bool og_rsa_keymgmt_can_wrap(const OSSL_DISPATCH *wrapped);

/* Writes at most 18 functions, and no terminator. */
void og_rsa_keymgmt_fill(OSSL_DISPATCH *table, const OSSL_DISPATCH *wrapped,
                         enum og_keymgmt_role role);

#endif
