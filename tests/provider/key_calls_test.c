/*
 * Every call on a key against the default provider: for each shape of key, each way of coming by
 * it, and each key management of ours that may hold it. Both sides get the same random bytes, so
 * they generate the same keys.
 */
#include <string.h>

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "tests/provider/transcript.h"

#define SCRIPTED "random = scripted_random"
#define RESTRICTED(digest, mask) "rsa_pss_keygen_md:" digest " rsa_pss_keygen_mgf1_md:" mask

struct shape {
    const char *type, *options;
    /* Its restrictions survive an export, and so the device may use it. */
    bool is_offloaded;
};

static const struct shape shapes[] = {
    {"RSA", "", true},
    {"RSA", "rsa_keygen_primes:3 rsa_keygen_pubexp:3", true},
    {"RSA-PSS", "", true},
    {"RSA-PSS", RESTRICTED("SHA256", "SHA512") " rsa_pss_keygen_saltlen:24", true},
    {"RSA-PSS", "rsa_pss_keygen_md:SHA1", false},
    {"RSA-PSS", RESTRICTED("SHA3-256", "SHA3-256"), false},
    {"RSA-PSS", RESTRICTED("SHA256", "SM3"), false},
};

static EVP_PKEY *generate(struct og_transcript *side, const struct shape *shape)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(side->library, shape->type, side->query);
    EVP_PKEY *key = NULL;

    og_transcribe(side, "generating");
    if (EVP_PKEY_keygen_init(context) > 0 && EVP_PKEY_CTX_set_rsa_keygen_bits(context, 1024) > 0 &&
        og_set_options(context, shape->options) > 0)
        EVP_PKEY_generate(context, &key);
    EVP_PKEY_CTX_free(context);
    return key;
}

static EVP_PKEY *as_generated(struct og_transcript *side, EVP_PKEY *key)
{
    (void)side;
    return EVP_PKEY_up_ref(key) ? key : NULL;
}

static EVP_PKEY *duplicated(struct og_transcript *side, EVP_PKEY *key)
{
    (void)side;
    return EVP_PKEY_dup(key);
}

static EVP_PKEY *build(struct og_transcript *side, EVP_PKEY *key, int given, int asked)
{
    EVP_PKEY_CTX *context =
        EVP_PKEY_CTX_new_from_name(side->library, EVP_PKEY_get0_type_name(key), side->query);
    OSSL_PARAM *params = NULL;
    EVP_PKEY *built = NULL;

    if (EVP_PKEY_todata(key, given, &params) && EVP_PKEY_fromdata_init(context) > 0)
        EVP_PKEY_fromdata(context, &built, asked, params);
    OSSL_PARAM_free(params);
    EVP_PKEY_CTX_free(context);
    return built;
}

static EVP_PKEY *built(struct og_transcript *side, EVP_PKEY *key)
{
    return build(side, key, EVP_PKEY_KEYPAIR, EVP_PKEY_KEYPAIR);
}

static EVP_PKEY *built_from_the_public_half(struct og_transcript *side, EVP_PKEY *key)
{
    return build(side, key, EVP_PKEY_PUBLIC_KEY, EVP_PKEY_KEYPAIR);
}

static EVP_PKEY *decoded(struct og_transcript *side, EVP_PKEY *key)
{
    BIO *text = BIO_new(BIO_s_mem());

    PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL);
    EVP_PKEY *read = PEM_read_bio_PrivateKey_ex(text, NULL, NULL, NULL, side->library, side->query);
    BIO_free(text);
    return read;
}

static EVP_PKEY *decoded_from_the_public_half(struct og_transcript *side, EVP_PKEY *key)
{
    BIO *text = BIO_new(BIO_s_mem());

    PEM_write_bio_PUBKEY(text, key);
    EVP_PKEY *read = PEM_read_bio_PUBKEY_ex(text, NULL, NULL, NULL, side->library, side->query);
    BIO_free(text);
    return read;
}

static EVP_PKEY *assigned(struct og_transcript *side, EVP_PKEY *key)
{
    EVP_PKEY *wrapper = EVP_PKEY_new();

    (void)side;
    CU_ASSERT(EVP_PKEY_assign(wrapper, EVP_PKEY_get_base_id(key), EVP_PKEY_get1_RSA(key)));
    return wrapper;
}

static const struct {
    const char *name;
    EVP_PKEY *(*make)(struct og_transcript *, EVP_PKEY *);
    bool is_private;
} origins[] = {
    {"generated", as_generated, true},
    {"duplicated", duplicated, true},
    {"decoded", decoded, true},
    {"decoded public", decoded_from_the_public_half, false},
    {"built", built, true},
    {"built public", built_from_the_public_half, false},
    {"assigned", assigned, true},
};

enum {
    /* Those from here on pass through an import. */
    FIRST_IMPORTED_ORIGIN = 4
};

static uint64_t device_work(OSSL_LIB_CTX *library)
{
    struct og_work work = og_work_so_far(library);
    return work.device_private + work.device_public;
}

static void transcribe(struct og_transcript *side, EVP_PKEY *generated, size_t origin)
{
    /* Some calls take no context, and use the thread's. */
    OSSL_LIB_CTX *usual = OSSL_LIB_CTX_set0_default(side->library);
    EVP_PKEY *key = origins[origin].make(side, generated);
    EVP_PKEY *other = og_plain_key(side->library);

    og_transcribe(side, "%s: %d", origins[origin].name, key != NULL);
    if (key != NULL)
        og_transcribe_key(side, key, other);
    EVP_PKEY_free(other);
    EVP_PKEY_free(key);
    OSSL_LIB_CTX_set0_default(usual);
}

/* Whether the key accepts what its assigned copy signs. */
static bool survives_assignment(struct og_transcript *side, EVP_PKEY *key)
{
    static struct og_outcome outcome;
    struct og_call call = {.kind = OG_DIGEST_SIGN, .query = side->query, .digest = "SHA256"};
    EVP_PKEY *copy = assigned(side, key);

    og_run(side->library, copy, &call, &outcome);
    EVP_PKEY_free(copy);
    call.kind = OG_DIGEST_VERIFY;
    call.signature = outcome.output;
    og_run(side->library, key, &call, &outcome);
    return outcome.stage == OG_STAGE_RUN && outcome.status == 1;
}

/* `holders` names the providers of a generated RSA and RSA-PSS key. Frees `subject`. */
static void compare_all(OSSL_LIB_CTX *subject, const char *query, const char *const holders[2])
{
    unsigned stride = og_test_is_full() ? 1 : 24;
    struct og_transcript sides[] = {
        {og_library_without_gpu(SCRIPTED), query, BIO_new(BIO_s_mem()), 7, stride},
        {subject, query, BIO_new(BIO_s_mem()), 7, stride},
    };

    for (const struct shape *shape = shapes; shape < shapes + OG_COUNT(shapes); shape++) {
        EVP_PKEY *keys[] = {generate(&sides[0], shape), generate(&sides[1], shape)};
        CU_ASSERT_FATAL(keys[0] != NULL && keys[1] != NULL);
        const char *holder = OSSL_PROVIDER_get0_name(EVP_PKEY_get0_provider(keys[1]));
        CU_ASSERT_STRING_EQUAL(holder, holders[strcmp(shape->type, "RSA") != 0]);
        /* A known limit: see "Limits" in docs/routing.md. */
        bool can_import = shape->is_offloaded || strcmp(holder, "gpu") != 0;

        for (size_t i = 0; i < (can_import ? OG_COUNT(origins) : FIRST_IMPORTED_ORIGIN); i++) {
            if (origins[i].make == assigned && shape->is_offloaded) {
                CU_ASSERT(survives_assignment(&sides[1], keys[1]));
                if (OPENSSL_version_major() >= 4 && !survives_assignment(&sides[0], keys[0])) {
                    og_test_skip("no reference: this OpenSSL drops an assigned key's restrictions");
                    continue;
                }
            }
            uint64_t before = device_work(subject);
            transcribe(&sides[0], keys[0], i);
            transcribe(&sides[1], keys[1], i);
            if (!og_transcripts_agree(&sides[0], &sides[1])) {
                printf("    for a %s key, %s %s\n", origins[i].name, shape->type, shape->options);
                CU_FAIL("the transcripts differ");
            }
            CU_ASSERT(!shape->is_offloaded || !origins[i].is_private ||
                      device_work(subject) > before);
        }
        EVP_PKEY_free(keys[0]);
        EVP_PKEY_free(keys[1]);
    }
    for (size_t i = 0; i < OG_COUNT(sides); i++) {
        BIO_free(sides[i].text);
        OSSL_LIB_CTX_free(sides[i].library);
    }
}

/* OpenSSL then has our key management in its cache, under this query. */
static OSSL_LIB_CTX *after_operations(OSSL_LIB_CTX *library, const char *query)
{
    static struct og_outcome outcome;
    struct og_transcript side = {.library = library};
    struct og_call call = {.kind = OG_DIGEST_SIGN, .query = query, .size_query = true};
    static const char *const types[] = {"RSA", "RSA-PSS"};

    for (size_t i = 0; i < OG_COUNT(types); i++) {
        OSSL_PARAM *params = NULL;
        EVP_PKEY *plain = og_plain_key(og_reference);
        CU_ASSERT(EVP_PKEY_todata(plain, EVP_PKEY_KEYPAIR, &params));
        EVP_PKEY *typed = og_key_from_params(og_reference, types[i], params);
        EVP_PKEY *key = decoded(&side, typed);
        og_run(library, key, &call, &outcome);
        CU_ASSERT_EQUAL(outcome.status, 1);
        EVP_PKEY_free(key);
        EVP_PKEY_free(typed);
        EVP_PKEY_free(plain);
        OSSL_PARAM_free(params);
    }
    return library;
}

static void keys_stay_with_the_default_provider_and_behave_alike(void)
{
    compare_all(after_operations(og_library_with_gpu("", SCRIPTED), NULL), NULL,
                (const char *[]){"default", "default"});
}

static void keys_that_are_asked_of_gpu_by_name_behave_alike(void)
{
    compare_all(og_library_with_gpu("", SCRIPTED), "?provider=gpu",
                (const char *[]){"gpu", "default"});
}

static void keys_that_openssls_cache_gives_to_gpu_behave_alike(void)
{
    static const char query[] = "provider!=fips";

    compare_all(after_operations(og_library_with_gpu("", SCRIPTED), query), query,
                (const char *[]){"gpu", "gpu"});
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(keys_stay_with_the_default_provider_and_behave_alike),
        OG_TEST(keys_that_are_asked_of_gpu_by_name_behave_alike),
        OG_TEST(keys_that_openssls_cache_gives_to_gpu_behave_alike),
    };
    return og_provider_test_main("key_calls", tests, OG_COUNT(tests));
}
