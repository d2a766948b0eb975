/* A provider whose RSA keys sign and decrypt, and never leave it. */
#ifndef OG_TESTS_MOCK_TOKEN_H
#define OG_TESTS_MOCK_TOKEN_H

#include <stdbool.h>

#include <openssl/provider.h>

struct og_mock_token {
    const char *name, *properties;
    /* Asked for a whole key, it exports the public half. Otherwise it refuses. */
    bool exports_half;
};

/*
 * One token at a time. Every key that it generates has the numbers of og_plain_key, and uses
 * PKCS#1 v1.5 without a digest. It imports nothing.
 */
OSSL_PROVIDER *og_mock_token_load(OSSL_LIB_CTX *library, const struct og_mock_token *token);

#endif
