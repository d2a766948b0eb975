/* Every call and padding against OpenSSL, on the device and on the CPU. */
#include <string.h>

#include <openssl/err.h>

#include "tests/batch/rig.h"
#include "tests/support/service.h"

enum {
    FEW = 6,
    /* From 256 on, each thread pads with its own copy of the scheme. */
    MANY = 258,
    KEYS = 3,
};

static const ossl_gpu_rsa_padding pkcs1 = {RSA_PKCS1_PADDING, "SHA256", NULL, 0};
static ossl_gpu *gpu;
static bool on_device;
static size_t batch_size;
static uint64_t seen[2];
static EVP_PKEY *keys[KEYS];

/* All of it was done on the side under test. */
static void expect_work(uint64_t private_ops, uint64_t public_ops)
{
    static const char *const names[2][2] = {{"cpu_rsa_private_ops", "cpu_rsa_public_ops"},
                                            {"device_rsa_private_ops", "device_rsa_public_ops"}};
    const uint64_t expected[] = {private_ops, public_ops};

    for (int kind = 0; kind < 2; kind++) {
        seen[kind] += expected[kind];
        uint64_t count = og_test_count(gpu, names[on_device][kind]);
        CU_ASSERT_EQUAL(count, seen[kind]);
        CU_ASSERT_EQUAL(og_test_count(gpu, names[!on_device][kind]), 0);
        seen[kind] = count;
    }
}

/* A length of 0 means each key's own. The last key is left to the call. */
static struct og_test_batch mixed_batch(size_t length)
{
    struct og_test_batch batch = og_test_batch_new(batch_size, OG_BATCH_ROOM);

    for (size_t i = 0; i < batch_size; i++) {
        batch.messages[i].key = keys[i % KEYS];
        batch.messages[i].input_length =
            length > 0 ? length : (size_t)EVP_PKEY_get_size(keys[i % KEYS]);
    }
    batch.messages[batch_size - 1].key = NULL;
    return batch;
}

static void check_signatures(const ossl_gpu_rsa_padding *padding, size_t length)
{
    struct og_test_batch batch = mixed_batch(length);
    EVP_PKEY *shared = keys[(batch_size - 1) % KEYS];

    CU_ASSERT_EQUAL(ossl_gpu_rsa_sign(gpu, shared, padding, batch.messages, batch_size),
                    OSSL_GPU_OK);
    CU_ASSERT(og_test_all_verify(&batch, shared, padding));
    for (size_t i = 0; i < batch_size; i++) {
        EVP_PKEY_CTX *context = og_test_reference(keys[i % KEYS], EVP_PKEY_sign_init, padding);
        ossl_gpu_rsa_message *message = &batch.messages[i];
        uint8_t theirs[OG_BATCH_ROOM];
        size_t size = sizeof(theirs);
        CU_ASSERT(EVP_PKEY_sign(context, theirs, &size, message->input, message->input_length) > 0);
        CU_ASSERT_EQUAL(size, message->output_length);
        CU_ASSERT(padding->mode == RSA_PKCS1_PSS_PADDING || !memcmp(theirs, message->output, size));
        memcpy(message->output, theirs, size);
        EVP_PKEY_CTX_free(context);
    }
    batch.inputs[1][5] ^= 1;
    batch.outputs[2][99] ^= 1;
    CU_ASSERT_EQUAL(ossl_gpu_rsa_verify(gpu, shared, padding, batch.messages, batch_size),
                    OSSL_GPU_SOME_FAILED);
    for (size_t i = 0; i < batch_size; i++)
        CU_ASSERT_EQUAL(batch.messages[i].status,
                        i == 1 || i == 2 ? OSSL_GPU_REJECTED : OSSL_GPU_OK);
    expect_work(batch_size, batch_size);
    og_test_batch_free(&batch);
}

static void signatures_match_openssl(void)
{
    static const struct {
        ossl_gpu_rsa_padding padding;
        size_t length;
    } cases[] = {
        {{RSA_PKCS1_PADDING, "SHA256", NULL, 0}, 32},
        {{RSA_PKCS1_PADDING, "SHA1", NULL, 0}, 20},
        {{RSA_PKCS1_PADDING, "SHA3-512", NULL, 0}, 64},
        {{RSA_PKCS1_PADDING, "MD5-SHA1", NULL, 0}, 36},
        {{RSA_PKCS1_PADDING, NULL, NULL, 0}, 117},
        {{RSA_PKCS1_PSS_PADDING, "SHA256", NULL, RSA_PSS_SALTLEN_DIGEST}, 32},
        {{RSA_PKCS1_PSS_PADDING, "SHA384", "SHA1", RSA_PSS_SALTLEN_MAX}, 48},
        {{RSA_PKCS1_PSS_PADDING, "SHA256", NULL, RSA_PSS_SALTLEN_AUTO}, 32},
        {{RSA_PKCS1_PSS_PADDING, "SHA256", NULL, 0}, 32},
        {{RSA_PKCS1_PSS_PADDING, "SHA3-256", "SHA224", RSA_PSS_SALTLEN_DIGEST}, 32},
        {{RSA_NO_PADDING, NULL, NULL, 0}, 0},
    };

    for (size_t i = 0; i < OG_COUNT(cases); i++)
        check_signatures(&cases[i].padding, cases[i].length);
}

/* Its blocks begin with 0x6b, which needs a modulus of whole bytes. */
static void x931_matches_openssl(void)
{
    EVP_PKEY *odd_sized = keys[1];

    keys[1] = keys[0];
    check_signatures(&(ossl_gpu_rsa_padding){RSA_X931_PADDING, "SHA256", NULL, 0}, 32);
    keys[1] = odd_sized;
}

static void expect_openssls_plaintext(const ossl_gpu_rsa_padding *padding,
                                      const ossl_gpu_rsa_message *ours, const uint8_t *ciphertext)
{
    EVP_PKEY_CTX *context = og_test_reference(ours->key, EVP_PKEY_decrypt_init, padding);
    uint8_t theirs[OG_BATCH_ROOM];
    size_t size = sizeof(theirs);

    if (ours->label != NULL)
        EVP_PKEY_CTX_set0_rsa_oaep_label(context, OPENSSL_memdup(ours->label, ours->label_length),
                                         (int)ours->label_length);
    if (EVP_PKEY_decrypt(context, theirs, &size, ciphertext, ours->input_length) > 0) {
        CU_ASSERT(ours->status == OSSL_GPU_OK && ours->output_length == size &&
                  memcmp(ours->output, theirs, size) == 0);
    } else {
        CU_ASSERT(ours->status == OSSL_GPU_REJECTED && ours->output_length == OG_BATCH_ROOM &&
                  memcmp(ours->output, ciphertext, OG_BATCH_ROOM) == 0);
    }
    ERR_clear_error();
    EVP_PKEY_CTX_free(context);
}

/* Decrypts in place, with two of the ciphertexts damaged. */
static void check_ciphertexts(const ossl_gpu_rsa_padding *padding, size_t length)
{
    struct og_test_batch batch = mixed_batch(length);
    ossl_gpu_rsa_message back[MANY];
    uint8_t sent[MANY][OG_BATCH_ROOM];

    batch.messages[batch_size - 1].key = keys[(batch_size - 1) % KEYS];
    if (padding->mode != RSA_NO_PADDING)
        batch.messages[0].input_length = 0;
    for (size_t i = 1; padding->mode == RSA_PKCS1_OAEP_PADDING && i < batch_size; i++) {
        batch.messages[i].label = (const uint8_t *)"labels";
        batch.messages[i].label_length = i % FEW;
    }
    CU_ASSERT_EQUAL(ossl_gpu_rsa_encrypt(gpu, NULL, padding, batch.messages, batch_size),
                    OSSL_GPU_OK);
    batch.outputs[1][99] ^= 1;
    batch.outputs[2][99] ^= 1;
    memcpy(sent, batch.outputs, batch_size * sizeof(*sent));
    for (size_t i = 0; i < batch_size; i++) {
        back[i] = batch.messages[i];
        back[i].input = back[i].output;
        back[i].input_length = back[i].output_length;
        back[i].output_length = OG_BATCH_ROOM;
    }
    ossl_gpu_status status = ossl_gpu_rsa_decrypt(gpu, NULL, padding, back, batch_size);
    CU_ASSERT_EQUAL(status, back[1].status == OSSL_GPU_OK ? OSSL_GPU_OK : OSSL_GPU_SOME_FAILED);
    CU_ASSERT_EQUAL(ERR_peek_error(), 0);
    for (size_t i = 0; i < batch_size; i++) {
        bool is_back = back[i].output_length == batch.messages[i].input_length &&
                       memcmp(back[i].output, batch.inputs[i], back[i].output_length) == 0;
        CU_ASSERT_EQUAL(is_back, i != 1 && i != 2);
        expect_openssls_plaintext(padding, &back[i], sent[i]);
    }
    expect_work(batch_size, batch_size);
    og_test_batch_free(&batch);
}

static void ciphertexts_match_openssl(void)
{
    check_ciphertexts(&(ossl_gpu_rsa_padding){RSA_PKCS1_PADDING, NULL, NULL, 0}, 117);
    check_ciphertexts(&(ossl_gpu_rsa_padding){RSA_PKCS1_OAEP_PADDING, "SHA1", NULL, 0}, 86);
    check_ciphertexts(&(ossl_gpu_rsa_padding){RSA_PKCS1_OAEP_PADDING, "SHA256", "SHA512", 0}, 40);
    check_ciphertexts(&(ossl_gpu_rsa_padding){RSA_NO_PADDING, NULL, NULL, 0}, 0);
}

static void a_bad_message_fails_alone(void)
{
    static const ossl_gpu_status expected[] = {
        OSSL_GPU_OK,      OSSL_GPU_BAD_ARGUMENT, OSSL_GPU_BAD_ARGUMENT, OSSL_GPU_BAD_ARGUMENT,
        OSSL_GPU_BAD_KEY, OSSL_GPU_BAD_KEY,      OSSL_GPU_BAD_KEY,      OSSL_GPU_OK,
    };
    struct og_test_batch batch = og_test_batch_new(OG_COUNT(expected), 32);
    EVP_PKEY *curve = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256"), *public_half = EVP_PKEY_new();

    EVP_PKEY_assign_RSA(public_half, RSAPublicKey_dup(EVP_PKEY_get0_RSA(keys[0])));
    for (size_t i = 0; i < batch.count; i++)
        batch.messages[i].key = keys[0];
    batch.messages[1].input_length = 31;
    batch.messages[2].output_length = 127;
    batch.messages[3].input = NULL;
    batch.messages[4].key = curve;
    batch.messages[5].key = public_half;
    batch.messages[6].key = NULL;
    ERR_raise(ERR_LIB_USER, 1);
    CU_ASSERT_EQUAL(ossl_gpu_rsa_sign(gpu, NULL, &pkcs1, batch.messages, batch.count),
                    OSSL_GPU_SOME_FAILED);
    CU_ASSERT_PTR_NOT_NULL(strstr(ossl_gpu_last_error(), "message 1 "));
    CU_ASSERT(ERR_GET_LIB(ERR_get_error()) == ERR_LIB_USER && ERR_get_error() == 0);
    for (size_t i = 0; i < batch.count; i++)
        CU_ASSERT_EQUAL(batch.messages[i].status, expected[i]);
    CU_ASSERT_EQUAL(ossl_gpu_rsa_verify(gpu, NULL, &pkcs1, &batch.messages[7], 1), OSSL_GPU_OK);
    expect_work(2, 1);
    EVP_PKEY_free(curve);
    EVP_PKEY_free(public_half);
    og_test_batch_free(&batch);
}

static void numbers_are_below_the_modulus(void)
{
    static const ossl_gpu_rsa_padding raw = {.mode = RSA_NO_PADDING};
    struct og_test_batch batch = og_test_batch_new(2, 128);

    for (size_t i = 0; i < 2; i++)
        BN_bn2binpad(RSA_get0_n(EVP_PKEY_get0_RSA(keys[0])), batch.inputs[i], 128);
    batch.inputs[1][127]--;
    ossl_gpu_rsa_encrypt(gpu, keys[0], &raw, batch.messages, 2);
    CU_ASSERT_EQUAL(batch.messages[0].status, OSSL_GPU_BAD_ARGUMENT);
    ossl_gpu_rsa_decrypt(gpu, keys[0], &raw, batch.messages, 2);
    CU_ASSERT_EQUAL(batch.messages[0].status, OSSL_GPU_REJECTED);
    CU_ASSERT(batch.messages[1].status == OSSL_GPU_OK &&
              memcmp(batch.inputs[1], batch.outputs[1], 128) == 0);
    expect_work(1, 1);
    og_test_batch_free(&batch);
}

/* A change of one bit on either side of the modulus, so that the borrow crosses every word. */
static void every_bit_counts_in_the_comparison_with_the_modulus(void)
{
    static const ossl_gpu_rsa_padding raw = {.mode = RSA_NO_PADDING};
    const BIGNUM *n = RSA_get0_n(EVP_PKEY_get0_RSA(keys[1]));
    const int bits = BN_num_bits(n), size = BN_num_bytes(n);
    struct og_test_batch batch = og_test_batch_new(2 * (size_t)bits, (size_t)size);
    BIGNUM *number = BN_new();

    for (size_t i = 0; i < batch.count; i++) {
        BN_zero(number);
        BN_set_bit(number, (int)i / 2);
        (i % 2 == 0 ? BN_sub : BN_add)(number, n, number);
        BN_bn2binpad(number, batch.inputs[i], size);
    }
    ossl_gpu_rsa_encrypt(gpu, keys[1], &raw, batch.messages, batch.count);
    for (size_t i = 0; i < batch.count; i++)
        CU_ASSERT_EQUAL(batch.messages[i].status, i % 2 == 0 ? OSSL_GPU_OK : OSSL_GPU_BAD_ARGUMENT);
    expect_work(0, (size_t)bits);
    BN_free(number);
    og_test_batch_free(&batch);
}

static void a_bad_padding_refuses_the_call(void)
{
    static const ossl_gpu_rsa_padding bad[] = {
        {0, NULL, NULL, 0},
        {RSA_PKCS1_OAEP_PADDING, "SHA256", NULL, 0},
        {RSA_PKCS1_PSS_PADDING, NULL, NULL, 0},
        {RSA_PKCS1_PSS_PADDING, "SHAKE256", NULL, 0},
        {RSA_PKCS1_PADDING, "SHA257", NULL, 0},
        {RSA_PKCS1_PADDING, "BLAKE2S-256", NULL, 0},
        {RSA_NO_PADDING, "SHA256", NULL, 0},
    };
    struct og_test_batch batch = og_test_batch_new(1, 32);

    for (size_t i = 0; i < OG_COUNT(bad); i++) {
        batch.messages[0].status = OSSL_GPU_OK;
        CU_ASSERT_EQUAL(ossl_gpu_rsa_sign(gpu, keys[0], &bad[i], batch.messages, 1),
                        OSSL_GPU_BAD_ARGUMENT);
        CU_ASSERT_EQUAL(batch.messages[0].status, OSSL_GPU_BAD_ARGUMENT);
    }
    CU_ASSERT_EQUAL(ossl_gpu_rsa_sign(NULL, keys[0], &pkcs1, batch.messages, 1),
                    OSSL_GPU_BAD_ARGUMENT);
    CU_ASSERT_EQUAL(ossl_gpu_rsa_sign(gpu, keys[0], &pkcs1, NULL, 0), OSSL_GPU_OK);
    CU_ASSERT_EQUAL(ERR_peek_error(), 0);
    expect_work(0, 0);
    og_test_batch_free(&batch);
}

static void a_pss_keys_restrictions_hold(void)
{
    static const ossl_gpu_rsa_padding forbidden[] = {
        {RSA_PKCS1_PADDING, "SHA256", NULL, 0},
        {RSA_PKCS1_PSS_PADDING, "SHA512-256", "SHA256", 32},
        {RSA_PKCS1_PSS_PADDING, "SHA256", "SHA1", 32},
        {RSA_PKCS1_PSS_PADDING, "SHA256", NULL, 31},
    };
    static const ossl_gpu_rsa_padding allowed = {RSA_PKCS1_PSS_PADDING, "SHA256", NULL, 32};
    struct og_test_batch batch = og_test_batch_new(1, 32);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "RSA-PSS", NULL);
    EVP_PKEY *key = NULL;

    CU_ASSERT_FATAL(EVP_PKEY_keygen_init(context) > 0 &&
                    EVP_PKEY_CTX_set_rsa_keygen_bits(context, 1024) > 0 &&
                    EVP_PKEY_CTX_set_rsa_pss_keygen_md(context, EVP_sha256()) > 0 &&
                    EVP_PKEY_CTX_set_rsa_pss_keygen_mgf1_md(context, EVP_sha256()) > 0 &&
                    EVP_PKEY_CTX_set_rsa_pss_keygen_saltlen(context, 32) > 0 &&
                    EVP_PKEY_generate(context, &key) > 0);
    for (size_t i = 0; i < OG_COUNT(forbidden); i++) {
        ossl_gpu_rsa_sign(gpu, key, &forbidden[i], batch.messages, 1);
        CU_ASSERT_EQUAL(batch.messages[0].status, OSSL_GPU_BAD_KEY);
    }
    ossl_gpu_rsa_sign(gpu, key, &allowed, batch.messages, 1);
    CU_ASSERT(og_test_all_verify(&batch, key, &allowed));
    expect_work(1, 0);
    EVP_PKEY_free(key);
    EVP_PKEY_CTX_free(context);
    og_test_batch_free(&batch);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(signatures_match_openssl),
        OG_TEST(x931_matches_openssl),
        OG_TEST(ciphertexts_match_openssl),
        OG_TEST(a_bad_message_fails_alone),
        OG_TEST(numbers_are_below_the_modulus),
        OG_TEST(a_bad_padding_refuses_the_call),
        OG_TEST(a_pss_keys_restrictions_hold),
        OG_TEST(every_bit_counts_in_the_comparison_with_the_modulus),
    };
    static const struct {
        const char *name;
        bool on_device;
        size_t batch_size;
    } passes[] = {
        {"batch_cpu", false, FEW},
        {"batch_cpu_large", false, MANY},
        {"batch_device", true, FEW},
    };
    struct og_test_service service = {0};
    int status = 0;

    if (!og_test_service_start(&service))
        return og_test_skip_program("no CUDA or OpenCL device");
    keys[0] = og_test_pkey(1024, RSA_F4, 0);
    keys[1] = og_test_pkey(1025, 3, 0);
    keys[2] = og_test_pkey(2048, RSA_F4, 0);
    for (size_t i = 0; i < OG_COUNT(passes); i++) {
        on_device = passes[i].on_device;
        batch_size = passes[i].batch_size;
        memset(seen, 0, sizeof(seen));
        gpu = og_test_context(service.socket, on_device ? "always" : "never");
        status |= og_test_main(passes[i].name, tests, OG_COUNT(tests));
        ossl_gpu_close(gpu);
    }
    for (size_t i = 0; i < KEYS; i++)
        EVP_PKEY_free(keys[i]);
    og_test_service_stop(&service);
    return status;
}
