/* Gives the provider its place beside the others, and in the default property query. */
#ifndef OG_OPENSSL_ACTIVATION_H
#define OG_OPENSSL_ACTIVATION_H

#include "openssl/upcalls.h"

/*
 * Both add "?ossl.gpu=yes" to the default query, since among equals the default provider wins. They
 * do not where FIPS is in use, or where the query prefers another provider or names that property.
 */

/* Loading any provider by name stops OpenSSL from loading the default one, so this activates it. */
bool og_activate_beside_default(const struct og_core *core, OSSL_LIB_CTX *library);

/*
 * Leaves those other providers active that would have been without the lines of conf/gpu.cnf. The
 * query changes only if the provider `has_offers`.
 */
bool og_activate_from_file(const struct og_core *core, OSSL_LIB_CTX *library, bool has_offers);

#endif
