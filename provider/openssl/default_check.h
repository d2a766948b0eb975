/* Checks what this provider assumes about the default one, beyond OpenSSL's documentation. */
#ifndef OG_OPENSSL_DEFAULT_CHECK_H
#define OG_OPENSSL_DEFAULT_CHECK_H

#include "openssl/default_provider.h"

/*
 * Returns NULL, or static text that names the assumption that fails. It computes nothing, fetches
 * nothing, draws no random bytes and leaves the error queue as it was.
 */
const char *og_default_check(const struct og_default *wrapped, void *default_context);

#endif
