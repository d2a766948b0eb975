#include "tools/bench/keys.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/core_names.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/rsa.h>

#include "base/cores.h"

enum {
    MOST_THREADS = 64,
    LARGEST_TRIAL_DIVISOR = 4095,
};

/* Key i has the first factor i % side and the second factor i / side. */
struct workshop {
    struct og_bench_keys *set;
    size_t side;
    BIGNUM *_Atomic *primes; /* `side` first factors, then as many second ones */
    atomic_size_t next_key;
    atomic_bool failed;
};

EVP_PKEY *og_bench_key_import(OSSL_LIB_CTX *library, const struct og_bench_key *key)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(library, "RSA", NULL);
    EVP_PKEY *imported = NULL;

    if (context != NULL && EVP_PKEY_fromdata_init(context) > 0)
        EVP_PKEY_fromdata(context, &imported, EVP_PKEY_KEYPAIR, key->numbers);
    EVP_PKEY_CTX_free(context);
    return imported;
}

static EVP_PKEY_CTX *new_context(OSSL_LIB_CTX *library, EVP_PKEY *key, int (*init)(EVP_PKEY_CTX *),
                                 bool is_cipher)
{
    EVP_PKEY_CTX *context = key == NULL ? NULL : EVP_PKEY_CTX_new_from_pkey(library, key, NULL);

    if (context != NULL && init(context) > 0 &&
        (is_cipher ? EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_OAEP_PADDING)
                   : EVP_PKEY_CTX_set_signature_md(context, EVP_sha256())) > 0)
        return context;
    EVP_PKEY_CTX_free(context);
    return NULL;
}

EVP_PKEY_CTX *og_bench_context_new(OSSL_LIB_CTX *library, EVP_PKEY *key,
                                   enum og_bench_operation operation)
{
    static int (*const inits[])(EVP_PKEY_CTX *) = {
        [OG_BENCH_SIGN] = EVP_PKEY_sign_init,
        [OG_BENCH_VERIFY] = EVP_PKEY_verify_init,
        [OG_BENCH_DECRYPT] = EVP_PKEY_decrypt_init,
    };

    return new_context(library, key, inits[operation], operation == OG_BENCH_DECRYPT);
}

bool og_bench_operate(EVP_PKEY_CTX *context, enum og_bench_operation operation,
                      const struct og_bench_sample *sample)
{
    const uint8_t *message = sample->message, *block = sample->block;
    uint8_t output[OG_NUMBER_BYTES];
    size_t length = sizeof(output);

    if (operation == OG_BENCH_VERIFY)
        return EVP_PKEY_verify(context, block, sample->block_bytes, message,
                               OG_BENCH_MESSAGE_BYTES) == 1;
    /* The stack may still hold the right answer from an earlier operation. */
    memset(output, 0, sample->block_bytes);
    if (operation == OG_BENCH_SIGN)
        return EVP_PKEY_sign(context, output, &length, message, OG_BENCH_MESSAGE_BYTES) > 0 &&
               length == sample->block_bytes && memcmp(output, block, length) == 0;
    return EVP_PKEY_decrypt(context, output, &length, block, sample->block_bytes) > 0 &&
           length == OG_BENCH_MESSAGE_BYTES && memcmp(output, message, length) == 0;
}

static bool make_samples(struct og_bench_key *key, enum og_bench_operation operation)
{
    bool is_cipher = operation == OG_BENCH_DECRYPT;
    EVP_PKEY *imported = og_bench_key_import(NULL, key);
    EVP_PKEY_CTX *context = new_context(
        NULL, imported, is_cipher ? EVP_PKEY_encrypt_init : EVP_PKEY_sign_init, is_cipher);
    bool made = context != NULL;

    for (size_t i = 0; made && i < OG_BENCH_SAMPLES; i++) {
        struct og_bench_sample *sample = &key->samples[i];
        sample->block_bytes = sizeof(sample->block);
        made = RAND_bytes(sample->message, OG_BENCH_MESSAGE_BYTES) > 0 &&
               (is_cipher ? EVP_PKEY_encrypt : EVP_PKEY_sign)(context, sample->block,
                                                              &sample->block_bytes, sample->message,
                                                              OG_BENCH_MESSAGE_BYTES) > 0;
    }
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(imported);
    return made;
}

/* OpenSSL's own test takes seconds at these sizes; Fermat's is enough for a key that is timed. */
static bool is_suitable_prime(const BIGNUM *candidate, BIGNUM *scratch, BN_CTX *context)
{
    for (BN_ULONG divisor = 3; divisor <= LARGEST_TRIAL_DIVISOR; divisor += 2)
        if (BN_mod_word(candidate, divisor) == 0)
            return false;
    return BN_mod_word(candidate, RSA_F4) != 1 &&
           BN_mod_exp_mont_word(scratch, 3, candidate, candidate, context, NULL) &&
           BN_is_word(scratch, 3);
}

/* All threads look for the same prime, so that even a single one is found quickly. */
static void *find_primes(void *argument)
{
    struct workshop *workshop = argument;
    BN_CTX *context = BN_CTX_new();
    BIGNUM *candidate = BN_new(), *scratch = BN_new();

    for (size_t i = 0; i < 2 * workshop->side && !workshop->failed;) {
        int bits = (int)(workshop->set->bits + (i < workshop->side)) / 2;
        BIGNUM *none = NULL;

        if (workshop->primes[i] != NULL)
            i++;
        else if (!context || !candidate || !scratch ||
                 !BN_rand(candidate, bits, BN_RAND_TOP_TWO, BN_RAND_BOTTOM_ODD))
            workshop->failed = true;
        else if (is_suitable_prime(candidate, scratch, context) &&
                 atomic_compare_exchange_strong(&workshop->primes[i], &none, candidate))
            candidate = BN_new();
    }
    BN_free(candidate);
    BN_free(scratch);
    BN_CTX_free(context);
    return NULL;
}

static OSSL_PARAM *key_numbers(const BIGNUM *p, const BIGNUM *q, BN_CTX *context)
{
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    OSSL_PARAM *numbers = NULL;

    BN_CTX_start(context);
    BIGNUM *n = BN_CTX_get(context), *e = BN_CTX_get(context), *d = BN_CTX_get(context);
    BIGNUM *dp = BN_CTX_get(context), *dq = BN_CTX_get(context), *qinv = BN_CTX_get(context);
    BIGNUM *p_order = BN_CTX_get(context), *q_order = BN_CTX_get(context);
    BIGNUM *order = BN_CTX_get(context);
    if (builder && order && BN_set_word(e, RSA_F4) && BN_mul(n, p, q, context) &&
        BN_sub(p_order, p, BN_value_one()) && BN_sub(q_order, q, BN_value_one()) &&
        BN_mul(order, p_order, q_order, context) && BN_mod_inverse(d, e, order, context) &&
        BN_mod(dp, d, p_order, context) && BN_mod(dq, d, q_order, context) &&
        BN_mod_inverse(qinv, q, p, context) &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, n) &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, e) &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_D, d) &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_FACTOR1, p) &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_FACTOR2, q) &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_EXPONENT1, dp) &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_EXPONENT2, dq) &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_COEFFICIENT1, qinv))
        numbers = OSSL_PARAM_BLD_to_param(builder);
    BN_CTX_end(context);
    OSSL_PARAM_BLD_free(builder);
    return numbers;
}

static void *assemble_keys(void *argument)
{
    struct workshop *workshop = argument;
    BN_CTX *context = BN_CTX_new();
    size_t side = workshop->side;

    for (size_t i; !workshop->failed && (i = workshop->next_key++) < workshop->set->count;) {
        struct og_bench_key *key = &workshop->set->keys[i];
        if (context != NULL)
            key->numbers =
                key_numbers(workshop->primes[i % side], workshop->primes[side + i / side], context);
        if (key->numbers == NULL || !make_samples(key, workshop->set->operation))
            workshop->failed = true;
    }
    BN_CTX_free(context);
    return NULL;
}

static void run_on_all_cores(void *(*work)(void *), struct workshop *workshop)
{
    pthread_t threads[MOST_THREADS];
    unsigned cores = og_core_count(), started = 0;

    while (started + 1 < cores && started < MOST_THREADS &&
           pthread_create(&threads[started], NULL, work, workshop) == 0)
        started++;
    work(workshop);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

static bool allocate_keys(struct og_bench_keys *set, enum og_bench_operation operation,
                          size_t count)
{
    *set = (struct og_bench_keys){operation, 0, count, calloc(count, sizeof(*set->keys))};
    return set->keys != NULL;
}

const char *og_bench_keys_generate(struct og_bench_keys *set, enum og_bench_operation operation,
                                   unsigned bits, size_t count)
{
    struct workshop workshop = {.set = set, .side = 1};

    while (workshop.side * workshop.side < count)
        workshop.side++;
    if (allocate_keys(set, operation, count))
        workshop.primes = calloc(2 * workshop.side, sizeof(*workshop.primes));
    if (workshop.primes == NULL)
        return "out of memory";
    set->bits = bits;
    run_on_all_cores(find_primes, &workshop);
    run_on_all_cores(assemble_keys, &workshop);
    for (size_t i = 0; i < 2 * workshop.side; i++)
        BN_free(workshop.primes[i]);
    free(workshop.primes);
    return workshop.failed ? "OpenSSL could not make the keys" : NULL;
}

static const char *adopt_key(struct og_bench_keys *set, const EVP_PKEY *key)
{
    if (key == NULL)
        return "not a PEM private key, or a wrong pass phrase";
    if (!EVP_PKEY_is_a(key, "RSA"))
        return "not a plain RSA key";
    set->bits = (unsigned)EVP_PKEY_get_bits(key);
    if (set->bits < OG_MIN_MODULUS_BITS || set->bits > 8 * OG_NUMBER_BYTES)
        return "the device serves keys of 1024 to 8192 bits";
    if (EVP_PKEY_todata(key, EVP_PKEY_KEYPAIR, &set->keys->numbers) <= 0 ||
        !make_samples(set->keys, set->operation))
        return "OpenSSL cannot use this key";
    return NULL;
}

const char *og_bench_keys_read(struct og_bench_keys *set, enum og_bench_operation operation,
                               const char *path)
{
    FILE *file = allocate_keys(set, operation, 1) ? fopen(path, "re") : NULL;
    if (file == NULL)
        return strerror(errno);

    EVP_PKEY *key = PEM_read_PrivateKey(file, NULL, NULL, NULL);
    const char *failure = adopt_key(set, key);
    EVP_PKEY_free(key);
    fclose(file);
    return failure;
}

void og_bench_keys_free(struct og_bench_keys *set)
{
    for (size_t i = 0; set->keys != NULL && i < set->count; i++) {
        for (OSSL_PARAM *number = set->keys[i].numbers; number && number->key; number++)
            OPENSSL_cleanse(number->data, number->data_size);
        OSSL_PARAM_free(set->keys[i].numbers);
    }
    free(set->keys);
}
