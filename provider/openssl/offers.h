/*
 * The algorithms that this provider lists, and the properties that decide when OpenSSL picks them.
 *
 * Operations answer to "provider=gpu" and to "ossl.gpu=yes". The second is the one to prefer: a
 * program's own query that names `provider`, as "provider!=fips" does, overrides the first.
 *
 * Keys should stay with the provider that would hold them without us. OpenSSL gives the provider of
 * an operation a copy, and returns to the key's own provider if that is declined. The key
 * management that takes these copies has the default provider's properties and is registered after
 * it, so that it loses to it under any query. OpenSSL's cache can still hand it to a program (see
 * neighbours.c), so it can make keys too.
 *
 * A query for "provider=gpu" must find key management as well. So there is a second one, for plain
 * RSA, which declines nothing. It is left out beside a token that may export half of a key.
 *
 * The default provider's encoders are offered for the keys that we hold, because one of another
 * provider would be given only a part of the key.
 */
#ifndef OG_OPENSSL_OFFERS_H
#define OG_OPENSSL_OFFERS_H

#include "openssl/default_provider.h"

/* For a default provider that has passed its check. Sets `offers`, and what its wrappers call. */
bool og_offers_build(struct og_default *wrapped, const OSSL_PROVIDER *provider);

/* Whether anything is ever offered for that one of OSSL_OP_*. */
bool og_offers_cover(int operation);

/* For such an operation, and a bound instance. */
const OSSL_ALGORITHM *og_offers_list(int operation, const struct og_neighbours *neighbours);

#endif
