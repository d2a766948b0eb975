/*
 * Each use of a fetched digest changes its reference count, for which all cores would contend. A
 * copy of OpenSSL's built-in method has none.
 */
#ifndef OG_LIBRARY_RSA_QUICK_DIGEST_H
#define OG_LIBRARY_RSA_QUICK_DIGEST_H

#include <stdbool.h>

#include <openssl/evp.h>
#include <openssl/sha.h>

#if OPENSSL_VERSION_MAJOR < 4
/* NULL but for SHA-1 and SHA-2, whose states have a public size. */
static inline EVP_MD *og_quick_digest(int nid)
{
    const bool is_narrow = nid == NID_sha1 || nid == NID_sha224 || nid == NID_sha256;
    const bool is_wide = nid == NID_sha384 || nid == NID_sha512;
    /* OpenSSL wipes this much after every hash. */
    const int state_size = is_narrow ? sizeof(SHA256_CTX) : sizeof(SHA512_CTX);
    const EVP_MD *built_in = is_narrow || is_wide ? EVP_get_digestbynid(nid) : NULL;
    EVP_MD *copy = built_in != NULL ? EVP_MD_meth_dup(built_in) : NULL;

    if (copy == NULL || EVP_MD_meth_set_app_datasize(copy, state_size))
        return copy;
    EVP_MD_meth_free(copy);
    return NULL;
}

static inline void og_quick_digest_free(EVP_MD *digest)
{
    EVP_MD_meth_free(digest);
}
#else
/* OpenSSL 4 cannot copy a method. */
static inline EVP_MD *og_quick_digest(int nid)
{
    (void)nid;
    return NULL;
}

static inline void og_quick_digest_free(EVP_MD *digest)
{
    (void)digest;
}
#endif

#endif
