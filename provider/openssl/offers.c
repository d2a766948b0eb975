#include "openssl/offers.h"

#include <stdlib.h>

#include "openssl/algorithm.h"
#include "openssl/rsa/keymgmt.h"
#include "openssl/upcalls.h"

#define BY_NAME "provider=gpu"
#define PREFERRED BY_NAME ",ossl.gpu=yes"

enum {
    MAX_ALGORITHMS = 32,
    MAX_TABLES = 64,
    MAX_FUNCTIONS = 32,
    /*
     * The highest function numbers in OpenSSL 3.6. A later one might take a provider context, and
     * would be handed ours, so it is left out. The listing functions get ours too, and ignore it.
     */
    LAST_SIGNATURE_FUNCTION = 32,
    LAST_CIPHER_FUNCTION = 11,
    LAST_KEM_FUNCTION = 13,
    LAST_EXCHANGE_FUNCTION = 10,
    /* Without the two that follow, which import, an encoder serves only its own provider's keys. */
    LAST_ENCODER_FUNCTION = OSSL_FUNC_ENCODER_ENCODE,
    NEWCTX = OSSL_FUNC_SIGNATURE_NEWCTX,
};

_Static_assert(OSSL_FUNC_ASYM_CIPHER_NEWCTX == NEWCTX && OSSL_FUNC_KEM_NEWCTX == NEWCTX &&
                   OSSL_FUNC_ENCODER_NEWCTX == NEWCTX && OSSL_FUNC_KEYEXCH_NEWCTX == NEWCTX,
               "one number for the constructors");
_Static_assert(LAST_SIGNATURE_FUNCTION <= MAX_FUNCTIONS, "room for the longest table");

typedef void function(void);

struct list {
    size_t count;
    OSSL_ALGORITHM algorithms[MAX_ALGORITHMS + 1];
};

/* Starts zeroed, which ends every list and table. */
struct og_offers {
    struct list keymgmts, signatures, ciphers, kems, encoders, symmetric_ciphers;
    struct list keymgmts_beside_token, signatures_beside_token;
    struct list signatures_and_detour, exchange_detour;
    size_t table_count;
    OSSL_DISPATCH tables[MAX_TABLES][MAX_FUNCTIONS + 1];
};

static void *new_signature(void *context, const char *query)
{
    struct og_instance *instance = context;
    return OG_FUNCTION(og_default->signature, SIGNATURE_NEWCTX,
                       signature_newctx)(instance->default_context, query);
}

static void *new_cipher(void *context)
{
    struct og_instance *instance = context;
    return OG_FUNCTION(og_default->cipher, ASYM_CIPHER_NEWCTX,
                       asym_cipher_newctx)(instance->default_context);
}

static void *new_kem(void *context)
{
    struct og_instance *instance = context;
    return OG_FUNCTION(og_default->kem, KEM_NEWCTX, kem_newctx)(instance->default_context);
}

/* A constructor is not told which algorithm it is for, so each of the wrapped ones needs its own.
 */
#define NEW_ENCODER(index)                                                                         \
    static void *new_encoder_##index(void *context)                                                \
    {                                                                                              \
        struct og_instance *instance = context;                                                    \
        return og_default->new_encoder[index](instance->default_context);                          \
    }
NEW_ENCODER(0)
NEW_ENCODER(1)
NEW_ENCODER(2)
NEW_ENCODER(3)

/* Returns the new algorithm's function table, which is empty, or NULL if there is no room. */
static OSSL_DISPATCH *add(struct og_offers *offers, struct list *list,
                          const OSSL_ALGORITHM *original, const char *properties)
{
    if (list->count == MAX_ALGORITHMS || offers->table_count == MAX_TABLES)
        return NULL;
    OSSL_ALGORITHM *algorithm = &list->algorithms[list->count++];
    OSSL_DISPATCH *table = offers->tables[offers->table_count++];

    *algorithm = *original;
    algorithm->property_definition = properties;
    algorithm->implementation = table;
    return table;
}

/* Only the constructor is ours: the key's RSA_METHOD does the rest. */
static void copy_functions(OSSL_DISPATCH *table, const OSSL_ALGORITHM *original,
                           function *constructor, int last_function)
{
    if (table == NULL)
        return;
    *table++ = (OSSL_DISPATCH){NEWCTX, constructor};
    for (int id = NEWCTX + 1; id <= last_function; id++) {
        const OSSL_DISPATCH *found = og_dispatch_find(original->implementation, id);
        if (found != NULL)
            *table++ = *found;
    }
}

static function *constructor_of(const OSSL_DISPATCH *table)
{
    const OSSL_DISPATCH *found = table != NULL ? og_dispatch_find(table, NEWCTX) : NULL;
    return found != NULL ? found->function : NULL;
}

/* Comes first, so there is room. */
static void offer_keymgmts(struct og_offers *offers, const OSSL_ALGORITHM *algorithms)
{
    const OSSL_ALGORITHM *rsa = og_algorithm_find(algorithms, "RSA");
    const OSSL_ALGORITHM *pss = og_algorithm_find(algorithms, "RSA-PSS");
    struct list *list = &offers->keymgmts;

    og_rsa_keymgmt_fill(add(offers, list, rsa, rsa->property_definition), rsa->implementation,
                        OG_KEYMGMT_RSA_COPIES);
    og_rsa_keymgmt_fill(add(offers, list, pss, pss->property_definition), pss->implementation,
                        OG_KEYMGMT_PSS_COPIES);
    offers->keymgmts_beside_token = *list;
    og_rsa_keymgmt_fill(add(offers, list, rsa, BY_NAME), rsa->implementation, OG_KEYMGMT_RSA_KEYS);
}

/* Offers "RSA", and whatever shares its constructor, as "RSA-SHA256" does from OpenSSL 3.4. */
static void offer_operation(struct og_offers *offers, struct list *list,
                            const OSSL_ALGORITHM *algorithms, const OSSL_DISPATCH *rsa,
                            function *constructor, int last_function)
{
    function *shared = constructor_of(rsa);

    for (; shared != NULL && algorithms->algorithm_names != NULL; algorithms++)
        if (constructor_of(algorithms->implementation) == shared)
            copy_functions(add(offers, list, algorithms, PREFERRED), algorithms, constructor,
                           last_function);
}

static void offer_signatures(struct og_default *wrapped, const OSSL_ALGORITHM *algorithms)
{
    struct og_offers *offers = wrapped->offers;

    offer_operation(offers, &offers->signatures, algorithms, wrapped->signature,
                    (function *)new_signature, LAST_SIGNATURE_FUNCTION);
    /* A program fetches the other names itself, and OpenSSL then has no way back to the token. */
    const OSSL_ALGORITHM *rsa = og_algorithm_find(offers->signatures.algorithms, "RSA");
    if (rsa != NULL)
        offers->signatures_beside_token = (struct list){1, {*rsa}};
}

/* Ours that stands for `original`, or NULL if all stand for others. */
static function *encoder_constructor(struct og_default *wrapped, function *original)
{
    static OSSL_FUNC_encoder_newctx_fn *const ours[OG_ENCODER_CONSTRUCTORS] = {
        new_encoder_0, new_encoder_1, new_encoder_2, new_encoder_3};

    for (size_t i = 0; i < OG_ENCODER_CONSTRUCTORS && original != NULL; i++) {
        if (wrapped->new_encoder[i] == NULL)
            wrapped->new_encoder[i] = (OSSL_FUNC_encoder_newctx_fn *)original;
        if ((function *)wrapped->new_encoder[i] == original)
            return (function *)ours[i];
    }
    return NULL;
}

/* An encoder's properties name its format. OpenSSL picks one by the key, and not by a query. */
static void offer_encoders(struct og_default *wrapped, const OSSL_ALGORITHM *algorithms)
{
    struct og_offers *offers = wrapped->offers;

    for (; algorithms->algorithm_names != NULL; algorithms++) {
        if (!og_algorithm_is(algorithms, "RSA") && !og_algorithm_is(algorithms, "RSA-PSS"))
            continue;
        function *ours = encoder_constructor(wrapped, constructor_of(algorithms->implementation));
        if (ours != NULL)
            copy_functions(
                add(offers, &offers->encoders, algorithms, algorithms->property_definition),
                algorithms, ours, LAST_ENCODER_FUNCTION);
    }
}

static void offer_aes(struct og_default *wrapped, const OSSL_ALGORITHM *algorithms)
{
    const OSSL_ALGORITHM *original = og_algorithm_find(algorithms, "AES-256-CTR");
    struct list *list = &wrapped->offers->symmetric_ciphers;
    OSSL_DISPATCH *table =
        original != NULL ? add(wrapped->offers, list, original, PREFERRED) : NULL;

    if (table != NULL && !og_cipher_fill(table, original->implementation, &wrapped->aes))
        *list = (struct list){0};
}

static void *no_context(void)
{
    return NULL;
}

/*
 * Activating any provider makes OpenSSL sort the others by name. A token that was listed before
 * the default provider falls behind it, which is then given half of the token's keys. So for
 * elliptic curves we list the operations but no key management, and OpenSSL turns to the provider
 * of each key. From 3.4 a program may use an operation that it fetched, which would find no way on.
 */
static void offer_detours(struct og_offers *offers, const OSSL_PROVIDER *provider)
{
    const OSSL_ALGORITHM *ecdsa =
        og_algorithm_find(og_algorithms_of(provider, OSSL_OP_SIGNATURE), "ECDSA");
    const OSSL_ALGORITHM *ecdh =
        og_algorithm_find(og_algorithms_of(provider, OSSL_OP_KEYEXCH), "ECDH");

    if (OPENSSL_version_major() > 3 || OPENSSL_version_minor() >= 4 || ecdsa == NULL ||
        ecdh == NULL)
        return;
    offers->signatures_and_detour = offers->signatures_beside_token;
    copy_functions(add(offers, &offers->signatures_and_detour, ecdsa, PREFERRED), ecdsa,
                   (function *)no_context, LAST_SIGNATURE_FUNCTION);
    copy_functions(add(offers, &offers->exchange_detour, ecdh, PREFERRED), ecdh,
                   (function *)no_context, LAST_EXCHANGE_FUNCTION);
}

bool og_offers_build(struct og_default *wrapped, const OSSL_PROVIDER *provider)
{
    struct og_offers *offers = wrapped->offers = calloc(1, sizeof(*offers));
    if (offers == NULL)
        return false;

    offer_keymgmts(offers, og_algorithms_of(provider, OSSL_OP_KEYMGMT));
    offer_encoders(wrapped, og_algorithms_of(provider, OSSL_OP_ENCODER));
    offer_signatures(wrapped, og_algorithms_of(provider, OSSL_OP_SIGNATURE));
    offer_operation(offers, &offers->ciphers, og_algorithms_of(provider, OSSL_OP_ASYM_CIPHER),
                    wrapped->cipher, (function *)new_cipher, LAST_CIPHER_FUNCTION);
    offer_operation(offers, &offers->kems, og_algorithms_of(provider, OSSL_OP_KEM), wrapped->kem,
                    (function *)new_kem, LAST_KEM_FUNCTION);
    offer_aes(wrapped, og_algorithms_of(provider, OSSL_OP_CIPHER));
    offer_detours(offers, provider);
    return true;
}

bool og_offers_cover(int operation)
{
    return operation == OSSL_OP_CIPHER || operation == OSSL_OP_KEYMGMT ||
           operation == OSSL_OP_SIGNATURE || operation == OSSL_OP_ASYM_CIPHER ||
           operation == OSSL_OP_KEM || operation == OSSL_OP_ENCODER || operation == OSSL_OP_KEYEXCH;
}

const OSSL_ALGORITHM *og_offers_list(int operation, const struct og_neighbours *neighbours)
{
    const struct og_offers *offers = og_default->offers;
    bool is_beside_token = neighbours->may_halve_rsa;
    bool needs_detour = neighbours->may_halve_ec && offers->exchange_detour.count > 0;

    switch (operation) {
    case OSSL_OP_CIPHER:
        return offers->symmetric_ciphers.algorithms;
    case OSSL_OP_KEYMGMT:
        return (is_beside_token ? &offers->keymgmts_beside_token : &offers->keymgmts)->algorithms;
    case OSSL_OP_SIGNATURE:
        if (needs_detour)
            return offers->signatures_and_detour.algorithms;
        return (is_beside_token ? &offers->signatures_beside_token : &offers->signatures)
            ->algorithms;
    case OSSL_OP_ASYM_CIPHER:
        return offers->ciphers.algorithms;
    case OSSL_OP_KEM:
        return offers->kems.algorithms;
    case OSSL_OP_KEYEXCH:
        return needs_detour ? offers->exchange_detour.algorithms : NULL;
    default:
        return offers->encoders.algorithms;
    }
}
