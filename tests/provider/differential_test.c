/*
 * Every padding, parameter and kind of operand, against the default provider. Both contexts get the
 * same scripted random bytes, so even salted and randomly padded outputs must match exactly.
 */
#include <stdio.h>
#include <string.h>

#include <openssl/core_names.h>
#include <openssl/err.h>

#include "tests/provider/operation.h"
#include "tests/support/keys.h"

#define RAW "rsa_padding_mode:none"

enum {
    PLAIN_BYTES = 256
};

static uint64_t seed = 1;

/* Blinding draws private bytes on one side only, so those are the same at every position. */
static void script_randomness(void)
{
    static uint8_t public_bytes[4096];
    static uint8_t private_bytes[32768];
    static bool scripted;

    if (!scripted) {
        OSSL_LIB_CTX_free(og_reference);
        OSSL_LIB_CTX_free(og_subject);
        og_reference = og_library_without_gpu("random = scripted_random");
        og_subject = og_library_with_gpu("", "random = scripted_random");
        memset(private_bytes, 0x11, sizeof(private_bytes));
        scripted = true;
    }
    og_test_random_bytes(&seed, public_bytes, sizeof(public_bytes));
    OSSL_LIB_CTX *libraries[] = {og_reference, og_subject};
    for (size_t i = 0; i < OG_COUNT(libraries); i++)
        og_script_randomness(libraries[i], public_bytes, sizeof(public_bytes), private_bytes,
                             sizeof(private_bytes));
}

static struct og_pair pair_of(RSA *rsa)
{
    script_randomness();
    return og_pair_of(rsa);
}

static struct og_pair plain_pair(void)
{
    return pair_of(og_test_key(1024, 1024, OG_PRIME_RANDOM, RSA_F4, 0));
}

static const struct og_outcome *compare(struct og_pair pair, const struct og_call *call)
{
    script_randomness();
    return og_compare(pair, call);
}

static const struct og_outcome *attempt(struct og_pair pair, enum og_kind kind, const char *options,
                                        struct og_bytes input)
{
    return compare(pair, &(struct og_call){.kind = kind, .options = options, .input = input});
}

static struct og_bytes succeed(struct og_pair pair, enum og_kind kind, const char *options,
                               struct og_bytes input)
{
    const struct og_outcome *outcome = attempt(pair, kind, options, input);
    if (outcome->status != 1)
        printf("\n    kind %d, \"%s\": %s", kind, options, outcome->errors);
    CU_ASSERT_EQUAL(outcome->status, 1);
    CU_ASSERT_STRING_EQUAL(outcome->errors, "");
    return outcome->output;
}

static bool did(struct og_work before, uint64_t device_private, uint64_t device_public,
                uint64_t cpu)
{
    return og_work_since_is(og_subject, before,
                            (struct og_work){device_private, device_public, cpu});
}

/* One private operation and two public ones. */
static void sign_and_verify(struct og_pair pair, const char *digest, const char *options)
{
    struct og_call call = {.kind = OG_DIGEST_SIGN, .digest = digest, .options = options};

    call.input = og_seeded_bytes(&seed, 100);
    const struct og_outcome *outcome = compare(pair, &call);
    if (outcome->status != 1)
        printf("\n    %s, \"%s\": %s", digest, options, outcome->errors);
    CU_ASSERT_EQUAL(outcome->output.length, (size_t)EVP_PKEY_get_size(pair.reference));

    call.kind = OG_DIGEST_VERIFY;
    call.signature = outcome->output;
    CU_ASSERT_EQUAL(compare(pair, &call)->status, 1);
    call.signature.data[call.signature.length / 2] ^= 1;
    CU_ASSERT(compare(pair, &call)->status <= 0);
}

/* One operation of each kind. */
static void round_trip(struct og_pair pair, enum og_kind kind, const char *options,
                       struct og_bytes message)
{
    struct og_bytes there = succeed(pair, kind, options, message);
    struct og_bytes back = succeed(pair, kind == OG_SIGN ? OG_RECOVER : OG_DECRYPT, options, there);

    CU_ASSERT_EQUAL(there.length, (size_t)EVP_PKEY_get_size(pair.reference));
    CU_ASSERT(og_bytes_equal(&back, &message));
}

static struct og_bytes raw_block(size_t length)
{
    struct og_bytes block = og_seeded_bytes(&seed, length);
    block.data[0] = 0;
    return block;
}

static void pkcs1_signatures_with_each_digest(void)
{
    /* MD4 comes from the program's legacy provider. */
    static const char *const digests[] = {"MD4",       "MD5",        "MD5-SHA1",   "SHA1",
                                          "RIPEMD160", "SHA224",     "SHA256",     "SHA384",
                                          "SHA512",    "SHA512-224", "SHA512-256", "SHA3-224",
                                          "SHA3-256",  "SHA3-384",   "SHA3-512"};
    struct og_pair pair = plain_pair();
    struct og_work before = og_work_so_far(og_subject);

    for (size_t i = 0; i < OG_COUNT(digests); i++)
        sign_and_verify(pair, digests[i], "");
    CU_ASSERT(did(before, OG_COUNT(digests), 2 * OG_COUNT(digests), 0));
    og_pair_free(pair);
}

static void pss_with_each_salt_and_mask(void)
{
    static const char *const salts[] = {"0", "1", "20", "222", "digest", "max", "auto"};
    static const char *const masks[] = {"SHA1", "SHA256", "SHA512"};
    struct og_pair pair = plain_pair();
    struct og_work before = og_work_so_far(og_subject);
    char options[128];

    for (size_t i = 0; i < OG_COUNT(salts); i++)
        for (size_t j = 0; j < OG_COUNT(masks); j++) {
            snprintf(options, sizeof(options),
                     "rsa_padding_mode:pss rsa_pss_saltlen:%s rsa_mgf1_md:%s", salts[i], masks[j]);
            sign_and_verify(pair, "SHA256", options);
        }
    uint64_t cases = OG_COUNT(salts) * OG_COUNT(masks);
    CU_ASSERT(did(before, cases, 2 * cases, 0));
    og_pair_free(pair);
}

/* Half of all X9.31 signatures are negated, so many are made. */
static void x931_signatures(void)
{
    static const char *const digests[] = {"SHA1", "SHA256", "SHA384", "SHA512"};
    struct og_pair pair = plain_pair();
    struct og_work before = og_work_so_far(og_subject);

    for (size_t i = 0; i < 20; i++)
        sign_and_verify(pair, digests[i % OG_COUNT(digests)], "rsa_padding_mode:x931");
    round_trip(pair, OG_SIGN, "digest:SHA256 rsa_padding_mode:x931", og_seeded_bytes(&seed, 32));
    CU_ASSERT(did(before, 21, 41, 0));
    og_pair_free(pair);
}

static void encryption_with_each_padding(void)
{
    static const struct {
        const char *options;
        size_t longest;
    } paddings[] = {
        {"", 245},
        {"rsa_padding_mode:oaep", 214},
        {"rsa_padding_mode:oaep rsa_oaep_md:SHA256", 190},
        {"rsa_padding_mode:oaep rsa_oaep_md:SHA512 rsa_mgf1_md:SHA1", 126},
        {"rsa_padding_mode:oaep rsa_oaep_md:SHA256 rsa_oaep_label:00ff10", 190},
    };
    struct og_pair pair = plain_pair();
    struct og_work before = og_work_so_far(og_subject);

    for (size_t i = 0; i < OG_COUNT(paddings); i++) {
        const char *options = paddings[i].options;
        round_trip(pair, OG_ENCRYPT, options, og_seeded_bytes(&seed, 1));
        round_trip(pair, OG_ENCRYPT, options, og_seeded_bytes(&seed, paddings[i].longest));
        CU_ASSERT(
            attempt(pair, OG_ENCRYPT, options, og_seeded_bytes(&seed, paddings[i].longest + 1))
                ->status <= 0);
    }
    CU_ASSERT(did(before, 2 * OG_COUNT(paddings), 2 * OG_COUNT(paddings), 0));
    og_pair_free(pair);
}

/* Where OpenSSL rejects implicitly, the made-up plaintext must be the same too. */
static void ciphertexts_with_bad_padding(void)
{
    struct og_pair pair = plain_pair();
    struct og_work before = og_work_so_far(og_subject);

    for (int i = 0; i < 5; i++) {
        attempt(pair, OG_DECRYPT, "", raw_block(PLAIN_BYTES));
        CU_ASSERT(
            attempt(pair, OG_DECRYPT, "rsa_padding_mode:oaep", raw_block(PLAIN_BYTES))->status <=
            0);
    }
    struct og_bytes sealed =
        succeed(pair, OG_ENCRYPT, "rsa_padding_mode:oaep rsa_oaep_label:01", raw_block(9));
    CU_ASSERT(
        attempt(pair, OG_DECRYPT, "rsa_padding_mode:oaep rsa_oaep_label:02", sealed)->status <= 0);
    CU_ASSERT(did(before, 11, 1, 0));

    attempt(pair, OG_DECRYPT, "rsa_pkcs1_implicit_rejection:0", raw_block(PLAIN_BYTES));
    og_pair_free(pair);
}

static void tls_premaster_secrets(void)
{
    struct og_pair pair = plain_pair();
    struct og_work before = og_work_so_far(og_subject);
    struct og_bytes secret = og_seeded_bytes(&seed, 48);

    secret.data[0] = secret.data[1] = 3;
    struct og_bytes sealed = succeed(pair, OG_ENCRYPT, "", secret);
    struct og_bytes opened = succeed(pair, OG_DECRYPT, "tls:0x303", sealed);
    CU_ASSERT(og_bytes_equal(&opened, &secret));

    /* A wrong version or bad padding gives a random secret, and no error. */
    opened = succeed(pair, OG_DECRYPT, "tls:0x302", sealed);
    CU_ASSERT(opened.length == secret.length && !og_bytes_equal(&opened, &secret));
    CU_ASSERT_EQUAL(succeed(pair, OG_DECRYPT, "tls:0x303", raw_block(PLAIN_BYTES)).length, 48);
    opened = succeed(pair, OG_DECRYPT, "tls:0x302 tls-negotiated-version:771", sealed);
    CU_ASSERT(og_bytes_equal(&opened, &secret));
    CU_ASSERT(did(before, 4, 1, 0));
    og_pair_free(pair);
}

static void key_encapsulation(void)
{
    struct og_pair pair = plain_pair();
    struct og_work before = og_work_so_far(og_subject);
    struct og_bytes both = succeed(pair, OG_ENCAPSULATE, "operation:RSASVE", raw_block(1));

    CU_ASSERT_EQUAL(both.length, 2 * (size_t)PLAIN_BYTES);
    both.length = PLAIN_BYTES;
    struct og_bytes secret = succeed(pair, OG_DECAPSULATE, "operation:RSASVE", both);
    CU_ASSERT(memcmp(secret.data, both.data + PLAIN_BYTES, PLAIN_BYTES) == 0);
    CU_ASSERT(did(before, 1, 1, 0));
    og_pair_free(pair);
}

static const enum og_kind transforms[] = {OG_SIGN, OG_RECOVER, OG_ENCRYPT, OG_DECRYPT};

static void operands_at_the_edges(void)
{
    RSA *rsa = og_test_key(1024, 1024, OG_PRIME_RANDOM, RSA_F4, 0);
    struct og_bytes good[4] = {{PLAIN_BYTES, {0}}, {PLAIN_BYTES, {0}}};
    struct og_bytes bad[3];

    good[1].data[PLAIN_BYTES - 1] = 1;
    good[2].length = (size_t)BN_bn2binpad(RSA_get0_p(rsa), good[2].data, PLAIN_BYTES);
    bad[0].length = (size_t)BN_bn2binpad(RSA_get0_n(rsa), bad[0].data, PLAIN_BYTES);
    good[3] = bad[1] = bad[2] = bad[0];
    good[3].data[PLAIN_BYTES - 1]--;
    memset(bad[1].data + 100, 0xff, PLAIN_BYTES - 100);
    memset(bad[2].data, 0xff, PLAIN_BYTES);

    struct og_pair pair = pair_of(rsa);
    struct og_work before = og_work_so_far(og_subject);
    for (size_t k = 0; k < OG_COUNT(transforms); k++) {
        for (size_t i = 0; i < OG_COUNT(good); i++)
            CU_ASSERT_EQUAL(succeed(pair, transforms[k], RAW, good[i]).length, PLAIN_BYTES);
        for (size_t i = 0; i < OG_COUNT(bad); i++)
            CU_ASSERT(attempt(pair, transforms[k], RAW, bad[i])->errors[0] != '\0');
    }
    CU_ASSERT(did(before, 2 * OG_COUNT(good), 2 * OG_COUNT(good), 0));
    og_pair_free(pair);
}

static void operands_of_every_length_and_padding(void)
{
    static const char *const paddings[] = {"", RAW, "rsa_padding_mode:x931",
                                           "rsa_padding_mode:oaep", "rsa_padding_mode:pss"};
    static const size_t lengths[] = {0, 1, 32, 245, 246, 254, 255, 256, 257, 2100};
    struct og_pair pair = plain_pair();
    struct og_work before = og_work_so_far(og_subject);

    for (size_t k = 0; k < OG_COUNT(transforms); k++)
        for (size_t p = 0; p < OG_COUNT(paddings); p++)
            for (size_t i = 0; i < OG_COUNT(lengths); i++)
                attempt(pair, transforms[k], paddings[p], raw_block(lengths[i]));
    struct og_work after = og_work_so_far(og_subject);
    CU_ASSERT(after.device_private > before.device_private + 20);
    CU_ASSERT(after.device_public > before.device_public + 20);
    CU_ASSERT_EQUAL(after.cpu, before.cpu);
    og_pair_free(pair);
}

static void results_that_begin_with_zeros(void)
{
    struct og_pair pair = plain_pair();
    struct og_work before = og_work_so_far(og_subject);
    struct og_bytes small = og_seeded_bytes(&seed, PLAIN_BYTES);

    memset(small.data, 0, 40);
    round_trip(pair, OG_ENCRYPT, RAW, small);
    round_trip(pair, OG_SIGN, RAW, small);
    struct og_bytes signature = succeed(pair, OG_SIGN, RAW, succeed(pair, OG_RECOVER, RAW, small));
    CU_ASSERT(og_bytes_equal(&signature, &small));
    CU_ASSERT(did(before, 3, 3, 0));
    og_pair_free(pair);
}

static void size_queries_short_buffers_and_in_place(void)
{
    struct og_pair pair = plain_pair();
    struct og_work before = og_work_so_far(og_subject);
    unsigned public_operations = 2;

    for (size_t k = 0; k < OG_COUNT(transforms); k++) {
        struct og_call call = {.kind = transforms[k], .options = RAW, .size_query = true};
        call.input = raw_block(PLAIN_BYTES);
        CU_ASSERT_EQUAL(compare(pair, &call)->output.length, PLAIN_BYTES);
        call.size_query = false;
        call.in_place = true;
        CU_ASSERT_EQUAL(compare(pair, &call)->status, 1);
        /* Some versions of OpenSSL do not look at the room in public operations. */
        call.room = PLAIN_BYTES - 1;
        if (call.kind != OG_RECOVER && compare(pair, &call)->status > 0) {
            CU_ASSERT_EQUAL(call.kind, OG_ENCRYPT);
            public_operations++;
        }
    }
    CU_ASSERT(did(before, 2, public_operations, 0));
    og_pair_free(pair);
}

/* Four private operations and six public ones. Frees `rsa`. */
static void exercise(RSA *rsa)
{
    size_t size = (size_t)RSA_size(rsa);
    struct og_pair pair = pair_of(rsa);

    sign_and_verify(pair, "SHA1", "");
    sign_and_verify(pair, "SHA1", "rsa_padding_mode:pss");
    round_trip(pair, OG_ENCRYPT, "", og_seeded_bytes(&seed, 20));
    round_trip(pair, OG_ENCRYPT, RAW, raw_block(size));
    og_pair_free(pair);
}

static void keys_of_every_shape_reach_the_device(void)
{
    static const struct {
        int p_bits, q_bits;
        uint64_t e;
    } shapes[] = {
        {512, 512, RSA_F4},   {513, 512, RSA_F4},   {1024, 1023, RSA_F4},
        {1024, 1024, 3},      {1024, 1024, 17},     {1024, 1024, 0xffffffffffffffc5},
        {1000, 1048, RSA_F4}, {1048, 1000, RSA_F4}, {1536, 1536, RSA_F4},
        {2048, 2048, RSA_F4}, {4096, 4096, RSA_F4},
    };

    script_randomness();
    for (size_t i = 0; i < OG_COUNT(shapes); i++) {
        struct og_work before = og_work_so_far(og_subject);
        exercise(og_test_key(shapes[i].p_bits, shapes[i].q_bits, OG_PRIME_RANDOM, shapes[i].e, 0));
        CU_ASSERT(did(before, 4, 6, 0));
    }
}

static RSA *generated(int bits, int primes, const char *e_in_hex)
{
    RSA *rsa = RSA_new();
    BIGNUM *e = NULL;

    CU_ASSERT(BN_hex2bn(&e, e_in_hex) && RSA_generate_multi_prime_key(rsa, bits, primes, e, NULL));
    BN_free(e);
    return rsa;
}

static RSA *without_primes(void)
{
    RSA *whole = og_test_key(1024, 1024, OG_PRIME_RANDOM, RSA_F4, 0);
    RSA *bare = RSAPublicKey_dup(whole);

    RSA_set0_key(bare, NULL, NULL, BN_dup(RSA_get0_d(whole)));
    RSA_free(whole);
    return bare;
}

static RSA *with_wrong_coefficient(void)
{
    RSA *rsa = og_test_key(1024, 1024, OG_PRIME_RANDOM, RSA_F4, 1);
    RSA_set0_crt_params(rsa, NULL, NULL, BN_dup(RSA_get0_dmp1(rsa)));
    return rsa;
}

static void exercise_on_cpu(RSA *rsa, const char *reason, uint64_t operations)
{
    script_randomness();
    struct og_work before = og_work_so_far(og_subject);
    uint64_t counted = og_counter(og_subject, reason);

    exercise(rsa);
    struct og_work after = og_work_so_far(og_subject);
    CU_ASSERT_EQUAL(after.device_private, before.device_private);
    CU_ASSERT(og_counter(og_subject, reason) >= counted + operations);
    CU_ASSERT_EQUAL(after.cpu + after.device_public, before.cpu + before.device_public + 10);
}

static void other_keys_stay_on_the_cpu_and_say_why(void)
{
    exercise_on_cpu(generated(512, 2, "10001"), "cpu_key_unsupported", 10);
    exercise_on_cpu(generated(1024, 2, "10000000000000000000000000000000d"), "cpu_key_unsupported",
                    10);
    exercise_on_cpu(generated(1536, 3, "10001"), "cpu_key_multi_prime", 4);
    exercise_on_cpu(without_primes(), "cpu_key_without_primes", 4);
    exercise_on_cpu(with_wrong_coefficient(), "cpu_key_refused", 4);
}

static void public_keys_that_openssl_limits(void)
{
    static const struct {
        int n_bits, e_bits;
        bool odd;
    } shapes[] = {
        {2048, 17, true},  {2048, 17, false}, {2048, 2049, true}, {4096, 65, true},
        {16384, 17, true}, {16392, 17, true}, {2048, 1, true},    {24, 2, true},
    };

    for (size_t i = 0; i < OG_COUNT(shapes); i++) {
        RSA *rsa = RSA_new();
        struct og_bytes bytes = og_seeded_bytes(&seed, (size_t)shapes[i].n_bits / 8);
        bytes.data[0] |= 0x80;
        bytes.data[bytes.length - 1] = shapes[i].odd;
        BIGNUM *e = BN_new();
        CU_ASSERT(BN_set_bit(e, 0) && BN_set_bit(e, shapes[i].e_bits - 1));
        RSA_set0_key(rsa, BN_bin2bn(bytes.data, (int)bytes.length, NULL), e, NULL);

        struct og_pair pair = pair_of(rsa);
        attempt(pair, OG_RECOVER, RAW, raw_block(bytes.length));
        attempt(pair, OG_ENCRYPT, RAW, raw_block(bytes.length));
        attempt(pair, OG_ENCRYPT, "", raw_block(8));
        if (i == 0) {
            CU_ASSERT(attempt(pair, OG_SIGN, "", raw_block(20))->status <= 0);
            CU_ASSERT(attempt(pair, OG_DECRYPT, "", raw_block(bytes.length))->status <= 0);
        }
        og_pair_free(pair);
    }
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(pkcs1_signatures_with_each_digest),
        OG_TEST(pss_with_each_salt_and_mask),
        OG_TEST(x931_signatures),
        OG_TEST(encryption_with_each_padding),
        OG_TEST(ciphertexts_with_bad_padding),
        OG_TEST(tls_premaster_secrets),
        OG_TEST(key_encapsulation),
        OG_TEST(operands_at_the_edges),
        OG_TEST(operands_of_every_length_and_padding),
        OG_TEST(results_that_begin_with_zeros),
        OG_TEST(size_queries_short_buffers_and_in_place),
        OG_TEST(keys_of_every_shape_reach_the_device),
        OG_TEST(other_keys_stay_on_the_cpu_and_say_why),
        OG_TEST(public_keys_that_openssl_limits),
    };
    return og_provider_test_main("differential", tests, OG_COUNT(tests));
}
