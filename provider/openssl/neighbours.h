/* The other providers of a library context, as far as they decide what this one may offer. */
#ifndef OG_OPENSSL_NEIGHBOURS_H
#define OG_OPENSSL_NEIGHBOURS_H

#include <stdbool.h>

#include <openssl/provider.h>

enum {
    OG_TOKEN_QUERY_BYTES = 64
};

struct og_neighbours {
    /* The default provider, or NULL. The context keeps it until the context is freed. */
    OSSL_PROVIDER *default_provider;
    /* As when it was activated last: OpenSSL has sorted all but the latest provider by name. */
    bool is_default_last;
    bool has_fips;
    /* Another provider manages RSA or elliptic-curve keys. */
    bool has_token;
    /*
     * Asked for a whole key of this type, that one may hand over the public half and report
     * success, as tpm2-openssl 1.1 does.
     */
    bool may_halve_rsa, may_halve_ec;
    /* The usual query of a program that wants the token's RSA keys, or empty. */
    char token_query[OG_TOKEN_QUERY_BYTES];
};

struct og_neighbours og_neighbours_of(OSSL_LIB_CTX *library);

/*
 * Has OpenSSL register the other providers' algorithms for one of OSSL_OP_* now, ahead of ours. Of
 * the implementations that match a query equally well, it takes the first that it registered.
 */
void og_neighbours_go_first(OSSL_LIB_CTX *library, const struct og_neighbours *neighbours,
                            int operation);

/* True inside og_neighbours_of, which asks this provider too. It must then offer nothing. */
bool og_neighbours_are_being_asked(void);

/* True inside og_neighbours_go_first, where this provider defers its answer if it can. */
bool og_neighbours_are_going_first(void);

/* Whether the provider may answer a query with `no_cache` without harming the others. */
bool og_neighbours_survive_no_cache(OSSL_LIB_CTX *library, const void *provider_context);

#endif
