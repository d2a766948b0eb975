/* Where the salts, seeds and padding bytes of large batches come from, and that none repeats. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/rand.h>

#include "tests/batch/rig.h"
#include "tests/service/rig.h"

enum {
    WIDTH = 128,
    DIGEST_BYTES = 32,
    /* Enough that each thread pads in a context of its own, and refills its reserve. */
    COUNT = 300,
    SCRIPT_BYTES = 1 << 16,
    /* More than there are library contexts. */
    CALLERS = 20,
};

static const ossl_gpu_rsa_padding pss = {RSA_PKCS1_PSS_PADDING, "SHA256", NULL, 33};
static const ossl_gpu_rsa_padding oaep = {RSA_PKCS1_OAEP_PADDING, "SHA256", NULL, 0};
static const ossl_gpu_rsa_padding pkcs1 = {RSA_PKCS1_PADDING, NULL, NULL, 0};
static const ossl_gpu_rsa_padding *const paddings[] = {&pss, &oaep, &pkcs1};

static ossl_gpu *gpu;
static EVP_PKEY *key;
static uint8_t script[SCRIPT_BYTES];
static OSSL_LIB_CTX *scripted;
static cpu_set_t usual_cores;

static ossl_gpu_status perform(const ossl_gpu_rsa_padding *padding, struct og_test_batch *batch)
{
    return (padding == &pss ? ossl_gpu_rsa_sign : ossl_gpu_rsa_encrypt)(
        gpu, key, padding, batch->messages, batch->count);
}

static void begin(const char *offload)
{
    og_rig_prepare();
    CU_ASSERT_FATAL(og_rig_start(OG_SERVICE_READY));
    gpu = og_test_context(og_rig.socket, offload);
    key = og_test_pkey(8 * WIDTH, RSA_F4, 0);
}

static void end(void)
{
    ossl_gpu_close(gpu);
    EVP_PKEY_free(key);
    CU_ASSERT(og_rig_stop());
}

static void play(EVP_RAND_CTX *generator, uint8_t *bytes, size_t length)
{
    OSSL_PARAM params[] = {
        OSSL_PARAM_octet_string(OSSL_RAND_PARAM_TEST_ENTROPY, bytes, length),
        OSSL_PARAM_END,
    };

    CU_ASSERT_FATAL(generator != NULL && EVP_RAND_CTX_set_params(generator, params));
}

/* On one core a call starts no threads, so the caller's generator serves the messages in order. */
static void begin_scripted(const char *offload)
{
    uint64_t seed = 5;
    cpu_set_t one_core;

    begin(offload);
    CPU_ZERO(&one_core);
    CPU_SET(sched_getcpu(), &one_core);
    CU_ASSERT_FATAL(sched_getaffinity(0, sizeof(usual_cores), &usual_cores) == 0 &&
                    sched_setaffinity(0, sizeof(one_core), &one_core) == 0);
    scripted = OSSL_LIB_CTX_new();
    CU_ASSERT_FATAL(RAND_set_DRBG_type(scripted, "TEST-RAND", NULL, NULL, NULL));
    OSSL_LIB_CTX_set0_default(scripted);
    og_test_random_bytes(&seed, script, sizeof(script));
    play(RAND_get0_private(scripted), script, sizeof(script)); /* for blinding */
    play(RAND_get0_public(scripted), script, sizeof(script));
}

static void end_scripted(void)
{
    CU_ASSERT_PTR_EQUAL(OSSL_LIB_CTX_set0_default(OSSL_LIB_CTX_get0_global_default()), scripted);
    end();
    OSSL_LIB_CTX_free(scripted);
    sched_setaffinity(0, sizeof(usual_cores), &usual_cores);
}

static bool equals_openssls(const ossl_gpu_rsa_padding *padding, const struct og_test_batch *batch)
{
    const bool signs = padding == &pss;
    EVP_PKEY_CTX *context =
        og_test_reference(key, signs ? EVP_PKEY_sign_init : EVP_PKEY_encrypt_init, padding);
    bool same = context != NULL;

    for (size_t i = 0; same && i < batch->count; i++) {
        uint8_t theirs[WIDTH];
        size_t size = sizeof(theirs);
        same = (signs ? EVP_PKEY_sign : EVP_PKEY_encrypt)(context, theirs, &size, batch->inputs[i],
                                                          DIGEST_BYTES) > 0 &&
               memcmp(theirs, batch->outputs[i], WIDTH) == 0;
    }
    EVP_PKEY_CTX_free(context);
    return same;
}

/* Where the public generator stands in the script. */
static size_t bytes_drawn(void)
{
    uint8_t next[16];

    CU_ASSERT_FATAL(RAND_bytes(next, sizeof(next)) > 0);
    const uint8_t *place = memmem(script, sizeof(script), next, sizeof(next));
    CU_ASSERT_FATAL(place != NULL);
    return (size_t)(place - script);
}

static void compare_with_openssl(const ossl_gpu_rsa_padding *padding)
{
    static uint8_t used[SCRIPT_BYTES];
    struct og_test_batch batch = og_test_batch_new(COUNT, DIGEST_BYTES);
    size_t length = 0;

    play(RAND_get0_public(scripted), script, sizeof(script));
    CU_ASSERT_EQUAL(perform(padding, &batch), OSSL_GPU_OK);
    /* A draw for each message would end elsewhere. */
    CU_ASSERT_EQUAL(bytes_drawn() % 1024, 0);
    for (size_t i = 0; i < sizeof(script); i++)
        if (padding != &pkcs1 || script[i] != 0)
            used[length++] = script[i];
    play(RAND_get0_public(scripted), used, length);
    CU_ASSERT(equals_openssls(padding, &batch));
    og_test_batch_free(&batch);
}

static void the_same_random_bytes_give_openssls_results(void)
{
    for (int on_device = 0; on_device < 2; on_device++) {
        begin_scripted(on_device ? "always" : "never");
        for (size_t i = 0; i < OG_COUNT(paddings); i++)
            compare_with_openssl(paddings[i]);
        CU_ASSERT_EQUAL(og_test_count(gpu, "device_rsa_private_ops"), on_device ? COUNT : 0);
        CU_ASSERT_EQUAL(og_test_count(gpu, "device_rsa_public_ops"), on_device ? 2 * COUNT : 0);
        end_scripted();
    }
}

static void without_random_bytes_every_message_fails(void)
{
    begin_scripted("never");
    play(RAND_get0_public(scripted), script, 1);
    for (size_t i = 0; i < OG_COUNT(paddings); i++) {
        struct og_test_batch batch = og_test_batch_new(COUNT, DIGEST_BYTES);
        CU_ASSERT_EQUAL(perform(paddings[i], &batch), OSSL_GPU_SOME_FAILED);
        for (size_t j = 0; j < COUNT; j++)
            CU_ASSERT_NOT_EQUAL(batch.messages[j].status, OSSL_GPU_OK);
        og_test_batch_free(&batch);
    }
    CU_ASSERT_EQUAL(ERR_peek_error(), 0);
    end_scripted();
}

/* OpenSSL's own draws replace a zero later, and so give other results than the reserve does. */
static void under_fips_the_hosts_context_pads(void)
{
    struct og_test_batch batch = og_test_batch_new(COUNT, DIGEST_BYTES);

    begin_scripted("never");
    CU_ASSERT(EVP_default_properties_enable_fips(scripted, 1));
    CU_ASSERT_EQUAL(perform(&pkcs1, &batch), OSSL_GPU_OK);
    CU_ASSERT(EVP_set_default_properties(scripted, NULL));
    play(RAND_get0_public(scripted), script, sizeof(script));
    CU_ASSERT(equals_openssls(&pkcs1, &batch));
    og_test_batch_free(&batch);
    end_scripted();
}

/* One message under one key, so two results are equal only if their random bytes are. */
typedef uint8_t results[OG_COUNT(paddings)][COUNT][WIDTH];

static bool pad_one_message_often(results *into)
{
    struct og_test_batch batch = og_test_batch_new(COUNT, DIGEST_BYTES);
    bool good = true;

    for (size_t i = 0; i < OG_COUNT(paddings); i++) {
        for (size_t j = 0; j < COUNT; j++) {
            batch.messages[j].input = batch.inputs[0];
            batch.messages[j].output = (*into)[i][j];
            batch.messages[j].output_length = WIDTH;
        }
        good &= perform(paddings[i], &batch) == OSSL_GPU_OK;
    }
    og_test_batch_free(&batch);
    return good;
}

static int compare_results(const void *one, const void *other)
{
    return memcmp(one, other, WIDTH);
}

static bool all_differ(void *all, size_t bytes)
{
    const uint8_t *sorted = all;

    qsort(all, bytes / WIDTH, WIDTH, compare_results);
    for (size_t i = WIDTH; i < bytes; i += WIDTH)
        if (compare_results(sorted + i - WIDTH, sorted + i) == 0)
            return false;
    return true;
}

static pthread_barrier_t barrier;

/* Ends only after the context has closed, and the library contexts that it used are freed. */
static void *call_and_linger(void *into)
{
    pthread_barrier_wait(&barrier);
    bool good = pad_one_message_often(into);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return good ? into : NULL;
}

static void threads_share_no_random_bytes(void)
{
    static results all[CALLERS];
    pthread_t threads[CALLERS];
    void *good;

    begin("always");
    pthread_barrier_init(&barrier, NULL, CALLERS + 1);
    for (size_t i = 0; i < CALLERS; i++)
        CU_ASSERT_FATAL(pthread_create(&threads[i], NULL, call_and_linger, &all[i]) == 0);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    CU_ASSERT_EQUAL(og_test_count(gpu, "device_rsa_private_ops"), CALLERS * COUNT);
    end();
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < CALLERS; i++)
        CU_ASSERT(pthread_join(threads[i], &good) == 0 && good != NULL);
    pthread_barrier_destroy(&barrier);
    CU_ASSERT(all_differ(all, sizeof(all)));
}

static void calls_and_children_share_no_random_bytes(void)
{
    const size_t bytes = 4 * sizeof(results);
    results *all = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    CU_ASSERT_FATAL(all != MAP_FAILED);
    gpu = og_test_context("@unused", "never");
    key = og_test_pkey(8 * WIDTH, RSA_F4, 0);
    CU_ASSERT(pad_one_message_often(&all[0]));
    for (size_t i = 1; i <= 2; i++) {
        int status = -1;
        pid_t child = fork();
        if (child == 0)
            _exit(!pad_one_message_often(&all[i]));
        CU_ASSERT(waitpid(child, &status, 0) == child && status == 0);
    }
    CU_ASSERT(pad_one_message_often(&all[3]));
    CU_ASSERT(all_differ(all, bytes));
    munmap(all, bytes);
    ossl_gpu_close(gpu);
    EVP_PKEY_free(key);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(the_same_random_bytes_give_openssls_results),
        OG_TEST(without_random_bytes_every_message_fails),
        OG_TEST(under_fips_the_hosts_context_pads),
        OG_TEST(threads_share_no_random_bytes),
        OG_TEST(calls_and_children_share_no_random_bytes),
    };

    return og_test_main("batch_randomness", tests, OG_COUNT(tests));
}
