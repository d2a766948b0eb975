#include "openssl/rsa_keymgmt.h"

#include "openssl/rsa_key.h"
#include "openssl/upcalls.h"

#define STOCK(type, ID, name) OG_FUNCTION(og_stock.keymgmt[type], KEYMGMT_##ID, keymgmt_##name)

struct generation {
    struct og_instance *instance;
    enum og_key_type type;
    void *stock;
};

static enum og_key_type type_of(const RSA *rsa)
{
    return RSA_test_flags(rsa, RSA_FLAG_TYPE_MASK) == RSA_FLAG_TYPE_RSASSAPSS ? OG_KEY_TYPE_RSA_PSS
                                                                              : OG_KEY_TYPE_RSA;
}

static RSA *new_key(struct og_instance *instance, enum og_key_type type)
{
    RSA *rsa = STOCK(type, NEW, new)(instance->stock_context);
    if (rsa != NULL && !og_key_attach(rsa, instance)) {
        STOCK(type, FREE, free)(rsa);
        return NULL;
    }
    return rsa;
}

static void *new_rsa(void *instance)
{
    return new_key(instance, OG_KEY_TYPE_RSA);
}

static void *new_rsa_pss(void *instance)
{
    return new_key(instance, OG_KEY_TYPE_RSA_PSS);
}

static int import(void *rsa, int selection, const OSSL_PARAM params[])
{
    if (rsa == NULL)
        return 0;
    int imported = STOCK(type_of(rsa), IMPORT, import)(rsa, selection, params);
    og_key_note_numbers(rsa);
    return imported;
}

static int import_everything(const OSSL_PARAM params[], void *rsa)
{
    return params[0].key == NULL || import(rsa, OSSL_KEYMGMT_SELECT_ALL, params);
}

static RSA *copy_key(struct og_instance *instance, RSA *original, int selection)
{
    enum og_key_type type = type_of(original);
    RSA *copy = new_key(instance, type);

    /* PSS restrictions go with every part of a key. */
    selection |= OSSL_KEYMGMT_SELECT_OTHER_PARAMETERS;
    if (copy != NULL &&
        !STOCK(type, EXPORT, export)(original, selection, import_everything, copy)) {
        STOCK(type, FREE, free)(copy);
        return NULL;
    }
    return copy;
}

/* The default provider refuses to duplicate a key that has a method of its own. */
static void *duplicate(const void *original, int selection)
{
    struct og_instance *instance = og_key_instance(original);
    if (instance == NULL || (selection & OSSL_KEYMGMT_SELECT_KEYPAIR) == 0)
        return STOCK(type_of(original), DUP, dup)(original, selection);
    return copy_key(instance, (RSA *)original, selection);
}

static void *start_generation(struct og_instance *instance, enum og_key_type type, int selection,
                              const OSSL_PARAM params[])
{
    struct generation *generation = OPENSSL_malloc(sizeof(*generation));
    if (generation == NULL)
        return NULL;
    *generation = (struct generation){
        .instance = instance,
        .type = type,
        .stock = STOCK(type, GEN_INIT, gen_init)(instance->stock_context, selection, params),
    };
    if (generation->stock == NULL) {
        OPENSSL_free(generation);
        return NULL;
    }
    return generation;
}

static void *start_rsa(void *instance, int selection, const OSSL_PARAM params[])
{
    return start_generation(instance, OG_KEY_TYPE_RSA, selection, params);
}

static void *start_rsa_pss(void *instance, int selection, const OSSL_PARAM params[])
{
    return start_generation(instance, OG_KEY_TYPE_RSA_PSS, selection, params);
}

static int set_generation_params(void *context, const OSSL_PARAM params[])
{
    struct generation *generation = context;
    return STOCK(generation->type, GEN_SET_PARAMS, gen_set_params)(generation->stock, params);
}

static const OSSL_PARAM *settable(struct generation *generation, struct og_instance *instance,
                                  enum og_key_type type)
{
    return STOCK(type, GEN_SETTABLE_PARAMS, gen_settable_params)(
        generation != NULL ? generation->stock : NULL, instance->stock_context);
}

static const OSSL_PARAM *settable_for_rsa(void *generation, void *instance)
{
    return settable(generation, instance, OG_KEY_TYPE_RSA);
}

static const OSSL_PARAM *settable_for_rsa_pss(void *generation, void *instance)
{
    return settable(generation, instance, OG_KEY_TYPE_RSA_PSS);
}

static void *generate(void *context, OSSL_CALLBACK *progress, void *argument)
{
    struct generation *generation = context;
    if (generation == NULL)
        return NULL;
    RSA *made = STOCK(generation->type, GEN, gen)(generation->stock, progress, argument);
    if (made == NULL || RSA_get_method(made) != RSA_PKCS1_OpenSSL())
        return made;

    /* Generation may have tried the key, and a used key cannot safely change its method. */
    RSA *copy = copy_key(generation->instance, made, OSSL_KEYMGMT_SELECT_ALL);
    STOCK(generation->type, FREE, free)(made);
    return copy;
}

static void end_generation(void *context)
{
    struct generation *generation = context;
    if (generation != NULL)
        STOCK(generation->type, GEN_CLEANUP, gen_cleanup)(generation->stock);
    OPENSSL_free(generation);
}

#define EACH(rsa, rsa_pss)                                                                         \
    {                                                                                              \
        (void (*)(void))(rsa), (void (*)(void))(rsa_pss)                                           \
    }
#define BOTH(function) EACH(function, function)

/*
 * Without a wrapper, the default provider's function is used as it is. Anything unlisted is left
 * out, since it may make keys or expect that provider's context. `load` only serves decoders.
 */
static const struct {
    int id;
    void (*wrapper[OG_KEY_TYPES])(void);
} functions[] = {
    {OSSL_FUNC_KEYMGMT_NEW, EACH(new_rsa, new_rsa_pss)},
    {OSSL_FUNC_KEYMGMT_IMPORT, BOTH(import)},
    {OSSL_FUNC_KEYMGMT_DUP, BOTH(duplicate)},
    {OSSL_FUNC_KEYMGMT_GEN_INIT, EACH(start_rsa, start_rsa_pss)},
    {OSSL_FUNC_KEYMGMT_GEN_SET_PARAMS, BOTH(set_generation_params)},
    {OSSL_FUNC_KEYMGMT_GEN_SETTABLE_PARAMS, EACH(settable_for_rsa, settable_for_rsa_pss)},
    {OSSL_FUNC_KEYMGMT_GEN, BOTH(generate)},
    {OSSL_FUNC_KEYMGMT_GEN_CLEANUP, BOTH(end_generation)},
    {.id = OSSL_FUNC_KEYMGMT_FREE},
    {.id = OSSL_FUNC_KEYMGMT_EXPORT},
    {.id = OSSL_FUNC_KEYMGMT_EXPORT_TYPES},
    {.id = OSSL_FUNC_KEYMGMT_IMPORT_TYPES},
    {.id = OSSL_FUNC_KEYMGMT_GET_PARAMS},
    {.id = OSSL_FUNC_KEYMGMT_GETTABLE_PARAMS},
    {.id = OSSL_FUNC_KEYMGMT_HAS},
    {.id = OSSL_FUNC_KEYMGMT_MATCH},
    {.id = OSSL_FUNC_KEYMGMT_VALIDATE},
    {.id = OSSL_FUNC_KEYMGMT_QUERY_OPERATION_NAME},
};

enum {
    FUNCTIONS = sizeof(functions) / sizeof(functions[0])
};

bool og_rsa_keymgmt_can_wrap(const OSSL_DISPATCH *stock)
{
    for (size_t i = 0; i < FUNCTIONS; i++)
        if (functions[i].id != OSSL_FUNC_KEYMGMT_QUERY_OPERATION_NAME &&
            og_dispatch_find(stock, functions[i].id) == NULL)
            return false;
    return true;
}

void og_rsa_keymgmt_fill(OSSL_DISPATCH *table, size_t room, const OSSL_DISPATCH *stock,
                         enum og_key_type type)
{
    for (size_t i = 0; i < FUNCTIONS && i < room; i++) {
        const OSSL_DISPATCH *original = og_dispatch_find(stock, functions[i].id);
        if (original == NULL)
            continue;
        *table = *original;
        if (functions[i].wrapper[type] != NULL)
            table->function = functions[i].wrapper[type];
        table++;
    }
}
