/* Keys under the provider: generation, copies, comparison, encodings and legacy access. */
#include <string.h>

#include <openssl/core_names.h>
#include <openssl/encoder.h>
#include <openssl/engine.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "tests/provider/operation.h"
#include "tests/support/keys.h"

#define RESTRICTIONS                                                                               \
    "rsa_pss_keygen_md:SHA256 rsa_pss_keygen_mgf1_md:SHA512 rsa_pss_keygen_saltlen:24"

static bool belongs_to(const EVP_PKEY *key, const char *provider)
{
    return strcmp(OSSL_PROVIDER_get0_name(EVP_PKEY_get0_provider(key)), provider) == 0;
}

static bool signs_on_device(EVP_PKEY *key, EVP_PKEY *reference)
{
    struct og_work before = og_work_so_far(og_subject);
    return og_signs_like_reference(og_subject, key, reference, 1) &&
           og_work_since_is(og_subject, before, (struct og_work){.device_private = 1});
}

/* NULL if an option is refused. */
static EVP_PKEY *generate(const char *type, const char *options)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(og_subject, type, NULL);
    EVP_PKEY *key = NULL;

    if (EVP_PKEY_keygen_init(context) > 0 && og_set_options(context, options) > 0)
        EVP_PKEY_generate(context, &key);
    EVP_PKEY_CTX_free(context);
    return key;
}

/* Through encrypted PKCS#8. */
static EVP_PKEY *write_and_read(const EVP_PKEY *key, OSSL_LIB_CTX *reader)
{
    BIO *text = BIO_new(BIO_s_mem());
    char password[] = "password";

    CU_ASSERT(PEM_write_bio_PrivateKey_ex(text, key, EVP_aes_128_cbc(), NULL, 0, NULL, password,
                                          og_subject, NULL));
    EVP_PKEY *read = PEM_read_bio_PrivateKey_ex(text, NULL, NULL, password, reader, NULL);
    BIO_free(text);
    CU_ASSERT_PTR_NOT_NULL_FATAL(read);
    return read;
}

static struct og_bytes encode(const EVP_PKEY *key, int selection, const char *form)
{
    OSSL_ENCODER_CTX *encoder = OSSL_ENCODER_CTX_new_for_pkey(key, selection, form, NULL, NULL);
    struct og_bytes digest = {0};
    uint8_t *bytes = NULL;
    size_t length = 0;

    CU_ASSERT(OSSL_ENCODER_to_data(encoder, &bytes, &length));
    CU_ASSERT(
        EVP_Q_digest(og_reference, "SHA256", NULL, bytes, length, digest.data, &digest.length));
    OPENSSL_free(bytes);
    OSSL_ENCODER_CTX_free(encoder);
    return digest;
}

static bool encodes_alike(const EVP_PKEY *a, const EVP_PKEY *b, int selection)
{
    static const char *const forms[] = {"DER", "PEM", "TEXT"};
    bool alike = true;

    for (size_t i = 0; i < OG_COUNT(forms); i++) {
        struct og_bytes first = encode(a, selection, forms[i]);
        struct og_bytes second = encode(b, selection, forms[i]);
        alike = alike && og_bytes_equal(&first, &second);
    }
    return alike;
}

static int validate(OSSL_LIB_CTX *library, EVP_PKEY *key)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(library, key, NULL);
    int verdict = EVP_PKEY_check(context);
    EVP_PKEY_CTX_free(context);
    ERR_clear_error();
    return verdict;
}

static void generated_keys_and_their_copies_read_the_same_without_the_provider(void)
{
    static const char *const recipes[][2] = {
        {"RSA", "rsa_keygen_bits:2048"},
        {"RSA", "rsa_keygen_bits:1024 rsa_keygen_pubexp:3"},
        {"RSA", "rsa_keygen_bits:1024 rsa_keygen_primes:3"},
        {"RSA-PSS", "rsa_keygen_bits:1024"},
        {"RSA-PSS", "rsa_keygen_bits:1024 rsa_pss_keygen_md:SHA1 rsa_pss_keygen_saltlen:20"},
        {"RSA-PSS", "rsa_keygen_bits:1024 " RESTRICTIONS},
    };

    for (size_t i = 0; i < OG_COUNT(recipes); i++) {
        EVP_PKEY *key = generate(recipes[i][0], recipes[i][1]);
        CU_ASSERT_FATAL(key != NULL && belongs_to(key, "default") &&
                        EVP_PKEY_is_a(key, recipes[i][0]));
        EVP_PKEY *read = write_and_read(key, og_reference);
        EVP_PKEY *copy = EVP_PKEY_dup(key);

        CU_ASSERT(validate(og_subject, key) == 1 && validate(og_reference, read) == 1);
        CU_ASSERT(encodes_alike(key, read, EVP_PKEY_KEYPAIR));
        CU_ASSERT(encodes_alike(key, read, EVP_PKEY_PUBLIC_KEY));
        CU_ASSERT(EVP_PKEY_eq(key, read) == 1 && EVP_PKEY_eq(read, key) == 1);
        CU_ASSERT(i > 1 || signs_on_device(key, read));
        EVP_PKEY_free(key);
        CU_ASSERT_FATAL(copy != NULL && encodes_alike(copy, read, EVP_PKEY_KEYPAIR));
        CU_ASSERT(i > 1 || signs_on_device(copy, read));
        EVP_PKEY_free(copy);
        EVP_PKEY_free(read);
    }
    CU_ASSERT_PTR_NULL(generate("RSA", "rsa_keygen_bits:256"));
    CU_ASSERT_PTR_NULL(generate("RSA", "rsa_keygen_bits:1024 rsa_keygen_primes:5"));
    ERR_clear_error();
}

static void pss_restrictions_hold(void)
{
    static const struct {
        const char *digest, *options;
        bool allowed;
    } cases[] = {
        {"SHA256", "", true},
        {"SHA256", "rsa_pss_saltlen:30", true},
        {"SHA384", "", false},
        {"SHA256", "rsa_pss_saltlen:23", false},
        {"SHA256", "rsa_mgf1_md:SHA256", false},
        {"SHA256", "rsa_padding_mode:pkcs1", false},
    };
    EVP_PKEY *key = generate("RSA-PSS", "rsa_keygen_bits:1024 " RESTRICTIONS);
    EVP_PKEY *forms[] = {key, EVP_PKEY_dup(key), write_and_read(key, og_subject)};
    struct og_pair pair = {.reference = write_and_read(key, og_reference)};
    struct og_work before = og_work_so_far(og_subject);
    static struct og_outcome outcome;

    for (size_t k = 0; k < OG_COUNT(forms); k++) {
        pair.subject = forms[k];
        for (size_t i = 0; i < OG_COUNT(cases); i++) {
            struct og_call call = {
                .kind = OG_DIGEST_SIGN, .digest = cases[i].digest, .options = cases[i].options};
            if (!cases[i].allowed) {
                CU_ASSERT(og_compare(pair, &call)->status <= 0);
                continue;
            }
            og_run(og_subject, pair.subject, &call, &outcome);
            call.kind = OG_DIGEST_VERIFY;
            call.signature = outcome.output;
            CU_ASSERT_EQUAL(og_compare(pair, &call)->status, 1);
        }
        og_run(og_subject, pair.subject, &(struct og_call){.kind = OG_ENCRYPT}, &outcome);
        CU_ASSERT(outcome.stage == OG_STAGE_INIT && outcome.status <= 0);
        EVP_PKEY_free(pair.subject);
    }
    CU_ASSERT(og_work_since_is(og_subject, before, (struct og_work){6, 6, 0}));
    EVP_PKEY_free(pair.reference);
}

static void comparison_and_validation_tell_keys_apart(void)
{
    RSA *broken = og_test_key(1024, 1024, OG_PRIME_RANDOM, RSA_F4, 1);
    RSA_set0_crt_params(broken, BN_dup(RSA_get0_dmq1(broken)), NULL, NULL);
    struct og_pair bad = og_pair_of(broken);
    struct og_pair good = {og_plain_key(og_reference), og_plain_key(og_subject)};

    CU_ASSERT_EQUAL(EVP_PKEY_eq(good.subject, bad.subject), 0);
    CU_ASSERT_EQUAL(EVP_PKEY_eq(good.subject, bad.reference), 0);
    CU_ASSERT_EQUAL(EVP_PKEY_eq(good.reference, bad.subject), 0);
    CU_ASSERT_EQUAL(validate(og_subject, good.subject), 1);
    CU_ASSERT_EQUAL(validate(og_subject, bad.subject), 0);
    og_pair_free(good);
    og_pair_free(bad);
}

static void legacy_accessors_give_an_ordinary_rsa(void)
{
    struct og_pair pair = {og_plain_key(og_reference), og_plain_key(og_subject)};
    CU_ASSERT(signs_on_device(pair.subject, pair.reference));

    RSA *rsa = EVP_PKEY_get1_RSA(pair.subject);
    CU_ASSERT_FATAL(rsa != NULL && RSA_get_method(rsa) == RSA_PKCS1_OpenSSL());
    CU_ASSERT(RSA_get_app_data(rsa) == NULL && RSA_check_key(rsa) == 1);
    EVP_PKEY_free(pair.subject);

    pair.subject = EVP_PKEY_new();
    CU_ASSERT(EVP_PKEY_assign_RSA(pair.subject, rsa));
    CU_ASSERT(signs_on_device(pair.subject, pair.reference));
    og_pair_free(pair);
}

static void a_legacy_key_with_new_numbers_is_imported_again(void)
{
    struct og_pair first = {og_plain_key(og_reference), EVP_PKEY_new()};
    RSA *rsa = og_test_key(1024, 1024, OG_PRIME_RANDOM, RSA_F4, 0);
    RSA *next = og_test_key(512, 512, OG_PRIME_RANDOM, RSA_F4, 0);

    CU_ASSERT(EVP_PKEY_assign_RSA(first.subject, rsa));
    CU_ASSERT(signs_on_device(first.subject, first.reference));
    RSA_set0_key(rsa, BN_dup(RSA_get0_n(next)), NULL, BN_dup(RSA_get0_d(next)));
    RSA_set0_factors(rsa, BN_dup(RSA_get0_p(next)), BN_dup(RSA_get0_q(next)));
    RSA_set0_crt_params(rsa, BN_dup(RSA_get0_dmp1(next)), BN_dup(RSA_get0_dmq1(next)),
                        BN_dup(RSA_get0_iqmp(next)));
    struct og_pair second = og_pair_of(next);
    CU_ASSERT(signs_on_device(first.subject, second.reference));
    og_pair_free(first);
    og_pair_free(second);
}

static unsigned foreign_calls;

static int counting_sign(int length, const uint8_t *from, uint8_t *to, RSA *rsa, int padding)
{
    foreign_calls++;
    return RSA_meth_get_priv_enc(RSA_PKCS1_OpenSSL())(length, from, to, rsa, padding);
}

static void assert_new_keys_use_the_foreign_method(EVP_PKEY *reference)
{
    struct og_work before = og_work_so_far(og_subject);
    EVP_PKEY *key = og_plain_key(og_subject);

    foreign_calls = 0;
    CU_ASSERT(og_signs_like_reference(og_subject, key, reference, 1));
    CU_ASSERT_EQUAL(foreign_calls, 1);
    CU_ASSERT(og_work_since_is(og_subject, before, (struct og_work){0}));
    /* The default provider duplicates no such key. */
    CU_ASSERT_PTR_NULL(EVP_PKEY_dup(key));
    ERR_clear_error();
    EVP_PKEY_free(key);
}

static void a_default_method_or_engine_keeps_its_keys(void)
{
    struct og_pair earlier = {og_plain_key(og_reference), og_plain_key(og_subject)};
    RSA_METHOD *method = RSA_meth_dup(RSA_PKCS1_OpenSSL());

    CU_ASSERT(signs_on_device(earlier.subject, earlier.reference));
    RSA_meth_set_priv_enc(method, counting_sign);
    RSA_set_default_method(method);
    assert_new_keys_use_the_foreign_method(earlier.reference);
    CU_ASSERT(signs_on_device(earlier.subject, earlier.reference));
    RSA_set_default_method(RSA_PKCS1_OpenSSL());

#ifndef OPENSSL_NO_ENGINE
    ENGINE *engine = ENGINE_new();
    CU_ASSERT(ENGINE_set_id(engine, "test") && ENGINE_set_RSA(engine, method) &&
              ENGINE_set_default_RSA(engine));
    assert_new_keys_use_the_foreign_method(earlier.reference);
    ENGINE_unregister_RSA(engine);
    ENGINE_free(engine);
#endif
    RSA_meth_free(method);
    og_pair_free(earlier);
}

static void contexts_are_reused_copied_and_outlive_their_key(void)
{
    struct og_pair pair = {og_plain_key(og_reference), og_plain_key(og_subject)};
    struct og_call call = {.kind = OG_SIGN, .input = {5, "hello"}};
    struct og_bytes expected = og_compare(pair, &call)->output;
    struct og_work before = og_work_so_far(og_subject);
    EVP_PKEY_CTX *contexts[2] = {EVP_PKEY_CTX_new_from_pkey(og_subject, pair.subject, NULL)};

    CU_ASSERT(EVP_PKEY_sign_init(contexts[0]) > 0);
    contexts[1] = EVP_PKEY_CTX_dup(contexts[0]);
    og_pair_free(pair);
    for (size_t i = 0; i < OG_COUNT(contexts); i++) {
        for (int round = 0; round < 2; round++) {
            struct og_bytes actual = {.length = sizeof(actual.data)};
            CU_ASSERT(EVP_PKEY_sign(contexts[i], actual.data, &actual.length, call.input.data,
                                    call.input.length) > 0);
            CU_ASSERT(og_bytes_equal(&actual, &expected));
        }
        EVP_PKEY_CTX_free(contexts[i]);
    }
    CU_ASSERT(og_work_since_is(og_subject, before, (struct og_work){.device_private = 4}));
}

static void other_key_types_stay_with_the_default_provider(void)
{
    EVP_PKEY *keys[] = {generate("EC", "group:P-256"), generate("ED25519", "")};

    for (size_t i = 0; i < OG_COUNT(keys); i++) {
        CU_ASSERT(keys[i] != NULL && belongs_to(keys[i], "default"));
        EVP_PKEY_free(keys[i]);
    }
}

static void a_programs_own_query_does_not_cancel_offload(void)
{
    static const char *const queries[] = {"provider!=fips", "?provider=gpu", "provider=gpu"};
    EVP_PKEY *key = og_plain_key(og_subject);
    static struct og_outcome outcome;

    for (size_t i = 0; i < OG_COUNT(queries); i++) {
        struct og_work before = og_work_so_far(og_subject);
        og_run(og_subject, key,
               &(struct og_call){.kind = OG_SIGN, .query = queries[i], .input = {1}}, &outcome);
        CU_ASSERT_EQUAL(outcome.status, 1);
        CU_ASSERT(og_work_since_is(og_subject, before, (struct og_work){.device_private = 1}));
    }
    EVP_PKEY_free(key);
}

static void an_algorithm_that_the_program_fetched_runs_on_the_device(void)
{
    static const struct {
        const char *type, *restrictions, *algorithm, *options;
    } cases[] = {
        {"RSA", "rsa_keygen_bits:1024", "RSA-SHA256", "digest:SHA256"},
        {"RSA-PSS", "rsa_keygen_bits:1024 " RESTRICTIONS, "RSA", ""},
    };
    struct og_call call = {.kind = OG_SIGN, .input = {32}};
    static struct og_outcome outcome;

    for (size_t i = 0; i < OG_COUNT(cases); i++) {
        EVP_PKEY *key = generate(cases[i].type, cases[i].restrictions);
        call.options = cases[i].options;
        og_run(og_subject, key, &call, &outcome);

        struct og_work before = og_work_so_far(og_subject);
        EVP_PKEY_CTX *context = og_start_fetched_verification(og_subject, key, cases[i].algorithm);
        EVP_PKEY_free(key);
        if (context == NULL)
            return;
        CU_ASSERT_EQUAL(EVP_PKEY_verify(context, outcome.output.data, outcome.output.length,
                                        call.input.data, call.input.length),
                        1);
        CU_ASSERT(og_work_since_is(og_subject, before, (struct og_work){.device_public = 1}));
        EVP_PKEY_CTX_free(context);
    }
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(generated_keys_and_their_copies_read_the_same_without_the_provider),
        OG_TEST(pss_restrictions_hold),
        OG_TEST(comparison_and_validation_tell_keys_apart),
        OG_TEST(legacy_accessors_give_an_ordinary_rsa),
        OG_TEST(a_legacy_key_with_new_numbers_is_imported_again),
        OG_TEST(a_default_method_or_engine_keeps_its_keys),
        OG_TEST(contexts_are_reused_copied_and_outlive_their_key),
        OG_TEST(other_key_types_stay_with_the_default_provider),
        OG_TEST(a_programs_own_query_does_not_cancel_offload),
        OG_TEST(an_algorithm_that_the_program_fetched_runs_on_the_device),
    };
    return og_provider_test_main("keys", tests, OG_COUNT(tests));
}
