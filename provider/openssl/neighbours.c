#include "openssl/neighbours.h"

#include <string.h>

#include <openssl/core_dispatch.h>
#include <openssl/err.h>
#include <openssl/evp.h>

#include "openssl/algorithm.h"

static _Thread_local bool is_asking;

static bool is_token(const OSSL_PROVIDER *provider)
{
    int no_cache = 0;
    const OSSL_ALGORITHM *types =
        OSSL_PROVIDER_query_operation(provider, OSSL_OP_KEYMGMT, &no_cache);
    bool found = false;

    for (const OSSL_ALGORITHM *type = types; type != NULL && type->algorithm_names != NULL; type++)
        /* pkcs11-provider refuses to export a private key, and OpenSSL then returns to it. */
        found |= (og_algorithm_is(type, "RSA") || og_algorithm_is(type, "RSA-PSS")) &&
                 !og_algorithm_has_property(type, "provider=pkcs11");
    OSSL_PROVIDER_unquery_operation(provider, OSSL_OP_KEYMGMT, types);
    return found;
}

static int note(OSSL_PROVIDER *provider, void *argument)
{
    struct og_neighbours *neighbours = argument;
    const char *name = OSSL_PROVIDER_get0_name(provider);

    if (strcmp(name, "default") == 0)
        neighbours->stock = provider;
    else if (strcmp(name, "fips") == 0)
        neighbours->has_fips = true;
    else if (is_token(provider))
        neighbours->has_token = true;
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

void og_neighbours_go_first(OSSL_LIB_CTX *library)
{
    /* A fetch registers every algorithm of its operation, whether or not it finds one. */
    ERR_set_mark();
    is_asking = true;
    EVP_KEYMGMT_free(EVP_KEYMGMT_fetch(library, "RSA", "provider=default"));
    is_asking = false;
    ERR_pop_to_mark();
}

bool og_neighbours_are_being_asked(void)
{
    return is_asking;
}
