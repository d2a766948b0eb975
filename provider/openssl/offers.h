/*
 * The algorithms that this provider lists, and the properties that decide when OpenSSL picks them.
 *
 * Operations answer to "provider=gpu" and to "ossl.gpu=yes". The second is the one to prefer: a
 * program's own query that names `provider`, as "provider!=fips" does, overrides the first.
 *
 * Keys stay with the provider that would hold them without us. OpenSSL gives the provider of an
 * operation a copy, and returns to the key's own provider if that is declined. The key management
 * that takes these copies has the default provider's properties and is registered after it, so no
 * query ever picks it to make a key.
 *
 * A query for "provider=gpu" must find key management as well. So there is a second one, for plain
 * RSA, which does make keys, and with it the default provider's encoders: one of another provider
 * would see only a part of the key. It cannot tell a program's public key from the public half of
 * a token's key, so it is left out beside a token.
 */
#ifndef OG_OPENSSL_OFFERS_H
#define OG_OPENSSL_OFFERS_H

#include "openssl/stock.h"

/* For a stock that has passed its check. Sets `offers`, and what its wrappers call. */
bool og_offers_build(struct og_stock *stock, const OSSL_PROVIDER *provider);

/* Whether anything is ever offered for that one of OSSL_OP_*. */
bool og_offers_cover(int operation);

/* For such an operation, and a bound instance. */
const OSSL_ALGORITHM *og_offers_list(int operation, bool is_beside_token);

#endif
