#include "tests/provider/mock_token.h"

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/params.h>

#include "tests/support/keys.h"

/* clang-format off */
#define ENTRY(ID, function) {OSSL_FUNC_##ID, (void (*)(void))(function)}
/* clang-format on */

enum {
    KEY_BYTES = 256
};

static struct og_mock_token current;

static void *new_context(void)
{
    return OPENSSL_zalloc(sizeof(RSA *));
}

static void free_context(void *context)
{
    OPENSSL_free(context);
}

static void *generate(void)
{
    return og_test_key(1024, 1024, OG_PRIME_RANDOM, RSA_F4, 0);
}

static int has(const void *key)
{
    return key != NULL;
}

static int export_key(void *key, int selection, OSSL_CALLBACK *callback, void *argument)
{
    uint8_t n[KEY_BYTES];
    unsigned e = RSA_F4;
    OSSL_PARAM half[] = {
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_RSA_N, n, sizeof(n)),
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_RSA_E, &e, sizeof(e)),
        OSSL_PARAM_END,
    };

    if (selection & OSSL_KEYMGMT_SELECT_PRIVATE_KEY && !current.exports_half)
        return 0;
    return BN_bn2nativepad(RSA_get0_n(key), n, sizeof(n)) > 0 && callback(half, argument);
}

static const OSSL_PARAM *no_list(void)
{
    return NULL;
}

static int start(void *context, void *key)
{
    *(RSA **)context = key;
    return 1;
}

static int sign(void *context, uint8_t *to, size_t *written, size_t room, const uint8_t *from,
                size_t length)
{
    *written = KEY_BYTES;
    return room >= KEY_BYTES &&
           RSA_private_encrypt((int)length, from, to, *(RSA **)context, RSA_PKCS1_PADDING) > 0;
}

static int decrypt(void *context, uint8_t *to, size_t *written, size_t room, const uint8_t *from,
                   size_t length)
{
    if (room < KEY_BYTES)
        return 0;
    int result = RSA_private_decrypt((int)length, from, to, *(RSA **)context, RSA_PKCS1_PADDING);
    *written = (size_t)result;
    return result >= 0;
}

static const OSSL_ALGORITHM *query(void *context, int operation, int *no_cache)
{
    static const OSSL_DISPATCH keymgmt[] = {
        ENTRY(KEYMGMT_GEN_INIT, new_context),
        ENTRY(KEYMGMT_GEN_CLEANUP, free_context),
        ENTRY(KEYMGMT_GEN, generate),
        ENTRY(KEYMGMT_FREE, RSA_free),
        ENTRY(KEYMGMT_HAS, has),
        ENTRY(KEYMGMT_EXPORT, export_key),
        ENTRY(KEYMGMT_EXPORT_TYPES, no_list),
        {0, NULL},
    };
    static const OSSL_DISPATCH signature[] = {
        ENTRY(SIGNATURE_NEWCTX, new_context),
        ENTRY(SIGNATURE_FREECTX, free_context),
        ENTRY(SIGNATURE_SIGN_INIT, start),
        ENTRY(SIGNATURE_SIGN, sign),
        {0, NULL},
    };
    static const OSSL_DISPATCH cipher[] = {
        ENTRY(ASYM_CIPHER_NEWCTX, new_context),
        ENTRY(ASYM_CIPHER_FREECTX, free_context),
        ENTRY(ASYM_CIPHER_DECRYPT_INIT, start),
        ENTRY(ASYM_CIPHER_DECRYPT, decrypt),
        {0, NULL},
    };
    static const OSSL_DISPATCH *const tables[OSSL_OP_ASYM_CIPHER + 1] = {
        [OSSL_OP_KEYMGMT] = keymgmt,
        [OSSL_OP_SIGNATURE] = signature,
        [OSSL_OP_ASYM_CIPHER] = cipher};
    static OSSL_ALGORITHM lists[OSSL_OP_ASYM_CIPHER + 1][2];

    (void)context;
    *no_cache = 0;
    if (operation > OSSL_OP_ASYM_CIPHER || tables[operation] == NULL)
        return NULL;
    lists[operation][0] = (OSSL_ALGORITHM){"RSA", current.properties, tables[operation], NULL};
    return lists[operation];
}

static int initialise(const OSSL_CORE_HANDLE *handle, const OSSL_DISPATCH *in,
                      const OSSL_DISPATCH **out, void **context)
{
    static const OSSL_DISPATCH functions[] = {ENTRY(PROVIDER_QUERY_OPERATION, query), {0, NULL}};

    (void)handle;
    (void)in;
    *out = functions;
    *context = &current;
    return 1;
}

OSSL_PROVIDER *og_mock_token_load(OSSL_LIB_CTX *library, const struct og_mock_token *token)
{
    current = *token;
    return OSSL_PROVIDER_add_builtin(library, token->name, initialise)
               ? OSSL_PROVIDER_load(library, token->name)
               : NULL;
}
