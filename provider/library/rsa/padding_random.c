#include "library/rsa/padding_random.h"

#include <string.h>

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/params.h>
#include <openssl/rand.h>

#include "base/bounds.h"

#define PROVIDER_NAME "ossl-gpu-reserve"
#define GENERATOR_NAME "OSSL-GPU-RESERVE"

static _Thread_local struct og_random_reserve *selected;

void og_random_reserve_select(struct og_random_reserve *reserve)
{
    selected = reserve;
}

static bool refill(struct og_random_reserve *reserve)
{
    /* The host's providers may refer to their library context as "the default". */
    OSSL_LIB_CTX *ours = OSSL_LIB_CTX_set0_default(reserve->source);
    bool drawn = RAND_bytes_ex(reserve->source, reserve->bytes, sizeof(reserve->bytes), 0) > 0;

    OSSL_LIB_CTX_set0_default(ours);
    reserve->left = drawn ? sizeof(reserve->bytes) : 0;
    return drawn;
}

/* The time shows where zeros were dropped, which says nothing about the bytes handed out. */
static int generate(void *context, uint8_t *output, size_t length, unsigned strength,
                    int resists_prediction, const uint8_t *extra, size_t extra_length)
{
    struct og_random_reserve *reserve = selected;

    (void)context, (void)strength, (void)extra;
    if (reserve == NULL || resists_prediction || extra_length > 0)
        return 0;
    while (length > 0) {
        if (reserve->left == 0 && !refill(reserve))
            return 0;
        const uint8_t *next = reserve->bytes + sizeof(reserve->bytes) - reserve->left;
        size_t share = og_min(length, reserve->left);
        const uint8_t *zero = reserve->omits_zeros ? memchr(next, 0, share) : NULL;
        if (zero != NULL)
            share = (size_t)(zero - next);
        memcpy(output, next, share);
        output += share;
        length -= share;
        reserve->left -= share + (zero != NULL);
    }
    return 1;
}

static int get_params(void *context, OSSL_PARAM params[])
{
    OSSL_PARAM *most = OSSL_PARAM_locate(params, OSSL_RAND_PARAM_MAX_REQUEST);

    (void)context;
    return most == NULL || OSSL_PARAM_set_size_t(most, OG_RESERVE_BYTES);
}

/* The generator has no state of its own, so there is nothing to make, seed, lock or free. */
static void *new_context(void *provider, void *parent, const OSSL_DISPATCH *parent_calls)
{
    static char anything;

    (void)provider, (void)parent, (void)parent_calls;
    return &anything;
}

static void free_context(void *context)
{
    (void)context;
}

static int instantiate(void *context, unsigned strength, int resists_prediction,
                       const uint8_t *personal, size_t personal_length, const OSSL_PARAM params[])
{
    (void)context, (void)strength, (void)resists_prediction;
    (void)personal, (void)personal_length, (void)params;
    return 1;
}

static int succeed(void *context)
{
    (void)context;
    return 1;
}

static const OSSL_ALGORITHM *query(void *provider, int operation, int *forbids_caching)
{
    static const OSSL_DISPATCH calls[] = {
        {OSSL_FUNC_RAND_NEWCTX, (void (*)(void))new_context},
        {OSSL_FUNC_RAND_FREECTX, (void (*)(void))free_context},
        {OSSL_FUNC_RAND_INSTANTIATE, (void (*)(void))instantiate},
        {OSSL_FUNC_RAND_UNINSTANTIATE, (void (*)(void))succeed},
        {OSSL_FUNC_RAND_ENABLE_LOCKING, (void (*)(void))succeed},
        {OSSL_FUNC_RAND_GENERATE, (void (*)(void))generate},
        {OSSL_FUNC_RAND_GET_CTX_PARAMS, (void (*)(void))get_params},
        {0, NULL},
    };
    static const OSSL_ALGORITHM generators[] = {
        {GENERATOR_NAME, "provider=" PROVIDER_NAME, calls, NULL},
        {NULL, NULL, NULL, NULL},
    };

    (void)provider;
    *forbids_caching = 0;
    return operation == OSSL_OP_RAND ? generators : NULL;
}

static int start_provider(const OSSL_CORE_HANDLE *core, const OSSL_DISPATCH *cores_calls,
                          const OSSL_DISPATCH **our_calls, void **provider)
{
    static const OSSL_DISPATCH calls[] = {
        {OSSL_FUNC_PROVIDER_QUERY_OPERATION, (void (*)(void))query},
        {0, NULL},
    };

    (void)core, (void)cores_calls;
    *our_calls = calls;
    *provider = NULL;
    return 1;
}

OSSL_PROVIDER *og_random_reserve_install(OSSL_LIB_CTX *library)
{
    if (!OSSL_PROVIDER_add_builtin(library, PROVIDER_NAME, start_provider) ||
        !RAND_set_DRBG_type(library, GENERATOR_NAME, NULL, NULL, NULL))
        return NULL;
    /* Loaded this way, it leaves the default provider to come by itself. */
    return OSSL_PROVIDER_try_load(library, PROVIDER_NAME, 1);
}
