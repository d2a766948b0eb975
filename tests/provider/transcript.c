#include "tests/provider/transcript.h"

#include <stdarg.h>
#include <string.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/decoder.h>
#include <openssl/encoder.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#define PASSWORD "password"
#define PSS "rsa_padding_mode:pss"

/* Records a call that returns an int. */
#define CALL(call) og_transcribe(transcript, "%s = %d", #call, (int)(call))
/* The same for one that writes to `out`. */
#define WRITE(call) written(transcript, #call, (call), out)

enum {
    SELECTIONS = 16,
    RANDOM_BYTES = 40000,
};

/* Every combination of the four parts of a key. */
static int selection_number(int number)
{
    return (number & 7) | (number & 8 ? OSSL_KEYMGMT_SELECT_OTHER_PARAMETERS : 0);
}

void og_transcribe(struct og_transcript *transcript, const char *format, ...)
{
    static uint8_t random_bytes[RANDOM_BYTES];
    static uint64_t seed;
    va_list arguments;

    va_start(arguments, format);
    BIO_vprintf(transcript->text, format, arguments);
    va_end(arguments);
    for (unsigned long code = ERR_get_error(); code != 0; code = ERR_get_error())
        BIO_printf(transcript->text, " [%08lx]", code);
    BIO_puts(transcript->text, "\n");

    if (seed == 0) {
        seed = 1;
        og_test_random_bytes(&seed, random_bytes, sizeof(random_bytes));
    }
    og_script_randomness(transcript->library, random_bytes, sizeof(random_bytes), random_bytes,
                         sizeof(random_bytes));
}

static unsigned long long fingerprint(const void *data, size_t length)
{
    unsigned long long sum = length;

    for (size_t i = 0; i < length; i++)
        sum = sum * 1000003 + ((const uint8_t *)data)[i];
    return sum;
}

static void written(struct og_transcript *transcript, const char *call, int status, BIO *out)
{
    char *data = NULL;
    long length = BIO_get_mem_data(out, &data);

    og_transcribe(transcript, "%s = %d, %ld bytes, %llx", call, status, length,
                  fingerprint(data, (size_t)length));
    (void)BIO_reset(out);
}

static int write_params(BIO *out, const OSSL_PARAM *params)
{
    for (; params != NULL && params->key != NULL; params++) {
        BIO_printf(out, "%s:%u:", params->key, params->data_type);
        if (params->data != NULL)
            BIO_write(out, params->data, (int)params->data_size);
    }
    return params != NULL;
}

static int export_to(const OSSL_PARAM params[], void *out)
{
    return write_params(out, params);
}

/* OpenSSL 3.0's own encoder leaks with some decoded keys, also in a context without gpu. */
static bool write_public_key(BIO *out, const EVP_PKEY *key)
{
#ifdef __SANITIZE_ADDRESS__
    __lsan_disable();
#endif
    bool written = i2d_PUBKEY_bio(out, key);
#ifdef __SANITIZE_ADDRESS__
    __lsan_enable();
#endif
    return written;
}

void og_transcribe_result(struct og_transcript *transcript, const char *call, EVP_PKEY *key)
{
    BIO *out = BIO_new(BIO_s_mem());

    og_transcribe(transcript, "%s = %s", call, key != NULL ? EVP_PKEY_get0_type_name(key) : "none");
    if (key != NULL) {
        WRITE(EVP_PKEY_export(key, EVP_PKEY_KEYPAIR, export_to, out));
        WRITE(EVP_PKEY_get_bits(key) > 0 && write_public_key(out, key));
    }
    EVP_PKEY_free(key);
    BIO_free(out);
}

/* Names come in no fixed order. */
static void add_name(const char *name, void *sum)
{
    *(unsigned long long *)sum += fingerprint(name, strlen(name));
}

static int write_param(BIO *out, const EVP_PKEY *key, const char *name, unsigned type)
{
    uint8_t value[512] = {0};
    bool is_int = type == OSSL_PARAM_INTEGER;
    OSSL_PARAM request[] = {
        OSSL_PARAM_DEFN(name, type, value, is_int ? sizeof(int) : sizeof(value)),
        OSSL_PARAM_END,
    };
    int status = EVP_PKEY_get_params(key, request);

    BIO_printf(out, "%s:%zu:", name, request[0].return_size);
    BIO_write(out, value, sizeof(value));
    return status;
}

static void describe(struct og_transcript *transcript, EVP_PKEY *key, BIO *out)
{
    static const char *const texts[] = {"digest", "mgf", "mgf1-digest", "mandatory-digest"};
    char name[80] = "";
    unsigned long long names = 0;
    int nid = 0;

    CALL(EVP_PKEY_get_id(key));
    CALL(EVP_PKEY_get_base_id(key));
    CALL(EVP_PKEY_is_a(key, "RSA") + 2 * EVP_PKEY_is_a(key, "RSASSA-PSS"));
    CALL(EVP_PKEY_get_bits(key));
    CALL(EVP_PKEY_get_security_bits(key));
    CALL(EVP_PKEY_get_size(key));
    CALL(EVP_PKEY_can_sign(key));
    CALL(EVP_PKEY_missing_parameters(key));
    CALL(EVP_PKEY_get_default_digest_nid(key, &nid));
    CALL(EVP_PKEY_get_default_digest_name(key, name, sizeof(name)));
    og_transcribe(transcript, "%d %s %s", nid, name, EVP_PKEY_get0_description(key));
    CALL(EVP_PKEY_get_group_name(key, name, sizeof(name), NULL));
    CALL(EVP_PKEY_set_int_param(key, OSSL_PKEY_PARAM_BITS, 512));
    CALL(EVP_PKEY_set1_encoded_public_key(key, (const uint8_t *)"x", 1));
    CALL(EVP_PKEY_get_raw_public_key(key, NULL, &(size_t){0}));
    CALL(EVP_PKEY_get_raw_private_key(key, NULL, &(size_t){0}));
    CALL(EVP_PKEY_digestsign_supports_digest(key, transcript->library, "SHA1", transcript->query));
    CALL(EVP_PKEY_type_names_do_all(key, add_name, &names));
    og_transcribe(transcript, "%llx", names);
    WRITE(write_params(out, EVP_PKEY_settable_params(key)));
    WRITE(write_params(out, EVP_PKEY_gettable_params(key)));
    for (const OSSL_PARAM *p = EVP_PKEY_gettable_params(key); p != NULL && p->key != NULL; p++)
        WRITE(write_param(out, key, p->key, p->data_type));
    for (size_t i = 0; i < OG_COUNT(texts); i++)
        WRITE(write_param(out, key, texts[i], OSSL_PARAM_UTF8_STRING));
    WRITE(write_param(out, key, "saltlen", OSSL_PARAM_INTEGER));
}

static void copy_and_compare(struct og_transcript *transcript, EVP_PKEY *key, EVP_PKEY *other,
                             BIO *out)
{
    EVP_PKEY *copy = EVP_PKEY_dup(key);
    EVP_PKEY *empty = EVP_PKEY_new();
    RSA *legacy = EVP_PKEY_get1_RSA(key);

    CALL(EVP_PKEY_eq(key, other));
    CALL(EVP_PKEY_eq(other, key));
    CALL(EVP_PKEY_eq(key, copy));
    CALL(EVP_PKEY_parameters_eq(key, other));
    CALL(EVP_PKEY_copy_parameters(other, key));
    CALL(EVP_PKEY_copy_parameters(empty, key));
    WRITE(legacy != NULL && RSA_print(out, legacy, 0));
    CALL(legacy != NULL && RSA_get_method(legacy) == RSA_PKCS1_OpenSSL());
    og_transcribe_result(transcript, "EVP_PKEY_dup", copy);
    EVP_PKEY_free(empty);
    RSA_free(legacy);

    for (int i = 0; i < SELECTIONS; i++)
        WRITE(EVP_PKEY_export(key, selection_number(i), export_to, out));
}

static void check(struct og_transcript *transcript, EVP_PKEY *key)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(transcript->library, key, transcript->query);

    CALL(EVP_PKEY_check(context));
    CALL(EVP_PKEY_private_check(context));
    CALL(EVP_PKEY_public_check_quick(context));
    CALL(EVP_PKEY_param_check(context));
    CALL(EVP_PKEY_param_check_quick(context));
    CALL(EVP_PKEY_paramgen_init(context));
    EVP_PKEY_CTX_free(context);
}

static void write_in_the_usual_ways(struct og_transcript *transcript, EVP_PKEY *key, BIO *out)
{
    OSSL_LIB_CTX *library = transcript->library;
    const char *query = transcript->query;
    PKCS8_PRIV_KEY_INFO *info = EVP_PKEY2PKCS8(key);
    X509_PUBKEY *public_info = X509_PUBKEY_new_ex(library, query);

    WRITE(EVP_PKEY_print_public(out, key, 2, NULL));
    WRITE(EVP_PKEY_print_private(out, key, 2, NULL));
    WRITE(EVP_PKEY_print_params(out, key, 2, NULL));
    WRITE(i2d_PUBKEY_bio(out, key));
    WRITE(i2d_PrivateKey_bio(out, key));
    WRITE(i2d_KeyParams_bio(out, key));
    CALL(i2d_PublicKey(key, NULL));
    WRITE(info != NULL && i2d_PKCS8_PRIV_KEY_INFO_bio(out, info));
    WRITE(X509_PUBKEY_set(&public_info, key) && i2d_X509_PUBKEY_bio(out, public_info));
    WRITE(PEM_write_bio_PUBKEY_ex(out, key, library, query));
    WRITE(PEM_write_bio_PrivateKey_ex(out, key, NULL, NULL, 0, NULL, NULL, library, query));
    WRITE(PEM_write_bio_PrivateKey_traditional(out, key, NULL, NULL, 0, NULL, NULL));
    WRITE(PEM_write_bio_Parameters(out, key));
    WRITE(i2b_PublicKey_bio(out, key));
    PKCS8_PRIV_KEY_INFO_free(info);
    X509_PUBKEY_free(public_info);
}

struct format {
    const char *type, *structure;
    int selection;
    bool is_encrypted;
};

static void decode(struct og_transcript *transcript, const struct format *format, BIO *encoded)
{
    static const char *const key_types[] = {NULL, "RSA", "RSA-PSS"};
    uint64_t choice = og_test_random(&transcript->seed);
    /* Half of the time, what was written is asked for; otherwise any selection, in any format. */
    bool is_exact = choice % 2 == 0;
    EVP_PKEY *key = NULL;
    OSSL_DECODER_CTX *decoder = OSSL_DECODER_CTX_new_for_pkey(
        &key, is_exact ? format->type : NULL, is_exact ? format->structure : NULL,
        key_types[choice / 2 % OG_COUNT(key_types)],
        is_exact ? format->selection : selection_number((int)(choice / 6 % SELECTIONS)),
        transcript->library, transcript->query);
    char *data = NULL;
    size_t length = (size_t)BIO_get_mem_data(encoded, &data);

    OSSL_DECODER_CTX_set_passphrase(decoder, (const uint8_t *)PASSWORD, strlen(PASSWORD));
    CALL(OSSL_DECODER_from_data(decoder, (const uint8_t **)&data, &length));
    og_transcribe_result(transcript, "decoded", key);
    OSSL_DECODER_CTX_free(decoder);
}

static void encode(struct og_transcript *transcript, const EVP_PKEY *key,
                   const struct format *format, BIO *out)
{
    OSSL_ENCODER_CTX *encoder = OSSL_ENCODER_CTX_new_for_pkey(key, format->selection, format->type,
                                                              format->structure, transcript->query);

    og_transcribe(transcript, "%s, %s, %#x, %d: %d", format->type, format->structure,
                  format->selection, format->is_encrypted,
                  OSSL_ENCODER_CTX_get_num_encoders(encoder) > 0);
    if (encoder == NULL)
        return;
    OSSL_ENCODER_CTX_set_passphrase(encoder, (const uint8_t *)PASSWORD, strlen(PASSWORD));
    if (format->is_encrypted)
        CALL(OSSL_ENCODER_CTX_set_cipher(encoder, "AES-128-CBC", NULL));
    int status = OSSL_ENCODER_to_bio(encoder, out);
    og_transcribe(transcript, "encoded = %d", status);
    if (status == 1)
        decode(transcript, format, out);
    WRITE(status);

    /* A context may be used again, and for more of the key than it was made for. */
    WRITE(OSSL_ENCODER_CTX_set_selection(encoder, EVP_PKEY_KEYPAIR) &&
          OSSL_ENCODER_to_bio(encoder, out));
    OSSL_ENCODER_CTX_free(encoder);
}

static void encode_and_decode(struct og_transcript *transcript, const EVP_PKEY *key, BIO *out)
{
    static const char *const types[] = {"DER", "PEM", "TEXT", "MSBLOB", "PVK"};
    static const char *const structures[] = {
        NULL,
        "type-specific",
        "PKCS1",
        "RSA",
        "PrivateKeyInfo",
        "SubjectPublicKeyInfo",
        "EncryptedPrivateKeyInfo",
    };
    BIGNUM *d = NULL;
    /* OpenSSL itself crashes when asked for the private part of a public key in the last two. */
    size_t type_count = OG_COUNT(types) - (EVP_PKEY_get_bn_param(key, "d", &d) ? 0 : 2);

    BN_free(d);
    for (size_t t = 0; t < type_count; t++)
        for (size_t s = 0; s < (t < 2 ? OG_COUNT(structures) : 1); s++)
            for (int i = 0; i < 2 * SELECTIONS; i++) {
                struct format format = {types[t], structures[s], selection_number(i / 2), false};
                /* For a public key, OpenSSL would ask for the password on the terminal. */
                format.is_encrypted = i % 2 && format.selection & OSSL_KEYMGMT_SELECT_PRIVATE_KEY;
                if (og_test_random(&transcript->seed) % transcript->stride == 0)
                    encode(transcript, key, &format, out);
            }
}

static struct og_bytes run(struct og_transcript *transcript, EVP_PKEY *key, struct og_call *call)
{
    static struct og_outcome outcome;

    call->query = transcript->query;
    og_run(transcript->library, key, call, &outcome);
    og_transcribe(transcript, "kind %d, %s, %s: stage %d = %d, %llx %s", call->kind, call->digest,
                  call->options, outcome.stage, outcome.status,
                  fingerprint(outcome.output.data, outcome.output.length), outcome.errors);
    return outcome.output;
}

static void operate(struct og_transcript *transcript, EVP_PKEY *key)
{
    static const char *const signatures[][2] = {
        {NULL, ""},
        {"SHA1", PSS},
        {"SHA256", PSS},
        {"SHA3-256", PSS},
        {"SHA256", PSS " rsa_mgf1_md:SHA1"},
        {"SHA256", PSS " rsa_pss_saltlen:8"},
        {"SHA256", "rsa_padding_mode:pkcs1"},
    };
    struct og_call call = {.input = {5, "hello"}};

    for (size_t i = 0; i < OG_COUNT(signatures); i++) {
        call.digest = signatures[i][0];
        call.options = signatures[i][1];
        call.kind = OG_DIGEST_SIGN;
        call.signature = run(transcript, key, &call);
        call.kind = OG_DIGEST_VERIFY;
        run(transcript, key, &call);
    }
    call = (struct og_call){.kind = OG_ENCRYPT, .options = "rsa_padding_mode:oaep", .input = {1}};
    call.input = run(transcript, key, &call);
    call.kind = OG_DECRYPT;
    run(transcript, key, &call);
    run(transcript, key, &(struct og_call){.kind = OG_DERIVE});
}

void og_transcribe_key(struct og_transcript *transcript, EVP_PKEY *key, EVP_PKEY *other)
{
    BIO *out = BIO_new(BIO_s_mem());

    operate(transcript, key);
    describe(transcript, key, out);
    copy_and_compare(transcript, key, other, out);
    check(transcript, key);
    write_in_the_usual_ways(transcript, key, out);
    encode_and_decode(transcript, key, out);
    BIO_free(out);
}

bool og_transcripts_agree(struct og_transcript *expected, struct og_transcript *actual)
{
    static char lines[3][4096];
    bool agree = true;

    while (agree && BIO_pending(expected->text) + BIO_pending(actual->text) > 0) {
        memcpy(lines[2], lines[0], sizeof(lines[0]));
        lines[0][0] = lines[1][0] = '\0';
        BIO_gets(expected->text, lines[0], sizeof(lines[0]));
        BIO_gets(actual->text, lines[1], sizeof(lines[1]));
        agree = strcmp(lines[0], lines[1]) == 0;
    }
    if (!agree)
        printf("\n    after    %s    expected %s    got      %s", lines[2], lines[0], lines[1]);
    (void)BIO_reset(expected->text);
    (void)BIO_reset(actual->text);
    return agree;
}
