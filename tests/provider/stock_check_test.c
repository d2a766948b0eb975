/* The check of the default provider must notice each assumption that fails. */
#include <string.h>

#include <openssl/err.h>
#include <openssl/provider.h>

#include "openssl/stock_check.h"
#include "openssl/upcalls.h"
#include "tests/support/suite.h"

static void *stock_context;

/* A copy of the table with one function replaced, or missing if `function` is NULL. */
static const OSSL_DISPATCH *altered(const OSSL_DISPATCH *table, int id, void (*function)(void))
{
    static OSSL_DISPATCH copy[64];
    size_t count = 0;

    if (function != NULL)
        copy[count++] = (OSSL_DISPATCH){id, function};
    for (; table->function_id != 0; table++)
        if (table->function_id != id)
            copy[count++] = *table;
    copy[count] = (OSSL_DISPATCH){0, NULL};
    return copy;
}

static bool complains_of(const struct og_stock *stock, const char *words)
{
    const char *problem = og_stock_check(stock, stock_context);
    return problem != NULL && strstr(problem, words) != NULL && ERR_peek_error() == 0;
}

static void the_real_provider_passes(void)
{
    CU_ASSERT_PTR_NULL(og_stock_check(og_stock, stock_context));
    CU_ASSERT_EQUAL(ERR_peek_error(), 0);
}

static void a_missing_algorithm_or_function_fails(void)
{
    struct og_stock stock = *og_stock;

    stock.cipher = NULL;
    CU_ASSERT(complains_of(&stock, "lacks"));
    stock = *og_stock;
    stock.keymgmt[OG_KEY_TYPE_RSA_PSS] =
        altered(stock.keymgmt[OG_KEY_TYPE_RSA_PSS], OSSL_FUNC_KEYMGMT_EXPORT, NULL);
    CU_ASSERT(complains_of(&stock, "lacks"));
}

/* An RSA object that says nothing of what import was given, as a wrapper around one would. */
static int import_elsewhere(void *key, int selection, const OSSL_PARAM params[])
{
    return key != NULL && selection != 0 && params != NULL;
}

static void *new_opaque_key(void *context)
{
    (void)context;
    return OPENSSL_zalloc(512);
}

static void free_opaque_key(void *key)
{
    OPENSSL_free(key);
}

static void keys_of_another_form_fail(void)
{
    const OSSL_DISPATCH *real = og_stock->keymgmt[OG_KEY_TYPE_RSA];
    struct og_stock stock = *og_stock;

    stock.keymgmt[OG_KEY_TYPE_RSA] =
        altered(real, OSSL_FUNC_KEYMGMT_IMPORT, (void (*)(void))import_elsewhere);
    CU_ASSERT(complains_of(&stock, "not plain RSA objects"));

    const OSSL_DISPATCH *opaque =
        altered(real, OSSL_FUNC_KEYMGMT_NEW, (void (*)(void))new_opaque_key);
    ((OSSL_DISPATCH *)og_dispatch_find(opaque, OSSL_FUNC_KEYMGMT_FREE))->function =
        (void (*)(void))free_opaque_key;
    stock.keymgmt[OG_KEY_TYPE_RSA] = opaque;
    CU_ASSERT(complains_of(&stock, "not plain RSA objects"));
}

static int answer_alone(void *operation, uint8_t *output, size_t *length, size_t room,
                        const uint8_t *input, size_t input_length)
{
    (void)operation;
    (void)input;
    (void)room;
    ERR_raise(ERR_LIB_USER, 1);
    memset(output, 0, input_length);
    *length = input_length;
    return 1;
}

static void operations_that_bypass_the_method_fail(void)
{
    struct og_stock stock = *og_stock;

    stock.signature =
        altered(stock.signature, OSSL_FUNC_SIGNATURE_SIGN, (void (*)(void))answer_alone);
    CU_ASSERT(complains_of(&stock, "signatures bypass"));
    stock = *og_stock;
    stock.cipher =
        altered(stock.cipher, OSSL_FUNC_ASYM_CIPHER_DECRYPT, (void (*)(void))answer_alone);
    CU_ASSERT(complains_of(&stock, "encryption bypasses"));
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(the_real_provider_passes),
        OG_TEST(a_missing_algorithm_or_function_fails),
        OG_TEST(keys_of_another_form_fail),
        OG_TEST(operations_that_bypass_the_method_fail),
    };
    struct og_instance instance = {.library = OSSL_LIB_CTX_new()};
    struct og_neighbours neighbours = og_neighbours_of(instance.library);
    int status = EXIT_FAILURE;

    if (og_stock_bind(&instance, &neighbours) == NULL) {
        stock_context = instance.stock_context;
        status = og_test_main("stock_check", tests, OG_COUNT(tests));
    }
    OSSL_LIB_CTX_free(instance.library);
    return status;
}
