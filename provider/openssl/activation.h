/* What `-provider gpu` and OSSL_PROVIDER_load need in order to work with no further set-up. */
#ifndef OG_OPENSSL_ACTIVATION_H
#define OG_OPENSSL_ACTIVATION_H

#include "openssl/upcalls.h"

/*
 * Loading any provider by name stops OpenSSL from loading the default one, and among equals the
 * default one wins. This activates it, and adds "?provider=gpu" to the default properties. A
 * program that uses FIPS is left alone, and so is a query that names a provider.
 */
bool og_activate_beside_default(const struct og_core *core, OSSL_LIB_CTX *library);

#endif
