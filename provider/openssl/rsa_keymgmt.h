/* RSA and RSA-PSS key management: the default provider's, with our method on every key. */
#ifndef OG_OPENSSL_RSA_KEYMGMT_H
#define OG_OPENSSL_RSA_KEYMGMT_H

#include "openssl/stock.h"

/* Whether one of the default provider's tables has every function that ours call. */
bool og_rsa_keymgmt_can_wrap(const OSSL_DISPATCH *stock);

/* Writes at most `room` functions, and no terminator. */
void og_rsa_keymgmt_fill(OSSL_DISPATCH *table, size_t room, const OSSL_DISPATCH *stock,
                         enum og_key_type type);

#endif
