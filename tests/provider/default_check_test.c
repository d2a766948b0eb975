/* The check of the default provider must notice each assumption that fails. */
#include <string.h>

#include <openssl/err.h>
#include <openssl/provider.h>

#include "openssl/default_check.h"
#include "openssl/upcalls.h"
#include "tests/support/suite.h"

static void *default_context;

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

static bool complains_of(const struct og_default *wrapped, const char *words)
{
    const char *problem = og_default_check(wrapped, default_context);
    return problem != NULL && strstr(problem, words) != NULL && ERR_peek_error() == 0;
}

static void the_real_provider_passes(void)
{
    CU_ASSERT_PTR_NULL(og_default_check(og_default, default_context));
    CU_ASSERT_EQUAL(ERR_peek_error(), 0);
}

static void a_missing_algorithm_or_function_fails(void)
{
    struct og_default wrapped = *og_default;

    wrapped.cipher = NULL;
    CU_ASSERT(complains_of(&wrapped, "lacks"));
    wrapped = *og_default;
    wrapped.keymgmt[OG_KEY_TYPE_RSA_PSS] =
        altered(wrapped.keymgmt[OG_KEY_TYPE_RSA_PSS], OSSL_FUNC_KEYMGMT_EXPORT, NULL);
    CU_ASSERT(complains_of(&wrapped, "lacks"));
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
    const OSSL_DISPATCH *real = og_default->keymgmt[OG_KEY_TYPE_RSA];
    struct og_default wrapped = *og_default;

    wrapped.keymgmt[OG_KEY_TYPE_RSA] =
        altered(real, OSSL_FUNC_KEYMGMT_IMPORT, (void (*)(void))import_elsewhere);
    CU_ASSERT(complains_of(&wrapped, "not plain RSA objects"));

    const OSSL_DISPATCH *opaque =
        altered(real, OSSL_FUNC_KEYMGMT_NEW, (void (*)(void))new_opaque_key);
    ((OSSL_DISPATCH *)og_dispatch_find(opaque, OSSL_FUNC_KEYMGMT_FREE))->function =
        (void (*)(void))free_opaque_key;
    wrapped.keymgmt[OG_KEY_TYPE_RSA] = opaque;
    CU_ASSERT(complains_of(&wrapped, "not plain RSA objects"));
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
    struct og_default wrapped = *og_default;

    wrapped.signature =
        altered(wrapped.signature, OSSL_FUNC_SIGNATURE_SIGN, (void (*)(void))answer_alone);
    CU_ASSERT(complains_of(&wrapped, "signatures bypass"));
    wrapped = *og_default;
    wrapped.cipher =
        altered(wrapped.cipher, OSSL_FUNC_ASYM_CIPHER_DECRYPT, (void (*)(void))answer_alone);
    CU_ASSERT(complains_of(&wrapped, "encryption bypasses"));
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

    if (og_default_bind(&instance, &neighbours) == NULL) {
        default_context = instance.default_context;
        status = og_test_main("default_check", tests, OG_COUNT(tests));
    }
    OSSL_LIB_CTX_free(instance.library);
    return status;
}
