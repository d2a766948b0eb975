/* Other providers' keys keep working beside gpu, and the FIPS provider is never displaced. */
#include <stdio.h>
#include <string.h>

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/x509.h>

#include "tests/provider/mock_token.h"
#include "tests/provider/operation.h"

#define PREFERENCE "?ossl.gpu=yes"
#define TOKEN "provider=token"

/* OpenSSL sorts providers by name, so there is one on each side of "default" and "gpu". */
static const struct og_mock_token tokens[] = {
    {"card", TOKEN, true},
    {"tpm", TOKEN, true},
    {"card", TOKEN, false},
    {"tpm", TOKEN, false},
};

struct host {
    OSSL_LIB_CTX *library;
    OSSL_PROVIDER *token;
};

static struct og_call signing = {.kind = OG_SIGN, .input = {5, "hello"}};
static struct og_call decryption = {.kind = OG_DECRYPT};
static struct og_call verification = {.kind = OG_VERIFY, .input = {5, "hello"}};

static const struct og_outcome *run(OSSL_LIB_CTX *library, EVP_PKEY *key, struct og_call call,
                                    const char *query)
{
    static struct og_outcome outcome;

    call.query = query;
    og_run(library, key, &call, &outcome);
    return &outcome;
}

static void make_operands(void)
{
    EVP_PKEY *key = og_plain_key(og_reference);
    struct og_call encryption = {.kind = OG_ENCRYPT, .input = signing.input};

    verification.signature = run(og_reference, key, signing, NULL)->output;
    decryption.input = run(og_reference, key, encryption, NULL)->output;
    EVP_PKEY_free(key);
}

static bool signs_and_decrypts(OSSL_LIB_CTX *library, EVP_PKEY *key, const char *query)
{
    const struct og_outcome *outcome = run(library, key, signing, query);
    if (outcome->errors[0] != '\0' || !og_bytes_equal(&outcome->output, &verification.signature))
        return false;
    outcome = run(library, key, decryption, query);
    return outcome->errors[0] == '\0' && og_bytes_equal(&outcome->output, &signing.input);
}

static EVP_PKEY *software_key(OSSL_LIB_CTX *library, bool is_private)
{
    EVP_PKEY *plain = og_plain_key(og_reference);
    BIO *der = BIO_new(BIO_s_mem());

    (is_private ? i2d_PrivateKey_bio : i2d_PUBKEY_bio)(der, plain);
    const uint8_t *data = NULL;
    long length = BIO_get_mem_data(der, &data);
    EVP_PKEY *key = is_private ? d2i_PrivateKey_ex(EVP_PKEY_RSA, NULL, &data, length, library, NULL)
                               : d2i_PUBKEY_ex(NULL, &data, length, library, NULL);
    BIO_free(der);
    EVP_PKEY_free(plain);
    return key;
}

static bool software_key_runs_on_device(OSSL_LIB_CTX *library)
{
    struct og_work before = og_work_so_far(library);
    EVP_PKEY *key = software_key(library, true);
    bool works = signs_and_decrypts(library, key, NULL);

    EVP_PKEY_free(key);
    return works && og_work_since_is(library, before, (struct og_work){.device_private = 2});
}

/* A token that comes late is loaded after RSA has been used. */
static struct host new_host(const struct og_mock_token *token, const char *preference, bool is_late)
{
    struct host host = {.library = og_library_with_gpu("", "")};

    make_operands();
    CU_ASSERT(EVP_set_default_properties(host.library, preference));
    CU_ASSERT(!is_late || software_key_runs_on_device(host.library));
    host.token = og_mock_token_load(host.library, token);
    CU_ASSERT_PTR_NOT_NULL_FATAL(host.token);
    return host;
}

static void free_host(struct host host)
{
    OSSL_PROVIDER_unload(host.token);
    OSSL_LIB_CTX_free(host.library);
}

/* NULL unless the token made it. */
static EVP_PKEY *generate_in_token(struct host host, const char *query)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(host.library, "RSA", query);
    EVP_PKEY *key = NULL;

    if (EVP_PKEY_keygen_init(context) > 0 && EVP_PKEY_generate(context, &key) > 0 &&
        EVP_PKEY_get0_provider(key) != host.token) {
        EVP_PKEY_free(key);
        key = NULL;
    }
    EVP_PKEY_CTX_free(context);
    return key;
}

static void assert_tokens_work(const char *preference, bool is_late, const char *query)
{
    for (size_t i = 0; i < OG_COUNT(tokens); i++) {
        struct host host = new_host(&tokens[i], preference, is_late);
        EVP_PKEY *key = generate_in_token(host, "?" TOKEN);
        struct og_work before = og_work_so_far(host.library);

        if (key == NULL || !signs_and_decrypts(host.library, key, query)) {
            printf("\n    token %zu, \"%s\", \"%s\"", i, preference, query != NULL ? query : "");
            CU_FAIL("the token's key does not work");
        }
        CU_ASSERT(og_work_since_is(host.library, before, (struct og_work){0}));
        EVP_PKEY_free(key);
        free_host(host);
    }
}

static void a_tokens_key_works_under_every_query(void)
{
    static const char *const preferences[] = {PREFERENCE, "?provider=gpu",
                                              "?" TOKEN "," PREFERENCE};
    static const char *const queries[] = {NULL, "?" TOKEN, TOKEN};

    for (size_t p = 0; p < OG_COUNT(preferences); p++)
        for (size_t q = 0; q < OG_COUNT(queries); q++)
            assert_tokens_work(preferences[p], false, queries[q]);
    assert_tokens_work(PREFERENCE, false, "provider!=fips");
}

static void a_token_may_come_after_rsa_was_used(void)
{
    assert_tokens_work(PREFERENCE, true, NULL);
    assert_tokens_work(PREFERENCE, true, "?" TOKEN);
    assert_tokens_work("?provider=gpu", true, "?" TOKEN);
}

/* We are then registered first, so the operation has OpenSSL cache our key management. */
static void a_late_token_still_makes_the_keys_that_are_asked_of_it(void)
{
    struct host host = new_host(&tokens[1], PREFERENCE, true);
    EVP_PKEY *first = generate_in_token(host, TOKEN);

    CU_ASSERT(first != NULL && signs_and_decrypts(host.library, first, "?" TOKEN));
    EVP_PKEY *second = generate_in_token(host, "?" TOKEN);
    CU_ASSERT_PTR_NOT_NULL(second);
    EVP_PKEY_free(first);
    EVP_PKEY_free(second);
    free_host(host);
}

static void a_program_that_prefers_the_token_gets_it(void)
{
    static const struct og_mock_token pkcs11 = {"pkcs11", "provider=pkcs11", false};
    const struct og_mock_token *preferred[] = {&tokens[1], &pkcs11};

    if (!og_openssl_lets_any_provider_defer()) {
        og_test_skip("this OpenSSL gives gpu the tie: see \"Limits\" in docs/routing.md");
        return;
    }
    for (size_t i = 0; i < OG_COUNT(preferred); i++) {
        struct host host = new_host(preferred[i], PREFERENCE, false);
        char query[32];
        snprintf(query, sizeof(query), "?%s", preferred[i]->properties);
        EVP_SIGNATURE *signature = EVP_SIGNATURE_fetch(host.library, "RSA", query);
        EVP_ASYM_CIPHER *cipher = EVP_ASYM_CIPHER_fetch(host.library, "RSA", query);

        CU_ASSERT_PTR_EQUAL(EVP_SIGNATURE_get0_provider(signature), host.token);
        CU_ASSERT_PTR_EQUAL(EVP_ASYM_CIPHER_get0_provider(cipher), host.token);
        EVP_SIGNATURE_free(signature);
        EVP_ASYM_CIPHER_free(cipher);
        free_host(host);
    }
}

/* As programs do that read keys from JSON: they ask for a key pair, and give what they have. */
static EVP_PKEY *build_public_key(OSSL_LIB_CTX *library)
{
    EVP_PKEY *plain = og_plain_key(og_reference);
    OSSL_PARAM *params = NULL;

    CU_ASSERT(EVP_PKEY_todata(plain, EVP_PKEY_PUBLIC_KEY, &params));
    EVP_PKEY *key = og_key_from_params(library, "RSA", params);
    OSSL_PARAM_free(params);
    EVP_PKEY_free(plain);
    return key;
}

static void assert_public_keys_verify(struct host host, uint64_t on_device, uint64_t declined)
{
    struct og_work before = og_work_so_far(host.library);

    for (int built = 0; built < 2; built++) {
        EVP_PKEY *key = built ? build_public_key(host.library) : software_key(host.library, false);
        CU_ASSERT(key != NULL && run(host.library, key, verification, NULL)->status == 1);
        EVP_PKEY_free(key);
    }
    CU_ASSERT(og_work_since_is(host.library, before, (struct og_work){.device_public = on_device}));
    CU_ASSERT_EQUAL(og_counter(host.library, "declined_keys"), declined);
}

static void beside_a_token_private_keys_offload_and_public_keys_work(void)
{
    static const char *const preferences[] = {PREFERENCE, "?provider=gpu"};

    for (size_t i = 0; i < OG_COUNT(preferences); i++) {
        struct host host = new_host(&tokens[1], preferences[i], false);
        CU_ASSERT(software_key_runs_on_device(host.library));
        assert_public_keys_verify(host, 0, 2);
        free_host(host);
    }
}

static void beside_a_token_a_fetched_algorithm_takes_a_public_key(void)
{
    struct host host = new_host(&tokens[1], PREFERENCE, false);
    EVP_PKEY *key = software_key(host.library, false);

    EVP_PKEY_CTX_free(og_start_fetched_verification(host.library, key, "RSA-SHA256"));
    EVP_PKEY_free(key);
    free_host(host);
}

static void beside_pkcs11_provider_public_keys_offload_too(void)
{
    struct host host = new_host(&(struct og_mock_token){"vault", "provider=pkcs11,fips=no", false},
                                PREFERENCE, false);
    EVP_PKEY *key = generate_in_token(host, "?provider=pkcs11");

    CU_ASSERT(key != NULL && signs_and_decrypts(host.library, key, NULL));
    CU_ASSERT(software_key_runs_on_device(host.library));
    assert_public_keys_verify(host, 2, 0);
    EVP_PKEY_free(key);
    free_host(host);
}

static void nothing_is_offered_beside_the_fips_provider(void)
{
    static const struct og_mock_token fips = {"fips", "provider=fips,fips=yes", false};
    static const char *const preferences[] = {"fips=yes," PREFERENCE, "?fips=yes," PREFERENCE,
                                              "?fips=yes,?provider=gpu," PREFERENCE};

    for (size_t i = 0; i < OG_COUNT(preferences); i++) {
        struct host host = new_host(&fips, preferences[i], false);
        EVP_SIGNATURE *signature = EVP_SIGNATURE_fetch(host.library, "RSA", NULL);
        EVP_PKEY *key = generate_in_token(host, NULL);
        char *problem = "";
        OSSL_PARAM request[] = {OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_BUILDINFO, &problem, 0),
                                OSSL_PARAM_END};

        CU_ASSERT(key != NULL && EVP_SIGNATURE_get0_provider(signature) == host.token);
        CU_ASSERT_PTR_NULL(EVP_CIPHER_fetch(host.library, "AES-256-CTR", "provider=gpu,-fips"));
        OSSL_PROVIDER_get_params(og_find_provider(host.library, "gpu"), request);
        CU_ASSERT_STRING_EQUAL(problem, "the FIPS provider is active");
        ERR_clear_error();
        EVP_PKEY_free(key);
        EVP_SIGNATURE_free(signature);
        free_host(host);
    }
}

/* Some of our lists carry the default provider's properties, and its encoders have fips=yes. */
static void a_fips_query_finds_no_computation_and_no_key_management(void)
{
    static const char query[] = "fips=yes";

    CU_ASSERT_PTR_NULL(EVP_KEYMGMT_fetch(og_subject, "RSA", query));
    CU_ASSERT_PTR_NULL(EVP_KEYMGMT_fetch(og_subject, "RSA-PSS", query));
    CU_ASSERT_PTR_NULL(EVP_ASYM_CIPHER_fetch(og_subject, "RSA", query));
    CU_ASSERT_PTR_NULL(EVP_KEM_fetch(og_subject, "RSA", query));
    CU_ASSERT_PTR_NULL(EVP_CIPHER_fetch(og_subject, "AES-256-CTR", query));
    ERR_clear_error();
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(a_tokens_key_works_under_every_query),
        OG_TEST(a_token_may_come_after_rsa_was_used),
        OG_TEST(a_late_token_still_makes_the_keys_that_are_asked_of_it),
        OG_TEST(a_program_that_prefers_the_token_gets_it),
        OG_TEST(beside_a_token_private_keys_offload_and_public_keys_work),
        OG_TEST(beside_a_token_a_fetched_algorithm_takes_a_public_key),
        OG_TEST(beside_pkcs11_provider_public_keys_offload_too),
        OG_TEST(nothing_is_offered_beside_the_fips_provider),
        OG_TEST(a_fips_query_finds_no_computation_and_no_key_management),
    };
    return og_provider_test_main("neighbours", tests, OG_COUNT(tests));
}
