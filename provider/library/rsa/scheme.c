/* Checks a call's padding against its action and its keys. */
#include "library/rsa/scheme.h"

#include <stdlib.h>
#include <string.h>

#include <openssl/err.h>

#include "library/context.h"
#include "library/rsa/quick_digest.h"

static bool suits(enum og_action action, int mode)
{
    if (mode == RSA_PKCS1_PADDING || mode == RSA_NO_PADDING)
        return true;
    if (action == OG_SIGN || action == OG_VERIFY)
        return mode == RSA_PKCS1_PSS_PADDING || mode == RSA_X931_PADDING;
    return mode == RSA_PKCS1_OAEP_PADDING;
}

static ossl_gpu_status fetch(const char *name, EVP_MD **digest)
{
    *digest = EVP_MD_fetch(NULL, name, NULL);
    if (*digest == NULL || EVP_MD_get_size(*digest) <= 0 ||
        EVP_MD_get_size(*digest) > EVP_MAX_MD_SIZE ||
        (EVP_MD_get_flags(*digest) & EVP_MD_FLAG_XOF) != 0)
        return og_library_fail(OSSL_GPU_BAD_ARGUMENT,
                               "OpenSSL has no digest of fixed length called \"%.64s\"", name);
    return OSSL_GPU_OK;
}

static EVP_MD *quickest(EVP_MD *fetched)
{
    EVP_MD *quick = og_quick_digest(EVP_MD_get_type(fetched));

    return quick != NULL ? quick : fetched;
}

/* A key without arithmetic "signs" a digest of zeros, which yields OpenSSL's own DigestInfo. */
static bool frame_for_pkcs1(struct og_scheme *scheme, const RSA_METHOD *padding_only_method)
{
    static const uint8_t zeros[EVP_MAX_MD_SIZE];
    RSA *rsa = RSA_new();
    BIGNUM *n = BN_new(), *e = BN_new();
    unsigned length = 0;

    if (rsa == NULL || n == NULL || !BN_set_bit(n, 8 * OG_DIGEST_INFO_BYTES - 1) ||
        !RSA_set_method(rsa, padding_only_method) || !RSA_set0_key(rsa, n, e, NULL)) {
        BN_free(n);
        BN_free(e);
    } else if (!RSA_sign(EVP_MD_get_type(scheme->digest), zeros, scheme->digest_length,
                         scheme->frame, &length, rsa)) {
        length = 0;
    }
    RSA_free(rsa);
    scheme->frame_length = length;
    scheme->digest_offset = length - scheme->digest_length;
    return length > 0;
}

static bool frame_for_x931(struct og_scheme *scheme)
{
    int id = RSA_X931_hash_id(EVP_MD_get_type(scheme->digest));

    scheme->frame[scheme->digest_length] = (uint8_t)id;
    scheme->frame_length = scheme->digest_length + 1;
    return id >= 0;
}

ossl_gpu_status og_scheme_init(struct og_scheme *scheme, const struct og_rsa_state *state,
                               enum og_action action, const ossl_gpu_rsa_padding *padding)
{
    const int mode = padding->mode;
    bool is_signature = action == OG_SIGN || action == OG_VERIFY;
    bool is_bare = mode == RSA_NO_PADDING || (mode == RSA_PKCS1_PADDING && !is_signature);

    *scheme = (struct og_scheme){
        .action = action,
        .operation = action == OG_SIGN || action == OG_DECRYPT ? OG_RSA_PRIVATE : OG_RSA_PUBLIC,
        .mode = mode,
        .salt_length = padding->salt_length,
    };
    if (!suits(action, mode))
        return og_library_fail(OSSL_GPU_BAD_ARGUMENT, "%d is no padding mode for %s", mode,
                               is_signature ? "signatures" : "encryption");
    if (padding->digest == NULL)
        return is_bare || mode == RSA_PKCS1_PADDING
                   ? OSSL_GPU_OK
                   : og_library_fail(OSSL_GPU_BAD_ARGUMENT, "this padding mode needs a digest");
    if (is_bare)
        return og_library_fail(OSSL_GPU_BAD_ARGUMENT, "this padding mode takes no digest");
    if (fetch(padding->digest, &scheme->digest) != OSSL_GPU_OK ||
        fetch(padding->mgf1_digest != NULL ? padding->mgf1_digest : padding->digest,
              &scheme->mgf1_digest) != OSSL_GPU_OK)
        return OSSL_GPU_BAD_ARGUMENT;

    scheme->hash = quickest(scheme->digest);
    scheme->mgf1_hash = quickest(scheme->mgf1_digest);
    scheme->digest_length = (size_t)EVP_MD_get_size(scheme->digest);
    if ((mode == RSA_PKCS1_PADDING && !frame_for_pkcs1(scheme, state->padding_only_method)) ||
        (mode == RSA_X931_PADDING && !frame_for_x931(scheme)))
        return og_library_fail(OSSL_GPU_BAD_ARGUMENT, "this padding mode has no code for %.64s",
                               padding->digest);
    return OSSL_GPU_OK;
}

void og_scheme_clear(struct og_scheme *scheme)
{
    if (scheme->hash != scheme->digest)
        og_quick_digest_free(scheme->hash);
    if (scheme->mgf1_hash != scheme->mgf1_digest)
        og_quick_digest_free(scheme->mgf1_hash);
    EVP_MD_free(scheme->digest);
    EVP_MD_free(scheme->mgf1_digest);
}

/* A digest that the thread's library context lacks stays the host's. */
static EVP_MD *fetch_again(EVP_MD *digest)
{
    EVP_MD *own = EVP_MD_fetch(NULL, EVP_MD_get0_name(digest), NULL);

    return own != NULL || !EVP_MD_up_ref(digest) ? own : digest;
}

static bool fill_copy(struct og_scheme *copy, const struct og_scheme *scheme)
{
    *copy = *scheme;
    copy->digest = copy->mgf1_digest = copy->hash = copy->mgf1_hash = NULL;
    /* v1.5 padding has no zeros, and OpenSSL would draw once more for each. */
    copy->context = og_padding_context_new(scheme->mode == RSA_PKCS1_PADDING);
    if (copy->context == NULL || scheme->digest == NULL)
        return copy->context != NULL;
    og_padding_context_enter(copy->context);
    copy->digest = fetch_again(scheme->digest);
    copy->mgf1_digest = fetch_again(scheme->mgf1_digest);
    og_padding_context_leave(copy->context);
    if (copy->digest == NULL || copy->mgf1_digest == NULL)
        return false;
    copy->hash = quickest(copy->digest);
    copy->mgf1_hash = quickest(copy->mgf1_digest);
    return true;
}

struct og_scheme *og_scheme_copy_for_thread(const struct og_scheme *scheme)
{
    const bool is_encryption = scheme->action == OG_ENCRYPT || scheme->action == OG_DECRYPT;
    const bool gains =
        is_encryption ? scheme->mode != RSA_NO_PADDING : scheme->mode == RSA_PKCS1_PSS_PADDING;
    struct og_scheme *copy = gains ? malloc(sizeof(*copy)) : NULL;

    if (copy == NULL)
        return NULL;
    ERR_set_mark();
    bool is_filled = fill_copy(copy, scheme);
    ERR_pop_to_mark();
    if (is_filled)
        return copy;
    og_scheme_free_copy(copy);
    return NULL;
}

void og_scheme_free_copy(struct og_scheme *copy)
{
    if (copy == NULL)
        return;
    og_scheme_clear(copy);
    og_padding_context_free(copy->context);
    free(copy);
}

/* OpenSSL refuses each setting that an RSA-PSS key's restrictions forbid. */
static bool meets_restrictions(const struct og_scheme *scheme, EVP_PKEY *pkey)
{
    ERR_set_mark();
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(pkey, NULL);
    bool meets =
        context != NULL &&
        (scheme->action == OG_SIGN ? EVP_PKEY_sign_init : EVP_PKEY_verify_init)(context) > 0 &&
        EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_PSS_PADDING) > 0 &&
        EVP_PKEY_CTX_set_signature_md(context, scheme->digest) > 0 &&
        EVP_PKEY_CTX_set_rsa_mgf1_md(context, scheme->mgf1_digest) > 0 &&
        EVP_PKEY_CTX_set_rsa_pss_saltlen(context, scheme->salt_length) > 0;
    EVP_PKEY_CTX_free(context);
    ERR_pop_to_mark();
    return meets;
}

bool og_scheme_admits(const struct og_scheme *scheme, const struct og_batch_key *key)
{
    if (key == NULL || (scheme->operation == OG_RSA_PRIVATE && RSA_get0_d(key->rsa) == NULL))
        return false;
    return !key->is_pss_only ||
           (scheme->mode == RSA_PKCS1_PSS_PADDING && meets_restrictions(scheme, key->pkey));
}
