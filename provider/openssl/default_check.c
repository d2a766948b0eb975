#include "openssl/default_check.h"

#include <string.h>

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/params.h>

#include "openssl/rsa/keymgmt.h"
#include "openssl/upcalls.h"

enum {
    PROBE_BYTES = 256,
    PROBE_FILL = 0xc5,
};

/* Signatures and ciphers have functions of the same types. */
typedef OSSL_FUNC_signature_sign_init_fn start_fn;
typedef OSSL_FUNC_signature_sign_fn run_fn;

static int echo(int length, const unsigned char *input, unsigned char *output, RSA *rsa,
                int padding)
{
    (void)rsa;
    (void)padding;
    memcpy(output, input, (size_t)length);
    return length;
}

static RSA_METHOD *new_echo_method(void)
{
    RSA_METHOD *method = RSA_meth_dup(RSA_PKCS1_OpenSSL());
    if (method != NULL) {
        RSA_meth_set_priv_enc(method, echo);
        RSA_meth_set_priv_dec(method, echo);
        RSA_meth_set_pub_enc(method, echo);
        RSA_meth_set_pub_dec(method, echo);
    }
    return method;
}

static bool has_every_function(const struct og_default *wrapped)
{
    for (int type = 0; type < OG_KEY_TYPES; type++)
        if (wrapped->keymgmt[type] == NULL || !og_rsa_keymgmt_can_wrap(wrapped->keymgmt[type]))
            return false;
    return wrapped->signature != NULL && wrapped->cipher != NULL;
}

/* Reads no pointer out of `key` before it has shown the method of a new RSA in the right place. */
static bool is_new_rsa(RSA *key)
{
    RSA *reference = RSA_new();
    bool same = reference != NULL && RSA_get_method(key) == RSA_get_method(reference);
    RSA_free(reference);
    return same && RSA_get0_n(key) == NULL && RSA_get_app_data(key) == NULL;
}

static bool import_fills_rsa(const OSSL_DISPATCH *keymgmt, RSA *key, const RSA_METHOD *method)
{
    unsigned char n[PROBE_BYTES];
    unsigned e = RSA_F4;
    OSSL_PARAM numbers[] = {
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_RSA_N, n, sizeof(n)),
        OSSL_PARAM_BN(OSSL_PKEY_PARAM_RSA_E, &e, sizeof(e)),
        OSSL_PARAM_END,
    };

    memset(n, PROBE_FILL, sizeof(n));
    return RSA_set_method(key, method) &&
           OG_FUNCTION(keymgmt, KEYMGMT_IMPORT, keymgmt_import)(key, OSSL_KEYMGMT_SELECT_ALL,
                                                                numbers) &&
           RSA_get0_n(key) != NULL && RSA_size(key) == PROBE_BYTES &&
           RSA_get_method(key) == method && RSA_get_app_data(key) == NULL;
}

/* `start_id` is the number of the operation's init function; the operation's own is the next. */
static bool echoes(const OSSL_DISPATCH *table, void *operation, int start_id, RSA *key)
{
    static const unsigned char input[] = "probe";
    const OSSL_DISPATCH *start = og_dispatch_find(table, start_id);
    const OSSL_DISPATCH *run = og_dispatch_find(table, start_id + 1);
    unsigned char output[PROBE_BYTES];
    size_t length = 0;

    return start != NULL && run != NULL && ((start_fn *)start->function)(operation, key, NULL) &&
           ((run_fn *)run->function)(operation, output, &length, sizeof(output), input,
                                     sizeof(input)) > 0 &&
           length == sizeof(input) && memcmp(output, input, length) == 0;
}

static bool signatures_use_method(const OSSL_DISPATCH *table, void *default_context, RSA *key)
{
    void *operation = OG_FUNCTION(table, SIGNATURE_NEWCTX, signature_newctx)(default_context, NULL);
    if (operation == NULL)
        return false;
    bool used = echoes(table, operation, OSSL_FUNC_SIGNATURE_SIGN_INIT, key) &&
                echoes(table, operation, OSSL_FUNC_SIGNATURE_VERIFY_RECOVER_INIT, key);
    OG_FUNCTION(table, SIGNATURE_FREECTX, signature_freectx)(operation);
    return used;
}

static bool ciphers_use_method(const OSSL_DISPATCH *table, void *default_context, RSA *key)
{
    void *operation = OG_FUNCTION(table, ASYM_CIPHER_NEWCTX, asym_cipher_newctx)(default_context);
    if (operation == NULL)
        return false;
    bool used = echoes(table, operation, OSSL_FUNC_ASYM_CIPHER_ENCRYPT_INIT, key) &&
                echoes(table, operation, OSSL_FUNC_ASYM_CIPHER_DECRYPT_INIT, key);
    OG_FUNCTION(table, ASYM_CIPHER_FREECTX, asym_cipher_freectx)(operation);
    return used;
}

static const char *check_key_type(const struct og_default *wrapped, void *default_context,
                                  enum og_key_type type, const RSA_METHOD *method)
{
    const OSSL_DISPATCH *keymgmt = wrapped->keymgmt[type];
    const char *problem = NULL;

    RSA *key = OG_FUNCTION(keymgmt, KEYMGMT_NEW, keymgmt_new)(default_context);
    if (key == NULL)
        return "the default provider cannot make an RSA key";
    if (!is_new_rsa(key) || !import_fills_rsa(keymgmt, key, method))
        problem = "the default provider's RSA keys are not plain RSA objects";
    else if (type == OG_KEY_TYPE_RSA &&
             !signatures_use_method(wrapped->signature, default_context, key))
        problem = "the default provider's RSA signatures bypass RSA_METHOD";
    else if (type == OG_KEY_TYPE_RSA && !ciphers_use_method(wrapped->cipher, default_context, key))
        problem = "the default provider's RSA encryption bypasses RSA_METHOD";
    OG_FUNCTION(keymgmt, KEYMGMT_FREE, keymgmt_free)(key);
    return problem;
}

const char *og_default_check(const struct og_default *wrapped, void *default_context)
{
    if (!has_every_function(wrapped))
        return "the default provider lacks one of the usual RSA functions";

    ERR_set_mark();
    RSA_METHOD *method = new_echo_method();
    const char *problem = method == NULL ? "out of memory" : NULL;
    for (int type = 0; type < OG_KEY_TYPES && problem == NULL; type++)
        problem = check_key_type(wrapped, default_context, type, method);
    RSA_meth_free(method);
    ERR_pop_to_mark();
    return problem;
}
