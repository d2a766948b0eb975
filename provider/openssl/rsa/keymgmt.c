#include "openssl/rsa/keymgmt.h"

#include <openssl/core_names.h>
#include <openssl/params.h>

#include "openssl/rsa/key.h"
#include "openssl/upcalls.h"

#define DEFAULT(type, ID, name) OG_FUNCTION(og_default->keymgmt[type], KEYMGMT_##ID, keymgmt_##name)

struct generation {
    struct og_instance *instance;
    enum og_key_type type;
    void *wrapped;
};

static enum og_key_type type_of(const RSA *rsa)
{
    return RSA_test_flags(rsa, RSA_FLAG_TYPE_MASK) == RSA_FLAG_TYPE_RSASSAPSS ? OG_KEY_TYPE_RSA_PSS
                                                                              : OG_KEY_TYPE_RSA;
}

static RSA *new_key(struct og_instance *instance, enum og_key_type type)
{
    RSA *rsa = DEFAULT(type, NEW, new)(instance->default_context);
    if (rsa != NULL && !og_key_attach(rsa, instance)) {
        DEFAULT(type, FREE, free)(rsa);
        return NULL;
    }
    return rsa;
}

static void *new_rsa(void *instance)
{
    return new_key(instance, OG_KEY_TYPE_RSA);
}

static void *new_pss(void *instance)
{
    return new_key(instance, OG_KEY_TYPE_RSA_PSS);
}

static int import(void *rsa, int selection, const OSSL_PARAM params[])
{
    if (rsa == NULL)
        return 0;
    int imported = DEFAULT(type_of(rsa), IMPORT, import)(rsa, selection, params);
    og_key_note_numbers(rsa);
    return imported;
}

static bool has(const OSSL_PARAM params[], const char *name)
{
    return OSSL_PARAM_locate_const(params, name) != NULL;
}

/*
 * The export of a restricted key always has the salt's length. It leaves out a digest that is
 * SHA-1, and also one that it has no name for, such as SHA3-256. Import would assume SHA-1.
 */
static bool may_have_lost_a_digest(const OSSL_PARAM params[])
{
    return has(params, OSSL_PKEY_PARAM_RSA_PSS_SALTLEN) &&
           !(has(params, OSSL_PKEY_PARAM_RSA_DIGEST) &&
             has(params, OSSL_PKEY_PARAM_RSA_MGF1_DIGEST));
}

/* If this fails, OpenSSL gives the operation to the key's own provider. */
static int import_or_decline(void *rsa, int selection, const OSSL_PARAM params[])
{
    struct og_instance *instance = rsa != NULL ? og_key_instance(rsa) : NULL;

    /* New keys go to an ENGINE or another method, which may keep part of a key to itself. */
    if (instance == NULL)
        return 0;
    bool may_be_half = instance->distrusts_public_keys &&
                       (selection & OSSL_KEYMGMT_SELECT_PRIVATE_KEY) != 0 &&
                       !has(params, OSSL_PKEY_PARAM_RSA_D);
    if (may_be_half || may_have_lost_a_digest(params)) {
        instance->declined_keys++;
        return 0;
    }
    return import(rsa, selection, params);
}

static int import_everything(const OSSL_PARAM params[], void *rsa)
{
    return params[0].key == NULL ||
           (!may_have_lost_a_digest(params) && import(rsa, OSSL_KEYMGMT_SELECT_ALL, params));
}

static RSA *copy_key(struct og_instance *instance, RSA *original, int selection)
{
    enum og_key_type type = type_of(original);
    RSA *copy = new_key(instance, type);

    /* PSS restrictions go with every part of a key. */
    selection |= OSSL_KEYMGMT_SELECT_OTHER_PARAMETERS;
    if (copy != NULL &&
        !DEFAULT(type, EXPORT, export)(original, selection, import_everything, copy)) {
        DEFAULT(type, FREE, free)(copy);
        return NULL;
    }
    return copy;
}

/* The default provider refuses to duplicate a key that has a method of its own. */
static void *duplicate(const void *original, int selection)
{
    struct og_instance *instance = og_key_instance(original);
    if (instance == NULL || (selection & OSSL_KEYMGMT_SELECT_KEYPAIR) == 0)
        return DEFAULT(type_of(original), DUP, dup)(original, selection);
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
        .wrapped = DEFAULT(type, GEN_INIT, gen_init)(instance->default_context, selection, params),
    };
    if (generation->wrapped == NULL) {
        OPENSSL_free(generation);
        return NULL;
    }
    return generation;
}

static void *start_rsa(void *instance, int selection, const OSSL_PARAM params[])
{
    return start_generation(instance, OG_KEY_TYPE_RSA, selection, params);
}

static void *start_pss(void *instance, int selection, const OSSL_PARAM params[])
{
    return start_generation(instance, OG_KEY_TYPE_RSA_PSS, selection, params);
}

static int set_generation_params(void *context, const OSSL_PARAM params[])
{
    struct generation *generation = context;
    return DEFAULT(generation->type, GEN_SET_PARAMS, gen_set_params)(generation->wrapped, params);
}

static const OSSL_PARAM *settable(struct generation *generation, struct og_instance *instance,
                                  enum og_key_type type)
{
    return DEFAULT(type, GEN_SETTABLE_PARAMS, gen_settable_params)(
        generation != NULL ? generation->wrapped : NULL, instance->default_context);
}

static const OSSL_PARAM *settable_for_rsa(void *generation, void *instance)
{
    return settable(generation, instance, OG_KEY_TYPE_RSA);
}

static const OSSL_PARAM *settable_for_pss(void *generation, void *instance)
{
    return settable(generation, instance, OG_KEY_TYPE_RSA_PSS);
}

static void *generate(void *context, OSSL_CALLBACK *progress, void *argument)
{
    struct generation *generation = context;
    if (generation == NULL)
        return NULL;
    RSA *made = DEFAULT(generation->type, GEN, gen)(generation->wrapped, progress, argument);
    if (made == NULL || RSA_get_method(made) != RSA_PKCS1_OpenSSL())
        return made;

    /* Generation may have tried the key, and a used key cannot safely change its method. */
    RSA *copy = copy_key(generation->instance, made, OSSL_KEYMGMT_SELECT_ALL);
    if (copy == NULL)
        return made;
    DEFAULT(generation->type, FREE, free)(made);
    return copy;
}

static void end_generation(void *context)
{
    struct generation *generation = context;
    if (generation != NULL)
        DEFAULT(generation->type, GEN_CLEANUP, gen_cleanup)(generation->wrapped);
    OPENSSL_free(generation);
}

/* clang-format off */
#define WRAP(ID, rsa_copies, pss_copies, rsa_keys) {OSSL_FUNC_KEYMGMT_##ID, \
    {(void (*)(void))(rsa_copies), (void (*)(void))(pss_copies), (void (*)(void))(rsa_keys)}}
#define WRAP_ALL(ID, wrapper) WRAP(ID, wrapper, wrapper, wrapper)
#define KEEP(ID) {.id = OSSL_FUNC_KEYMGMT_##ID}
/* clang-format on */

/*
 * Anything unlisted is left out, since it may make keys or expect the default provider's context.
 * `load` only serves decoders.
 */
static const struct {
    int id;
    void (*wrapper[OG_KEYMGMT_ROLES])(void);
} functions[] = {
    WRAP(NEW, new_rsa, new_pss, new_rsa),
    WRAP(IMPORT, import_or_decline, import_or_decline, import),
    WRAP_ALL(DUP, duplicate),
    WRAP(GEN_INIT, start_rsa, start_pss, start_rsa),
    WRAP_ALL(GEN_SET_PARAMS, set_generation_params),
    WRAP(GEN_SETTABLE_PARAMS, settable_for_rsa, settable_for_pss, settable_for_rsa),
    WRAP_ALL(GEN, generate),
    WRAP_ALL(GEN_CLEANUP, end_generation),
    KEEP(FREE),
    KEEP(EXPORT),
    KEEP(EXPORT_TYPES),
    KEEP(IMPORT_TYPES),
    KEEP(GET_PARAMS),
    KEEP(GETTABLE_PARAMS),
    KEEP(HAS),
    KEEP(MATCH),
    KEEP(VALIDATE),
    KEEP(QUERY_OPERATION_NAME),
};

enum {
    FUNCTIONS = sizeof(functions) / sizeof(functions[0])
};

bool og_rsa_keymgmt_can_wrap(const OSSL_DISPATCH *wrapped)
{
    for (size_t i = 0; i < FUNCTIONS; i++)
        if (functions[i].id != OSSL_FUNC_KEYMGMT_QUERY_OPERATION_NAME &&
            og_dispatch_find(wrapped, functions[i].id) == NULL)
            return false;
    return true;
}

void og_rsa_keymgmt_fill(OSSL_DISPATCH *table, const OSSL_DISPATCH *wrapped,
                         enum og_keymgmt_role role)
{
    for (size_t i = 0; i < FUNCTIONS; i++) {
        const OSSL_DISPATCH *original = og_dispatch_find(wrapped, functions[i].id);
        if (original == NULL)
            continue;
        *table = *original;
        if (functions[i].wrapper[role] != NULL)
            table->function = functions[i].wrapper[role];
        table++;
    }
}
