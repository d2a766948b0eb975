#include "openssl/activation.h"

#include <stdio.h>
#include <string.h>

#include <openssl/evp.h>
#include <openssl/provider.h>

static const char preference[] = "?provider=gpu";

static int ignore_provider(const OSSL_CORE_HANDLE *provider, void *unused)
{
    (void)provider;
    (void)unused;
    return 1;
}

static int copy_query(const char *query, void *copy)
{
    *(char **)copy = OPENSSL_strdup(query);
    return 1;
}

/* OpenSSL 3.0 has no getter, but tells a provider that subscribes to changes. NULL on failure. */
static char *default_query(const struct og_core *core)
{
    OSSL_FUNC_provider_register_child_cb_fn *subscribe =
        OG_FUNCTION(core->calls, PROVIDER_REGISTER_CHILD_CB, provider_register_child_cb);
    OSSL_FUNC_provider_deregister_child_cb_fn *unsubscribe =
        OG_FUNCTION(core->calls, PROVIDER_DEREGISTER_CHILD_CB, provider_deregister_child_cb);
    char *query = NULL;

    if (subscribe(core->handle, ignore_provider, ignore_provider, copy_query, &query))
        unsubscribe(core->handle);
    return query;
}

static bool activate_default(const struct og_core *core, OSSL_LIB_CTX *library)
{
    OSSL_PROVIDER *stock = OSSL_PROVIDER_load(library, "default");
    if (stock == NULL)
        return false;
    /*
     * Drop the reference and keep the activation, which leaves it as if OpenSSL had loaded it.
     * Teardown could not unload it: that may come after the library context is gone.
     */
    return OG_FUNCTION(core->calls, PROVIDER_FREE, provider_free)((OSSL_CORE_HANDLE *)stock, 0);
}

static bool add_preference(OSSL_LIB_CTX *library, const char *query)
{
    size_t size = strlen(query) + 1 + sizeof(preference);
    char *extended = OPENSSL_malloc(size);
    if (extended == NULL)
        return false;
    snprintf(extended, size, "%s%s%s", query, query[0] != '\0' ? "," : "", preference);
    bool added = EVP_set_default_properties(library, extended);
    OPENSSL_free(extended);
    return added;
}

bool og_activate_beside_default(const struct og_core *core, OSSL_LIB_CTX *library)
{
    char *query = default_query(core);
    bool done = query != NULL;

    /* The core spells the query in one canonical way. */
    if (done && strstr(query, "fips=yes") == NULL && !OSSL_PROVIDER_available(library, "fips"))
        done = activate_default(core, library) &&
               (strstr(query, "provider") != NULL || add_preference(library, query));
    OPENSSL_free(query);
    return done;
}
