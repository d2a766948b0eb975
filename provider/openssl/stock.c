#include "openssl/stock.h"

#include <stdlib.h>

#include "openssl/algorithm.h"
#include "openssl/offers.h"
#include "openssl/stock_check.h"
#include "openssl/upcalls.h"

const struct og_stock *_Atomic og_stock;

static const OSSL_DISPATCH *table_of(const OSSL_PROVIDER *provider, int operation, const char *name)
{
    const OSSL_ALGORITHM *found = og_algorithm_find(og_algorithms_of(provider, operation), name);
    return found != NULL ? found->implementation : NULL;
}

static void discard(struct og_stock *stock)
{
    free(stock->offers);
    free(stock);
}

/* NULL if memory ran out. The result may outlive OpenSSL's allocator, so it uses libc's. */
static struct og_stock *examine(const OSSL_PROVIDER *provider)
{
    struct og_stock *stock = malloc(sizeof(*stock));
    if (stock == NULL)
        return NULL;
    *stock = (struct og_stock){
        .keymgmt[OG_KEY_TYPE_RSA] = table_of(provider, OSSL_OP_KEYMGMT, "RSA"),
        .keymgmt[OG_KEY_TYPE_RSA_PSS] = table_of(provider, OSSL_OP_KEYMGMT, "RSA-PSS"),
        .signature = table_of(provider, OSSL_OP_SIGNATURE, "RSA"),
        .cipher = table_of(provider, OSSL_OP_ASYM_CIPHER, "RSA"),
        .kem = table_of(provider, OSSL_OP_KEM, "RSA"),
    };
    stock->problem = og_stock_check(stock, OSSL_PROVIDER_get0_provider_ctx(provider));
    if (stock->problem == NULL && !og_offers_build(stock, provider)) {
        discard(stock);
        return NULL;
    }
    return stock;
}

/* Takes no lock, which a fork could inherit held: every thread that comes early does the work. */
static void adopt(const OSSL_PROVIDER *provider)
{
    struct og_stock *stock = examine(provider);
    const struct og_stock *none = NULL;

    if (stock == NULL)
        return;
    if (!atomic_compare_exchange_strong(&og_stock, &none, stock))
        discard(stock);
    /* This may run inside a fetch that then succeeds, so the error queue is no place for it. */
    else if (stock->problem != NULL)
        og_print_problem(stock->problem);
}

const char *og_stock_bind(struct og_instance *instance, const struct og_neighbours *neighbours)
{
    if (neighbours->stock == NULL)
        return "the default provider is not active";
    /* "fips=yes" excludes us anyway, but we would tie with a mere preference, "?fips=yes". */
    if (neighbours->has_fips)
        return "the FIPS provider is active";
    if (og_stock == NULL)
        adopt(neighbours->stock);

    const struct og_stock *stock = og_stock;
    if (stock == NULL)
        return "out of memory";
    if (stock->problem == NULL)
        instance->stock_context = OSSL_PROVIDER_get0_provider_ctx(neighbours->stock);
    return stock->problem;
}
