#include "openssl/default_provider.h"

#include <stdlib.h>

#include "openssl/algorithm.h"
#include "openssl/default_check.h"
#include "openssl/offers.h"
#include "openssl/upcalls.h"

const struct og_default *_Atomic og_default;

static const OSSL_DISPATCH *table_of(const OSSL_PROVIDER *provider, int operation, const char *name)
{
    const OSSL_ALGORITHM *found = og_algorithm_find(og_algorithms_of(provider, operation), name);
    return found != NULL ? found->implementation : NULL;
}

static void discard(struct og_default *wrapped)
{
    free(wrapped->offers);
    free(wrapped);
}

/* NULL if memory ran out. The result may outlive OpenSSL's allocator, so it uses libc's. */
static struct og_default *examine(const OSSL_PROVIDER *provider)
{
    struct og_default *wrapped = malloc(sizeof(*wrapped));
    if (wrapped == NULL)
        return NULL;
    *wrapped = (struct og_default){
        .keymgmt[OG_KEY_TYPE_RSA] = table_of(provider, OSSL_OP_KEYMGMT, "RSA"),
        .keymgmt[OG_KEY_TYPE_RSA_PSS] = table_of(provider, OSSL_OP_KEYMGMT, "RSA-PSS"),
        .signature = table_of(provider, OSSL_OP_SIGNATURE, "RSA"),
        .cipher = table_of(provider, OSSL_OP_ASYM_CIPHER, "RSA"),
        .kem = table_of(provider, OSSL_OP_KEM, "RSA"),
    };
    wrapped->problem = og_default_check(wrapped, OSSL_PROVIDER_get0_provider_ctx(provider));
    if (wrapped->problem == NULL && !og_offers_build(wrapped, provider)) {
        discard(wrapped);
        return NULL;
    }
    return wrapped;
}

/* Takes no lock, which a fork could inherit held: every thread that comes early does the work. */
static void adopt(const OSSL_PROVIDER *provider)
{
    struct og_default *wrapped = examine(provider);
    const struct og_default *none = NULL;

    if (wrapped == NULL)
        return;
    if (!atomic_compare_exchange_strong(&og_default, &none, wrapped))
        discard(wrapped);
    /* This may run inside a fetch that then succeeds, so the error queue is no place for it. */
    else if (wrapped->problem != NULL)
        og_print_problem(wrapped->problem);
}

const char *og_default_bind(struct og_instance *instance, const struct og_neighbours *neighbours)
{
    if (neighbours->default_provider == NULL)
        return "the default provider is not active";
    /* "fips=yes" excludes us anyway, but we would tie with a mere preference, "?fips=yes". */
    if (neighbours->has_fips)
        return "the FIPS provider is active";
    if (og_default == NULL)
        adopt(neighbours->default_provider);

    const struct og_default *wrapped = og_default;
    if (wrapped == NULL)
        return "out of memory";
    if (wrapped->problem == NULL)
        instance->default_context = OSSL_PROVIDER_get0_provider_ctx(neighbours->default_provider);
    return wrapped->problem;
}
