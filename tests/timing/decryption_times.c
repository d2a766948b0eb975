/* EVP_PKEY_decrypt through gpu.so and a service, by what the ciphertext holds. */
#include <pthread.h>
#include <string.h>

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/prov_ssl.h>

#include "base/wait.h"
#include "tests/provider/harness.h"
#include "tests/support/keys.h"
#include "tests/timing/experiment.h"

enum group {
    VALID,
    INVALID,       /* a random number as long as the modulus */
    LEADING_ZEROS, /* one half as long */
    GROUPS,
};

enum {
    PREMASTER_BYTES = 48,
    CIPHERTEXTS = 1024 * GROUPS,
};

/* The groups lie mixed in one table, so that none has memory or cache lines to itself. */
struct ciphertext {
    enum group group;
    size_t message_length;
    uint8_t message[OG_BACKEND_NUMBER_BYTES];
    uint8_t bytes[OG_BACKEND_NUMBER_BYTES];
};

struct run {
    const struct og_plan *plan;
    size_t length;
    struct og_pair keys[2]; /* of the VALID group, and of the others */
    struct ciphertext ciphertexts[CIPHERTEXTS];
};

struct caller {
    pthread_t thread;
    const struct run *run;
    uint64_t seed;
    struct og_timing *times;
    size_t count;
};

/* Without a leak there is one key, and the callers have one context each. */
static size_t key_index(const struct run *run, enum group group)
{
    return (size_t)(run->plan->leaky & (group != VALID));
}

static void encrypt(const struct run *run, struct ciphertext *made, uint64_t *seed)
{
    EVP_PKEY *key = run->keys[key_index(run, made->group)].reference;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(og_reference, key, NULL);
    int padding =
        run->plan->variant == RSA_PKCS1_OAEP_PADDING ? RSA_PKCS1_OAEP_PADDING : RSA_PKCS1_PADDING;
    uint8_t number[OG_BACKEND_NUMBER_BYTES];
    size_t length = sizeof(made->bytes);
    bool valid = made->group == VALID;

    og_test_random_bytes(seed, made->message, run->length);
    made->message[0] = made->message[1] = TLS1_2_VERSION & 0xff;
    og_test_random_bytes(seed, number, run->length);
    number[0] = number[0] % 127 + 1;
    if (made->group == LEADING_ZEROS)
        memset(number, 0, run->length / 2);
    og_insist(EVP_PKEY_encrypt_init(context) == 1 &&
                  EVP_PKEY_CTX_set_rsa_padding(context, valid ? padding : RSA_NO_PADDING) == 1 &&
                  EVP_PKEY_encrypt(context, made->bytes, &length, valid ? made->message : number,
                                   valid ? made->message_length : run->length) == 1,
              "OpenSSL cannot encrypt");
    EVP_PKEY_CTX_free(context);
}

static EVP_PKEY_CTX *open_decryption(OSSL_LIB_CTX *library, EVP_PKEY *key, int padding)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(library, key, NULL);
    unsigned version = TLS1_2_VERSION;
    const OSSL_PARAM settings[] = {
        OSSL_PARAM_int(OSSL_ASYM_CIPHER_PARAM_PAD_MODE, &padding),
        OSSL_PARAM_uint(OSSL_ASYM_CIPHER_PARAM_TLS_CLIENT_VERSION, &version),
        OSSL_PARAM_END,
    };

    og_insist(EVP_PKEY_decrypt_init_ex(context, settings) == 1, "OpenSSL refuses the padding");
    return context;
}

/*
 * With implicit rejection, OpenSSL answers bad PKCS#1 v1.5 padding with a made-up message, and
 * takes time by the length that it returns. The caller is given that length, so it is no secret,
 * and valid messages must have the same lengths or the groups would differ by that alone.
 */
static size_t answer_length(const struct run *run, const struct ciphertext *invalid)
{
    EVP_PKEY *key = run->keys[key_index(run, invalid->group)].reference;
    EVP_PKEY_CTX *context = open_decryption(og_reference, key, run->plan->variant);
    uint8_t plain[OG_BACKEND_NUMBER_BYTES];
    size_t length = sizeof(plain);
    bool answered = EVP_PKEY_decrypt(context, plain, &length, invalid->bytes, run->length) == 1;

    ERR_clear_error();
    EVP_PKEY_CTX_free(context);
    return answered ? length : PREMASTER_BYTES;
}

static void encrypt_one_of_each(const struct run *run, struct ciphertext made[GROUPS],
                                uint64_t *seed)
{
    for (enum group group = VALID; group < GROUPS; group++)
        made[group] = (struct ciphertext){.group = group, .message_length = PREMASTER_BYTES};
    encrypt(run, &made[INVALID], seed);
    encrypt(run, &made[LEADING_ZEROS], seed);
    made[VALID].message_length = answer_length(run, &made[INVALID]);
    encrypt(run, &made[VALID], seed);
}

static void *call(void *argument)
{
    struct caller *caller = argument;
    const struct run *run = caller->run;
    EVP_PKEY_CTX *contexts[] = {
        open_decryption(og_subject, run->keys[0].subject, run->plan->variant),
        open_decryption(og_subject, run->keys[1].subject, run->plan->variant)};
    uint8_t plain[OG_BACKEND_NUMBER_BYTES];

    for (size_t i = 0; i < caller->count; i++) {
        struct ciphertext sent = run->ciphertexts[og_test_random(&caller->seed) % CIPHERTEXTS];
        EVP_PKEY_CTX *context = contexts[key_index(run, sent.group)];
        size_t length = sizeof(plain);

        memset(plain, 0, run->length);
        uint64_t began_ns = og_now_ns();
        int status = EVP_PKEY_decrypt(context, plain, &length, sent.bytes, run->length);
        caller->times[i] = (struct og_timing){og_now_ns() - began_ns, sent.group};

        bool recovered = status == 1 && length == sent.message_length &&
                         memcmp(plain, sent.message, length) == 0;
        og_insist(recovered == (sent.group == VALID), "a result is wrong");
        ERR_clear_error();
    }
    EVP_PKEY_CTX_free(contexts[0]);
    EVP_PKEY_CTX_free(contexts[1]);
    OPENSSL_thread_stop();
    return NULL;
}

static void call_side_by_side(const struct run *run, uint64_t seed, struct og_timing *times,
                              size_t count)
{
    struct caller callers[OG_SIDE_BY_SIDE];
    struct og_work before = og_work_so_far(og_subject);

    for (size_t i = 0; i < OG_SIDE_BY_SIDE; i++) {
        size_t first = count * i / OG_SIDE_BY_SIDE;
        callers[i] = (struct caller){.run = run,
                                     .seed = og_test_random(&seed),
                                     .times = times + first,
                                     .count = count * (i + 1) / OG_SIDE_BY_SIDE - first};
        og_insist(pthread_create(&callers[i].thread, NULL, call, &callers[i]) == 0,
                  "a thread did not start");
    }
    for (size_t i = 0; i < OG_SIDE_BY_SIDE; i++)
        pthread_join(callers[i].thread, NULL);
    og_insist(og_work_since_is(og_subject, before, (struct og_work){.device_private = count}),
              "the device did not do all the work");
}

void og_time_decryptions(const struct og_plan *plan, struct og_timing *times, size_t count)
{
    static struct run run;
    int half = plan->bits / 2;
    uint64_t seed = plan->seed;

    og_reference = og_library_without_gpu("");
    og_subject = og_library_on_socket(plan->socket);
    run.plan = plan;
    run.length = (size_t)plan->bits / 8;
    run.keys[0] =
        og_pair_of(og_test_key(half, half, OG_PRIME_RANDOM, plan->leaky ? OG_LEAKY_E : RSA_F4, 0));
    run.keys[1] = og_pair_of(og_test_key(half, half, OG_PRIME_RANDOM, RSA_F4, 0));
    for (size_t i = 0; i < CIPHERTEXTS; i += GROUPS)
        encrypt_one_of_each(&run, &run.ciphertexts[i], &seed);

    call_side_by_side(&run, seed, times, count);
    og_pair_free(run.keys[0]);
    og_pair_free(run.keys[1]);
    OSSL_LIB_CTX_free(og_subject);
    OSSL_LIB_CTX_free(og_reference);
}
