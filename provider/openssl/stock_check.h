/* Checks what this provider assumes about the default one, beyond OpenSSL's documentation. */
#ifndef OG_OPENSSL_STOCK_CHECK_H
#define OG_OPENSSL_STOCK_CHECK_H

#include "openssl/stock.h"

/*
 * Returns NULL, or static text that names the assumption that fails. It computes nothing, fetches
 * nothing, draws no random bytes and leaves the error queue as it was.
 */
const char *og_stock_check(const struct og_stock *stock, void *stock_context);

#endif
