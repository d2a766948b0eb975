#include "tests/provider/operation.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/rsa.h>

static int start_encapsulation(EVP_PKEY_CTX *context)
{
    return EVP_PKEY_encapsulate_init(context, NULL);
}

static int start_decapsulation(EVP_PKEY_CTX *context)
{
    return EVP_PKEY_decapsulate_init(context, NULL);
}

static const struct {
    int (*start)(EVP_PKEY_CTX *);
    int (*transform)(EVP_PKEY_CTX *, uint8_t *, size_t *, const uint8_t *, size_t);
} kinds[] = {
    [OG_SIGN] = {EVP_PKEY_sign_init, EVP_PKEY_sign},
    [OG_VERIFY] = {EVP_PKEY_verify_init, NULL},
    [OG_RECOVER] = {EVP_PKEY_verify_recover_init, EVP_PKEY_verify_recover},
    [OG_ENCRYPT] = {EVP_PKEY_encrypt_init, EVP_PKEY_encrypt},
    [OG_DECRYPT] = {EVP_PKEY_decrypt_init, EVP_PKEY_decrypt},
    [OG_ENCAPSULATE] = {start_encapsulation, NULL},
    [OG_DECAPSULATE] = {start_decapsulation, EVP_PKEY_decapsulate},
    [OG_DERIVE] = {EVP_PKEY_derive_init, NULL},
};

static int set_option(EVP_PKEY_CTX *context, const char *name, const char *value)
{
    if (strcmp(name, "tls") != 0)
        return EVP_PKEY_CTX_ctrl_str(context, name, value);

    int padding = RSA_PKCS1_WITH_TLS_PADDING;
    unsigned version = (unsigned)strtoul(value, NULL, 0);
    OSSL_PARAM params[] = {
        OSSL_PARAM_int(OSSL_ASYM_CIPHER_PARAM_PAD_MODE, &padding),
        OSSL_PARAM_uint(OSSL_ASYM_CIPHER_PARAM_TLS_CLIENT_VERSION, &version),
        OSSL_PARAM_END,
    };
    return EVP_PKEY_CTX_set_params(context, params);
}

int og_set_options(EVP_PKEY_CTX *context, const char *options)
{
    char name[64];
    char value[128];
    int used = 0;
    int status = 1;

    for (; options != NULL && status > 0 &&
           sscanf(options, " %63[^:]:%127s%n", name, value, &used) == 2;
         options += used)
        status = set_option(context, name, value);
    return status;
}

/* The output is the ciphertext, then the secret. */
static int encapsulate(EVP_PKEY_CTX *context, struct og_bytes *output)
{
    size_t half = sizeof(output->data) / 2;
    size_t secret_length = half;

    output->length = half;
    int status = EVP_PKEY_encapsulate(context, output->data, &output->length, output->data + half,
                                      &secret_length);
    if (status > 0) {
        memmove(output->data + output->length, output->data + half, secret_length);
        output->length += secret_length;
    }
    return status;
}

static int perform(EVP_PKEY_CTX *context, EVP_MD_CTX *digest, const struct og_call *call,
                   struct og_bytes *output)
{
    const struct og_bytes *signature = &call->signature;
    const uint8_t *input = call->input.data;
    size_t length = call->input.length;
    uint8_t *to = call->size_query ? NULL : output->data;

    if (call->kind == OG_VERIFY)
        return EVP_PKEY_verify(context, signature->data, signature->length, input, length);
    if (call->kind == OG_DIGEST_VERIFY)
        return EVP_DigestVerify(digest, signature->data, signature->length, input, length);
    if (call->kind == OG_ENCAPSULATE)
        return encapsulate(context, output);

    if (call->in_place)
        input = memcpy(output->data, input, length);
    output->length = call->room != 0 ? call->room : sizeof(output->data);
    if (call->kind == OG_DIGEST_SIGN)
        return EVP_DigestSign(digest, to, &output->length, input, length);
    if (call->kind == OG_DERIVE)
        return EVP_PKEY_derive(context, to, &output->length);
    return kinds[call->kind].transform(context, to, &output->length, input, length);
}

static void collect_errors(struct og_outcome *outcome)
{
    const char *function = NULL;
    const char *text = NULL;
    unsigned long code = 0;
    int line = 0;

    while ((code = ERR_get_error_all(NULL, &line, &function, &text, NULL)) != 0) {
        size_t used = strlen(outcome->errors);
        snprintf(outcome->errors + used, sizeof(outcome->errors) - used, "[%08lx %s:%d %s]", code,
                 function, line, text);
    }
}

void og_run(OSSL_LIB_CTX *library, EVP_PKEY *key, const struct og_call *call,
            struct og_outcome *outcome)
{
    EVP_PKEY_CTX *context = NULL;
    EVP_MD_CTX *digest = NULL;

    memset(outcome, 0, sizeof(*outcome));
    if (call->kind == OG_DIGEST_SIGN || call->kind == OG_DIGEST_VERIFY) {
        digest = EVP_MD_CTX_new();
        outcome->status =
            (call->kind == OG_DIGEST_SIGN ? EVP_DigestSignInit_ex : EVP_DigestVerifyInit_ex)(
                digest, &context, call->digest, library, call->query, key, NULL);
    } else {
        context = EVP_PKEY_CTX_new_from_pkey(library, key, call->query);
        outcome->status = kinds[call->kind].start(context);
    }
    if (outcome->status > 0) {
        outcome->stage = OG_STAGE_OPTIONS;
        outcome->status = og_set_options(context, call->options);
    }
    if (outcome->status > 0) {
        outcome->stage = OG_STAGE_RUN;
        outcome->status = perform(context, digest, call, &outcome->output);
    }
    if (outcome->status <= 0)
        outcome->output.length = 0;

    if (digest == NULL)
        EVP_PKEY_CTX_free(context);
    EVP_MD_CTX_free(digest);
    collect_errors(outcome);
}

const struct og_outcome *og_compare(struct og_pair pair, const struct og_call *call)
{
    static struct og_outcome expected;
    static struct og_outcome actual;

    ERR_clear_error();
    og_run(og_reference, pair.reference, call, &expected);
    og_run(og_subject, pair.subject, call, &actual);
    bool same = actual.stage == expected.stage && actual.status == expected.status &&
                og_bytes_equal(&actual.output, &expected.output) &&
                strcmp(actual.errors, expected.errors) == 0;
    if (!same)
        printf("\n    kind %d, %d bits, %zu bytes, \"%s\": got %d %s, expected %d %s", call->kind,
               EVP_PKEY_get_bits(pair.reference), call->input.length,
               call->options != NULL ? call->options : "", actual.status, actual.errors,
               expected.status, expected.errors);
    CU_ASSERT_TRUE(same);
    return &actual;
}

bool og_signs_like_reference(OSSL_LIB_CTX *library, EVP_PKEY *key, EVP_PKEY *reference,
                             uint64_t seed)
{
    /* On the heap, since an async job has a small stack. */
    struct {
        struct og_call call;
        struct og_outcome expected, actual;
    } *state = calloc(1, sizeof(*state));
    if (state == NULL)
        return false;

    state->call.kind = OG_DIGEST_SIGN;
    state->call.digest = "SHA256";
    state->call.input.length = 40;
    og_test_random_bytes(&seed, state->call.input.data, state->call.input.length);
    og_run(library, key, &state->call, &state->actual);
    og_run(og_reference, reference, &state->call, &state->expected);
    bool same = state->actual.status == 1 && state->actual.errors[0] == '\0' &&
                og_bytes_equal(&state->actual.output, &state->expected.output);
    free(state);
    return same;
}

EVP_PKEY_CTX *og_start_fetched_verification(OSSL_LIB_CTX *library, EVP_PKEY *key,
                                            const char *algorithm)
{
    int (*start)(EVP_PKEY_CTX *, EVP_SIGNATURE *, const OSSL_PARAM *) =
        dlsym(RTLD_DEFAULT, "EVP_PKEY_verify_init_ex2");
    if (start == NULL) {
        og_test_skip("needs OpenSSL 3.4: scripts/test --full");
        return NULL;
    }
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(library, key, NULL);
    EVP_SIGNATURE *signature = EVP_SIGNATURE_fetch(library, algorithm, NULL);

    CU_ASSERT_EQUAL(start(context, signature, NULL), 1);
    EVP_SIGNATURE_free(signature);
    return context;
}

struct og_bytes og_seeded_bytes(uint64_t *seed, size_t length)
{
    struct og_bytes bytes = {.length = length};
    og_test_random_bytes(seed, bytes.data, length);
    return bytes;
}

bool og_bytes_equal(const struct og_bytes *a, const struct og_bytes *b)
{
    return a->length == b->length && memcmp(a->data, b->data, a->length) == 0;
}
