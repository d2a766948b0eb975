#include "openssl/stock.h"

#include <pthread.h>
#include <string.h>

#include <openssl/provider.h>

#include "openssl/cipher.h"
#include "openssl/rsa_keymgmt.h"
#include "openssl/stock_check.h"
#include "openssl/upcalls.h"

enum {
    MAX_ALGORITHMS = 20,
    MAX_FUNCTIONS = 40,
    /*
     * The highest function numbers in OpenSSL 3.6. A later one might take a provider context, and
     * would be handed ours, so it is left out. The listing functions get ours too, and ignore it.
     */
    LAST_SIGNATURE_FUNCTION = 32,
    LAST_CIPHER_FUNCTION = 11,
    LAST_KEM_FUNCTION = 13,
    NEWCTX = OSSL_FUNC_SIGNATURE_NEWCTX,
};

_Static_assert(OSSL_FUNC_ASYM_CIPHER_NEWCTX == NEWCTX && OSSL_FUNC_KEM_NEWCTX == NEWCTX,
               "one number for the constructors");

struct offer {
    size_t count;
    OSSL_ALGORITHM algorithms[MAX_ALGORITHMS + 1];
    OSSL_DISPATCH functions[MAX_ALGORITHMS][MAX_FUNCTIONS + 1];
};

struct og_stock og_stock;
static struct offer keymgmts, signatures, ciphers, kems, symmetric_ciphers;

static void *new_signature(void *context, const char *query)
{
    struct og_instance *instance = context;
    return OG_FUNCTION(og_stock.signature, SIGNATURE_NEWCTX,
                       signature_newctx)(instance->stock_context, query);
}

static void *new_cipher(void *context)
{
    struct og_instance *instance = context;
    return OG_FUNCTION(og_stock.cipher, ASYM_CIPHER_NEWCTX,
                       asym_cipher_newctx)(instance->stock_context);
}

static void *new_kem(void *context)
{
    struct og_instance *instance = context;
    return OG_FUNCTION(og_stock.kem, KEM_NEWCTX, kem_newctx)(instance->stock_context);
}

static const OSSL_ALGORITHM *list(const OSSL_PROVIDER *stock, int operation)
{
    static const OSSL_ALGORITHM none[1];
    int no_cache = 0;
    const OSSL_ALGORITHM *algorithms = OSSL_PROVIDER_query_operation(stock, operation, &no_cache);
    return algorithms != NULL ? algorithms : none;
}

static const OSSL_ALGORITHM *find(const OSSL_ALGORITHM *algorithms, const char *first_name)
{
    for (; algorithms->algorithm_names != NULL; algorithms++) {
        size_t length = strcspn(algorithms->algorithm_names, ":");
        if (length == strlen(first_name) &&
            memcmp(algorithms->algorithm_names, first_name, length) == 0)
            return algorithms;
    }
    return NULL;
}

/* Returns the new algorithm's function table, which is empty. */
static OSSL_DISPATCH *add(struct offer *offer, const OSSL_ALGORITHM *original)
{
    OSSL_ALGORITHM *algorithm = &offer->algorithms[offer->count];
    OSSL_DISPATCH *functions = offer->functions[offer->count++];

    *algorithm = *original;
    /* A query that names `provider`, as "provider!=fips" does, overrides "?provider=gpu". */
    algorithm->property_definition = "provider=gpu,ossl.gpu=yes";
    algorithm->implementation = functions;
    return functions;
}

static const OSSL_DISPATCH *offer_keymgmt(const OSSL_ALGORITHM *algorithms, const char *name,
                                          enum og_key_type type)
{
    const OSSL_ALGORITHM *original = find(algorithms, name);
    if (original == NULL)
        return NULL;
    og_rsa_keymgmt_fill(add(&keymgmts, original), MAX_FUNCTIONS, original->implementation, type);
    return original->implementation;
}

/*
 * Offers "RSA", and whatever shares its constructor, as "RSA-SHA256" does from OpenSSL 3.4. Only
 * the constructor is ours: the key's RSA_METHOD does the rest. Returns the table of "RSA".
 */
static const OSSL_DISPATCH *offer_operation(struct offer *offer, const OSSL_ALGORITHM *algorithms,
                                            void (*constructor)(void), int last_function)
{
    const OSSL_ALGORITHM *rsa = find(algorithms, "RSA");
    const OSSL_DISPATCH *shared =
        rsa == NULL ? NULL : og_dispatch_find(rsa->implementation, NEWCTX);
    if (shared == NULL)
        return NULL;

    for (; algorithms->algorithm_names != NULL && offer->count < MAX_ALGORITHMS; algorithms++) {
        const OSSL_DISPATCH *own = og_dispatch_find(algorithms->implementation, NEWCTX);
        if (own == NULL || own->function != shared->function)
            continue;
        OSSL_DISPATCH *next = add(offer, algorithms);
        *next++ = (OSSL_DISPATCH){NEWCTX, constructor};
        for (int id = NEWCTX + 1; id <= last_function; id++) {
            const OSSL_DISPATCH *function = og_dispatch_find(algorithms->implementation, id);
            if (function != NULL)
                *next++ = *function;
        }
    }
    return rsa->implementation;
}

static void offer_aes(const OSSL_ALGORITHM *algorithms)
{
    const OSSL_ALGORITHM *original = find(algorithms, "AES-256-CTR");

    if (original != NULL &&
        !og_cipher_fill(add(&symmetric_ciphers, original), original->implementation))
        symmetric_ciphers.algorithms[0] = (OSSL_ALGORITHM){0};
}

static void build_offers(const OSSL_PROVIDER *stock)
{
    const OSSL_ALGORITHM *key_types = list(stock, OSSL_OP_KEYMGMT);

    og_stock.keymgmt[OG_KEY_TYPE_RSA] = offer_keymgmt(key_types, "RSA", OG_KEY_TYPE_RSA);
    og_stock.keymgmt[OG_KEY_TYPE_RSA_PSS] =
        offer_keymgmt(key_types, "RSA-PSS", OG_KEY_TYPE_RSA_PSS);
    og_stock.signature = offer_operation(&signatures, list(stock, OSSL_OP_SIGNATURE),
                                         (void (*)(void))new_signature, LAST_SIGNATURE_FUNCTION);
    og_stock.cipher = offer_operation(&ciphers, list(stock, OSSL_OP_ASYM_CIPHER),
                                      (void (*)(void))new_cipher, LAST_CIPHER_FUNCTION);
    og_stock.kem = offer_operation(&kems, list(stock, OSSL_OP_KEM), (void (*)(void))new_kem,
                                   LAST_KEM_FUNCTION);
    offer_aes(list(stock, OSSL_OP_CIPHER));
}

/* Returns what is wrong with the default provider, or NULL. */
static const char *adopt_once(const OSSL_PROVIDER *stock)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static atomic_bool adopted;
    static const char *problem;

    if (adopted)
        return problem;
    /* Making a key loads openssl.cnf, which may come back here, so do that before locking. */
    RSA_free(RSA_new());
    pthread_mutex_lock(&lock);
    if (!adopted) {
        build_offers(stock);
        problem = og_stock_check(&og_stock, OSSL_PROVIDER_get0_provider_ctx(stock));
        /* This may run inside a fetch that then succeeds, so the error queue is no place for it. */
        if (problem != NULL)
            og_print_problem(problem);
        adopted = true;
    }
    pthread_mutex_unlock(&lock);
    return problem;
}

static int remember_default(OSSL_PROVIDER *provider, void *found)
{
    if (strcmp(OSSL_PROVIDER_get0_name(provider), "default") == 0)
        *(OSSL_PROVIDER **)found = provider;
    return 1;
}

const char *og_stock_bind(struct og_instance *instance)
{
    if (instance->stock_context != NULL)
        return NULL;

    /* A library context keeps every provider until it is freed, so this needs no reference. */
    OSSL_PROVIDER *stock = NULL;
    OSSL_PROVIDER_do_all(instance->library, remember_default, &stock);
    if (stock == NULL)
        return "the default provider is not active";
    const char *problem = adopt_once(stock);
    if (problem == NULL)
        instance->stock_context = OSSL_PROVIDER_get0_provider_ctx(stock);
    return problem;
}

const OSSL_ALGORITHM *og_stock_algorithms(int operation)
{
    switch (operation) {
    case OSSL_OP_CIPHER:
        return symmetric_ciphers.algorithms;
    case OSSL_OP_KEYMGMT:
        return keymgmts.algorithms;
    case OSSL_OP_SIGNATURE:
        return signatures.algorithms;
    case OSSL_OP_ASYM_CIPHER:
        return ciphers.algorithms;
    case OSSL_OP_KEM:
        return kems.algorithms;
    default:
        return NULL;
    }
}
