/* NIST's and OpenSSL's RSA test files, with counters that show where each operation ran. */
#include <stdlib.h>
#include <string.h>

#include <openssl/err.h>
#include <openssl/pem.h>

#include "tests/provider/vector_file.h"

static struct og_paragraph paragraph;

static const char *value(const char *name)
{
    return og_paragraph_value(&paragraph, name);
}

static void read_number(BIGNUM **number, const char *name)
{
    if (value(name) != NULL)
        CU_ASSERT_FATAL(BN_hex2bn(number, value(name)) > 0);
}

/* e * d - 1 is a multiple of every element's order, so halving it finds a square root of 1. */
static void find_factor(BIGNUM *factor, const BIGNUM *n, const BIGNUM *e, const BIGNUM *d,
                        BN_CTX *scratch)
{
    BIGNUM *exponent = BN_new();

    for (BN_ULONG base = 2; BN_num_bits(factor) <= 1 || BN_cmp(factor, n) == 0; base++) {
        CU_ASSERT_FATAL(base < 100 && BN_mul(exponent, e, d, scratch) && BN_sub_word(exponent, 1));
        do {
            BN_rshift1(exponent, exponent);
            BN_mod_exp_mont_word(factor, base, exponent, n, scratch, NULL);
        } while (BN_is_one(factor) && !BN_is_odd(exponent));
        BN_sub_word(factor, 1);
        BN_gcd(factor, factor, n, scratch);
    }
    BN_free(exponent);
}

static BIGNUM *crt_exponent(const BIGNUM *d, const BIGNUM *prime, BN_CTX *scratch)
{
    BIGNUM *exponent = BN_dup(prime);
    BIGNUM *order = BN_dup(prime);

    CU_ASSERT(BN_sub_word(order, 1) && BN_mod(exponent, d, order, scratch));
    BN_free(order);
    return exponent;
}

static RSA *key_with_recovered_primes(const BIGNUM *n, const BIGNUM *e, const BIGNUM *d)
{
    BN_CTX *scratch = BN_CTX_new();
    BIGNUM *p = BN_new();
    BIGNUM *q = BN_new();
    RSA *rsa = RSA_new();

    find_factor(p, n, e, d, scratch);
    BN_div(q, NULL, n, p, scratch);
    RSA_set0_key(rsa, BN_dup(n), BN_dup(e), BN_dup(d));
    RSA_set0_factors(rsa, p, q);
    RSA_set0_crt_params(rsa, crt_exponent(d, p, scratch), crt_exponent(d, q, scratch),
                        BN_mod_inverse(NULL, q, p, scratch));
    BN_CTX_free(scratch);
    return rsa;
}

static void nist_pkcs1_signatures(void)
{
    FILE *file = og_vector_file_open("SigGen15_186-2.txt");
    struct og_work before = og_work_so_far(og_subject);
    struct og_pair pair = {0};
    BIGNUM *n = NULL;
    BIGNUM *e = NULL;
    BIGNUM *d = NULL;

    if (file == NULL) {
        og_test_skip("needs NIST's vectors, which scripts/test gets");
        return;
    }
    while (og_paragraph_read(file, &paragraph)) {
        read_number(&n, "n");
        read_number(&e, "e");
        read_number(&d, "d");
        if (value("d") != NULL) {
            og_pair_free(pair);
            pair = og_pair_of(key_with_recovered_primes(n, e, d));
        }
        if (value("S") == NULL)
            continue;
        struct og_call call = {.kind = OG_DIGEST_SIGN, .digest = value("SHAAlg")};
        call.input = og_paragraph_bytes(&paragraph, "Msg");
        call.signature = og_paragraph_bytes(&paragraph, "S");
        CU_ASSERT(og_bytes_equal(&og_compare(pair, &call)->output, &call.signature));
        call.kind = OG_DIGEST_VERIFY;
        CU_ASSERT_EQUAL(og_compare(pair, &call)->status, 1);
    }
    CU_ASSERT(og_work_since_is(og_subject, before, (struct og_work){250, 250, 0}));
    og_pair_free(pair);
    BN_free(n);
    BN_free(e);
    BN_free(d);
    fclose(file);
}

static void nist_pss_verdicts(void)
{
    FILE *file = og_vector_file_open("SigVerPSS_186-3.rsp");
    struct og_work before = og_work_so_far(og_subject);
    struct og_work expected = {0};
    unsigned cases = 0;
    BIGNUM *n = NULL;

    if (file == NULL) {
        og_test_skip("needs NIST's vectors, which scripts/test gets");
        return;
    }
    while (og_paragraph_read(file, &paragraph)) {
        read_number(&n, "n");
        if (value("Result") == NULL)
            continue;
        BIGNUM *e = NULL;
        BIGNUM *signature = NULL;
        RSA *rsa = RSA_new();
        read_number(&e, "e");
        read_number(&signature, "S");
        /* An altered signature may exceed the modulus, and an altered exponent may be even. */
        if (BN_cmp(signature, n) < 0)
            ++*(BN_is_odd(e) ? &expected.device_public : &expected.cpu);
        RSA_set0_key(rsa, BN_dup(n), e, NULL);

        struct og_pair pair = og_pair_of(rsa);
        struct og_call call = {.kind = OG_DIGEST_VERIFY, .digest = value("SHAAlg")};
        call.options = "rsa_padding_mode:pss rsa_pss_saltlen:auto";
        call.input = og_paragraph_bytes(&paragraph, "Msg");
        call.signature = og_paragraph_bytes(&paragraph, "S");
        CU_ASSERT_EQUAL(og_compare(pair, &call)->status == 1, value("Result")[0] == 'P');
        og_pair_free(pair);
        BN_free(signature);
        cases++;
    }
    /* NIST has published two files of this name. */
    CU_ASSERT(cases == 270 || cases == 450);
    CU_ASSERT(og_work_since_is(og_subject, before, expected));
    BN_free(n);
    fclose(file);
}

/* OpenSSL's evp_test format. */

static struct {
    char name[64];
    struct og_pair pair;
} named_keys[32];
static size_t named_key_count;

static void name_key(const char *name, struct og_pair pair)
{
    CU_ASSERT_FATAL(named_key_count < OG_COUNT(named_keys));
    CU_ASSERT(pair.reference != NULL && pair.subject != NULL);
    snprintf(named_keys[named_key_count].name, sizeof(named_keys[0].name), "%.63s", name);
    named_keys[named_key_count++].pair = pair;
}

/* The name ends at a colon or at the end of the text. */
static struct og_pair key_named(const char *name)
{
    size_t length = strcspn(name, ":");
    for (size_t i = 0; i < named_key_count; i++)
        if (strlen(named_keys[i].name) == length && memcmp(named_keys[i].name, name, length) == 0)
            return named_keys[i].pair;
    CU_FAIL_FATAL("no such key");
    return (struct og_pair){0};
}

static EVP_PKEY *decode_key(OSSL_LIB_CTX *library)
{
    BIO *text = BIO_new_mem_buf(paragraph.pem, -1);
    EVP_PKEY *key = (value("PrivateKey") != NULL
                         ? PEM_read_bio_PrivateKey_ex
                         : PEM_read_bio_PUBKEY_ex)(text, NULL, NULL, NULL, library, NULL);
    BIO_free(text);
    return key;
}

static const char *joined_options(void)
{
    static char options[512];
    size_t used = 0;

    options[0] = '\0';
    for (size_t i = 0; i < paragraph.count && used < sizeof(options); i++)
        if (strcmp(paragraph.lines[i].name, "Ctrl") == 0)
            used += (size_t)snprintf(options + used, sizeof(options) - used, "%s ",
                                     paragraph.lines[i].value);
    return options;
}

static void generate_key(void)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(og_subject, value("KeyGen"), NULL);
    struct og_pair pair = {0};
    OSSL_PARAM *params = NULL;

    CU_ASSERT(EVP_PKEY_keygen_init(context) > 0 && og_set_options(context, joined_options()) > 0 &&
              EVP_PKEY_generate(context, &pair.subject) > 0 &&
              EVP_PKEY_todata(pair.subject, EVP_PKEY_KEYPAIR, &params));
    pair.reference = og_key_from_params(og_reference, value("KeyGen"), params);
    name_key(value("KeyName"), pair);
    OSSL_PARAM_free(params);
    EVP_PKEY_CTX_free(context);
}

static void check_key_pair(const char *names)
{
    int equal = EVP_PKEY_eq(key_named(names).subject, key_named(strchr(names, ':') + 1).subject);
    CU_ASSERT_EQUAL(equal == 1, value("Result") == NULL);
}

static enum og_stage failing_stage(const char *result)
{
    if (strstr(result, "INIT_ERROR") != NULL)
        return OG_STAGE_INIT;
    return strcmp(result, "PKEY_CTRL_ERROR") == 0 ? OG_STAGE_OPTIONS : OG_STAGE_RUN;
}

static void check_operation(enum og_kind kind, const char *subject)
{
    bool hashes = kind == OG_DIGEST_SIGN || kind == OG_DIGEST_VERIFY;
    bool verifies = kind == OG_VERIFY || kind == OG_DIGEST_VERIFY;
    struct og_call call = {.kind = kind, .digest = subject, .options = joined_options()};
    struct og_work before = og_work_so_far(og_subject);
    uint64_t declined = og_counter(og_subject, "declined_keys");

    call.input = og_paragraph_bytes(&paragraph, "Input");
    call.signature = og_paragraph_bytes(&paragraph, "Output");
    const struct og_outcome *outcome =
        og_compare(key_named(hashes ? value("Key") : subject), &call);
    bool right =
        outcome->status == 1 && (verifies || og_bytes_equal(&outcome->output, &call.signature));
    CU_ASSERT_EQUAL(right, value("Result") == NULL);

    if (value("Result") != NULL) {
        CU_ASSERT_EQUAL(outcome->stage, failing_stage(value("Result")));
        /* Newer versions answer bad PKCS#1 v1.5 padding with a made-up plaintext. */
        CU_ASSERT(outcome->status <= 0 || (kind == OG_DECRYPT && call.options[0] == '\0'));
        return;
    }
    bool is_public = verifies || kind == OG_RECOVER;
    struct og_work expected = {!is_public, is_public, 0};
    /* This key is restricted to SHA-1, which a copy cannot tell from a digest without a name. */
    if (strncmp(hashes ? value("Key") : subject, "RSA-PSS-DEFAULT", 15) == 0) {
        expected = (struct og_work){0};
        CU_ASSERT_EQUAL(og_counter(og_subject, "declined_keys"), declined + 1);
    }
    CU_ASSERT(og_work_since_is(og_subject, before, expected));
}

static bool check_paragraph(void)
{
    static const char *const operations[] = {
        [OG_SIGN] = "Sign",
        [OG_VERIFY] = "Verify",
        [OG_RECOVER] = "VerifyRecover",
        [OG_DECRYPT] = "Decrypt",
        [OG_DIGEST_SIGN] = "DigestSign",
        [OG_DIGEST_VERIFY] = "DigestVerify",
        [OG_DERIVE] = "Derive",
    };

    for (size_t kind = 0; kind < OG_COUNT(operations); kind++)
        if (operations[kind] != NULL && value(operations[kind]) != NULL) {
            check_operation((enum og_kind)kind, value(operations[kind]));
            return true;
        }
    if (value("PrivPubKeyPair") != NULL)
        check_key_pair(value("PrivPubKeyPair"));
    else if (value("KeyGen") != NULL)
        generate_key();
    else if (paragraph.pem[0] != '\0')
        name_key(paragraph.lines[paragraph.count - 1].value,
                 (struct og_pair){decode_key(og_reference), decode_key(og_subject)});
    else
        CU_ASSERT_PTR_NOT_NULL(value("Title"));
    return false;
}

static void openssl_pkey_cases(void)
{
    FILE *file = og_vector_file_open("evppkey_rsa_common.txt");
    unsigned operations = 0;

    if (file == NULL) {
        og_test_skip("needs OpenSSL's source: scripts/test --full");
        return;
    }
    while (og_paragraph_read(file, &paragraph))
        if (value("Availablein") == NULL)
            operations += check_paragraph();
    /* All but the four that need the FIPS provider. */
    CU_ASSERT_EQUAL(operations, 142);
    while (named_key_count > 0)
        og_pair_free(named_keys[--named_key_count].pair);
    fclose(file);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(nist_pkcs1_signatures),
        OG_TEST(nist_pss_verdicts),
        OG_TEST(openssl_pkey_cases),
    };

    return og_provider_test_main("vectors", tests, OG_COUNT(tests));
}
