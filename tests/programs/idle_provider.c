/* A provider that offers nothing. Built as fips.so, it plays the one that few systems have. */
#include <openssl/core_dispatch.h>

static int no_parameters(void *provctx, OSSL_PARAM params[])
{
    (void)provctx;
    (void)params;
    return 1;
}

__attribute__((visibility("default"))) int OSSL_provider_init(const OSSL_CORE_HANDLE *handle,
                                                              const OSSL_DISPATCH *in,
                                                              const OSSL_DISPATCH **out,
                                                              void **provctx)
{
    static const OSSL_DISPATCH functions[] = {
        {OSSL_FUNC_PROVIDER_GET_PARAMS, (void (*)(void))no_parameters},
        {0, NULL},
    };

    (void)handle;
    (void)in;
    *out = functions;
    *provctx = NULL;
    return 1;
}
