#include "openssl/neighbours.h"

#include <stdio.h>
#include <string.h>

#include <openssl/core_dispatch.h>
#include <openssl/err.h>
#include <openssl/evp.h>

#include "openssl/algorithm.h"

static _Thread_local bool is_asking, is_fetching;

static void note_key_types(struct og_neighbours *neighbours, const OSSL_PROVIDER *provider)
{
    int no_cache = 0;
    const OSSL_ALGORITHM *types =
        OSSL_PROVIDER_query_operation(provider, OSSL_OP_KEYMGMT, &no_cache);

    for (const OSSL_ALGORITHM *type = types; type != NULL && type->algorithm_names != NULL;
         type++) {
        bool is_rsa = og_algorithm_is(type, "RSA") || og_algorithm_is(type, "RSA-PSS");
        bool is_ec = og_algorithm_is(type, "EC");
        /* pkcs11-provider, which some systems activate for all programs, is known to refuse. */
        bool may_halve = !og_algorithm_has_property(type, "provider=pkcs11");

        neighbours->has_token |= is_rsa || is_ec;
        neighbours->may_halve_rsa |= is_rsa && may_halve;
        neighbours->may_halve_ec |= is_ec && may_halve;
        if (is_rsa && type->property_definition != NULL)
            snprintf(neighbours->token_query, sizeof(neighbours->token_query), "?%.*s",
                     (int)strcspn(type->property_definition, ","), type->property_definition);
    }
    OSSL_PROVIDER_unquery_operation(provider, OSSL_OP_KEYMGMT, types);
}

static int note(OSSL_PROVIDER *provider, void *argument)
{
    struct og_neighbours *neighbours = argument;
    const char *name = OSSL_PROVIDER_get0_name(provider);

    neighbours->is_default_last = strcmp(name, "default") == 0;
    if (neighbours->is_default_last)
        neighbours->default_provider = provider;
    else if (strcmp(name, "fips") == 0)
        neighbours->has_fips = true;
    else
        note_key_types(neighbours, provider);
    return 1;
}

struct og_neighbours og_neighbours_of(OSSL_LIB_CTX *library)
{
    struct og_neighbours neighbours = {0};
    bool was_asking = is_asking;

    is_asking = true;
    OSSL_PROVIDER_do_all(library, note, &neighbours);
    is_asking = was_asking;
    return neighbours;
}

/*
 * A fetch registers every algorithm of its operation, whether or not it finds one, and caches its
 * answer under the text of its query. When OpenSSL fetches our key management for an operation, it
 * caches that in the same way, and a program that then makes a key gets ours. The earlier entry
 * wins, so key management is fetched with the queries that most programs use: none, and the
 * token's.
 */
void og_neighbours_go_first(OSSL_LIB_CTX *library, const struct og_neighbours *neighbours,
                            int operation)
{
    static const char query[] = "provider=default";

    ERR_set_mark();
    is_fetching = true;
    switch (operation) {
    case OSSL_OP_KEYMGMT:
        EVP_KEYMGMT_free(EVP_KEYMGMT_fetch(library, "RSA", NULL));
        EVP_KEYMGMT_free(EVP_KEYMGMT_fetch(library, "RSA-PSS", NULL));
        if (neighbours->has_token) {
            EVP_KEYMGMT_free(EVP_KEYMGMT_fetch(library, "RSA", neighbours->token_query));
            EVP_KEYMGMT_free(EVP_KEYMGMT_fetch(library, "RSA-PSS", neighbours->token_query));
        }
        break;
    case OSSL_OP_SIGNATURE:
        EVP_SIGNATURE_free(EVP_SIGNATURE_fetch(library, "RSA", query));
        break;
    case OSSL_OP_ASYM_CIPHER:
        EVP_ASYM_CIPHER_free(EVP_ASYM_CIPHER_fetch(library, "RSA", query));
        break;
    case OSSL_OP_KEM:
        EVP_KEM_free(EVP_KEM_fetch(library, "RSA", query));
        break;
    case OSSL_OP_KEYEXCH:
        EVP_KEYEXCH_free(EVP_KEYEXCH_fetch(library, "ECDH", query));
        break;
    default:
        break;
    }
    is_fetching = false;
    ERR_pop_to_mark();
}

bool og_neighbours_are_being_asked(void)
{
    return is_asking;
}

bool og_neighbours_are_going_first(void)
{
    return is_fetching;
}

static int note_context(OSSL_PROVIDER *provider, void *last)
{
    *(void **)last = OSSL_PROVIDER_get0_provider_ctx(provider);
    return 1;
}

/*
 * After an answer that is not to be cached, OpenSSL 3.0.13 puts the algorithms of all following
 * providers in a temporary store too, yet marks them as registered, so they are lost for good.
 * 3.0.19 and 3.5 are known not to.
 */
bool og_neighbours_survive_no_cache(OSSL_LIB_CTX *library, const void *provider_context)
{
    void *last = NULL;

    if (OPENSSL_version_major() > 3 || OPENSSL_version_minor() >= 5 ||
        (OPENSSL_version_minor() == 0 && OPENSSL_version_patch() >= 19))
        return true;
    return OSSL_PROVIDER_do_all(library, note_context, &last) && last == provider_context;
}
