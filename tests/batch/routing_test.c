/* Which side does a batch, under load and with a device that misbehaves. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/batch/rig.h"
#include "tests/service/fake_backend.h"
#include "tests/service/rig.h"

enum {
    WIDTH = 128,
    CALLERS = 4,
    MANY_KEYS = 9000,
};

static const ossl_gpu_rsa_padding pkcs1 = {RSA_PKCS1_PADDING, "SHA256", NULL, 0};
static const ossl_gpu_rsa_padding raw = {.mode = RSA_NO_PADDING};
static ossl_gpu *gpu;
static EVP_PKEY *key, *cheap_keys[2];

/* Clients avoid a device that is a CPU, and give it minutes to answer. */
static struct og_backend *open_as_gpu(const char *name, unsigned device, char note[OG_NOTE_BYTES])
{
    struct og_backend *backend = og_fake_open(name, device, note);

    if (backend != NULL)
        backend->device_is_cpu = false;
    return backend;
}

static void begin(const char *offload)
{
    og_rig_prepare();
    og_rig.options.open_backend = open_as_gpu;
    og_fake.batch_capacity = 4096;
    CU_ASSERT_FATAL(og_rig_start(OG_SERVICE_READY));
    gpu = og_test_context(og_rig.socket, offload);
}

static void end(void)
{
    ossl_gpu_close(gpu);
    CU_ASSERT(og_rig_stop());
}

static bool signs(size_t count)
{
    struct og_test_batch batch = og_test_batch_new(count, 32);
    bool good = ossl_gpu_rsa_sign(gpu, key, &pkcs1, batch.messages, count) == OSSL_GPU_OK &&
                og_test_all_verify(&batch, key, &pkcs1);

    og_test_batch_free(&batch);
    return good;
}

/* The fake device XORs with the modulus's low byte, so a misplaced answer shows. */
static void *encrypt_cheaply(void *count)
{
    struct og_test_batch batch = og_test_batch_new(*(size_t *)count, WIDTH);
    uint8_t moduli[2][WIDTH];

    for (size_t i = 0; i < 2; i++)
        BN_bn2lebinpad(RSA_get0_n(EVP_PKEY_get0_RSA(cheap_keys[i])), moduli[i], WIDTH);
    for (size_t i = 0; i < batch.count; i++)
        batch.messages[i].key = cheap_keys[i % 3 % 2];
    bool good = ossl_gpu_rsa_encrypt(gpu, NULL, &raw, batch.messages, batch.count) == OSSL_GPU_OK;
    for (size_t i = 0; i < batch.count; i++)
        for (size_t j = 0; j < WIDTH; j++)
            good &= (batch.inputs[i][j] ^ batch.outputs[i][j]) == moduli[i % 3 % 2][0];
    og_test_batch_free(&batch);
    return good ? count : NULL;
}

static void callers_share_more_slots_than_one_connection_has(void)
{
    size_t count = 12000;
    pthread_t threads[CALLERS];
    void *good;

    begin("always");
    og_fake.holds_batches = true;
    for (size_t i = 0; i < CALLERS; i++)
        pthread_create(&threads[i], NULL, encrypt_cheaply, &count);
    for (int waits = 0; waits < 1000 && og_rig_counter("clients") < 2; waits++)
        usleep(10000);
    og_fake.holds_batches = false;
    for (size_t i = 0; i < CALLERS; i++)
        CU_ASSERT(pthread_join(threads[i], &good) == 0 && good != NULL);
    CU_ASSERT(og_rig_counter("clients") > 1);
    CU_ASSERT_EQUAL(og_test_count(gpu, "device_rsa_public_ops"), CALLERS * count);
    CU_ASSERT_EQUAL(og_rig_counter("rsa_public_ops"), CALLERS * count);
    end();
}

static void only_a_large_batch_connects(void)
{
    begin("auto");
    CU_ASSERT(signs(4));
    CU_ASSERT_EQUAL(og_test_count(gpu, "cpu_small_load"), 4);
    CU_ASSERT_EQUAL(og_rig_counter("clients"), 0);
    /* The CPU does not wait for the connection, and may finish a batch before it is there. */
    uint64_t signed_count = 4;
    for (; signed_count < 50000 && og_rig_counter("rsa_private_ops") == 0; signed_count += 1000)
        CU_ASSERT(signs(1000));
    CU_ASSERT(og_rig_counter("rsa_private_ops") > 0);
    CU_ASSERT_EQUAL(og_test_count(gpu, "device_rsa_private_ops") +
                        og_test_count(gpu, "cpu_rsa_private_ops"),
                    signed_count);
    end();
}

static void nobody_waits_for_a_service_that_is_absent_or_starting(void)
{
    og_rig_prepare();
    gpu = og_test_context(og_rig.socket, "always");
    CU_ASSERT(signs(200));
    CU_ASSERT_EQUAL(og_test_count(gpu, "cpu_no_service"), 200);
    ossl_gpu_close(gpu);

    og_fake.holds_open = true;
    CU_ASSERT_FATAL(og_rig_start(OG_SERVICE_STARTING));
    gpu = og_test_context(og_rig.socket, "auto");
    CU_ASSERT(signs(1000));
    CU_ASSERT_EQUAL(og_test_count(gpu, "cpu_no_service"), 1000);
    end();
}

static void the_cpu_redoes_what_the_device_fails_or_holds(void)
{
    begin("always");
    CU_ASSERT(signs(200));
    CU_ASSERT_EQUAL(og_test_count(gpu, "device_rsa_private_ops"), 200);
    og_fake.fails_next_batch = true;
    CU_ASSERT(signs(200));
    CU_ASSERT(og_test_count(gpu, "cpu_device_error") > 0);
    end();

    begin("always");
    og_fake.holds_batches = true;
    CU_ASSERT(signs(200));
    CU_ASSERT_EQUAL(og_test_count(gpu, "cpu_rsa_private_ops"), 200);
    CU_ASSERT(og_test_count(gpu, "cpu_deadline") > 0);
    end();
}

static void *kill_when_busy(void *argument)
{
    const struct og_test_service *service = argument;

    while (og_test_counter(service->socket, "rsa_private_ops") == 0)
        usleep(1000);
    kill(service->pid, SIGKILL);
    return NULL;
}

static void a_fork_and_a_killed_service_lose_nothing(void)
{
    struct og_test_service service = {0};
    pthread_t killer;
    int status = -1;

    CU_ASSERT_FATAL(og_test_service_start(&service));
    gpu = og_test_context(service.socket, "always");
    pthread_create(&killer, NULL, kill_when_busy, &service);
    /* Until the killer has struck. */
    while (og_test_count(gpu, "cpu_rsa_private_ops") == 0)
        CU_ASSERT_FATAL(signs(1000));
    pthread_join(killer, NULL);
    og_test_service_stop(&service);

    CU_ASSERT_FATAL(og_test_service_start(&service));
    for (uint64_t before = og_test_count(gpu, "device_rsa_private_ops");
         og_test_count(gpu, "device_rsa_private_ops") == before;)
        CU_ASSERT_FATAL(signs(10));
    pid_t child = fork();
    if (child == 0)
        _exit(!signs(100) || og_test_count(gpu, "device_rsa_private_ops") != 100);
    CU_ASSERT(signs(100));
    CU_ASSERT(waitpid(child, &status, 0) == child && status == 0);
    ossl_gpu_close(gpu);
    og_test_service_stop(&service);
}

static void a_forgotten_key_leaves_the_device(void)
{
    begin("always");
    CU_ASSERT(signs(2));
    CU_ASSERT(og_await_value(&og_fake.keys, 1));
    ossl_gpu_rsa_forget(gpu, key);
    CU_ASSERT(og_await_value(&og_fake.keys, 0));
    CU_ASSERT(signs(2));
    CU_ASSERT_EQUAL(og_test_count(gpu, "device_rsa_private_ops"), 4);
    end();
}

static void there_may_be_more_keys_than_the_context_keeps(void)
{
    struct og_test_batch batch = og_test_batch_new(MANY_KEYS, WIDTH);
    uint8_t expected[WIDTH];

    gpu = og_test_context("@unused", "never");
    for (size_t i = 0; i < MANY_KEYS; i++) {
        batch.messages[i].key = EVP_PKEY_new();
        EVP_PKEY_assign_RSA(batch.messages[i].key, EVP_PKEY_get1_RSA(cheap_keys[i % 2]));
    }
    CU_ASSERT_EQUAL(ossl_gpu_rsa_encrypt(gpu, NULL, &raw, batch.messages, MANY_KEYS), OSSL_GPU_OK);
    for (size_t i = 0; i < MANY_KEYS; i++) {
        RSA *rsa = EVP_PKEY_get1_RSA(cheap_keys[i % 2]);
        RSA_public_encrypt(WIDTH, batch.inputs[i], expected, rsa, RSA_NO_PADDING);
        CU_ASSERT(memcmp(expected, batch.outputs[i], WIDTH) == 0);
        RSA_free(rsa);
        EVP_PKEY_free(batch.messages[i].key);
    }
    ossl_gpu_close(gpu);
    og_test_batch_free(&batch);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(callers_share_more_slots_than_one_connection_has),
        OG_TEST(only_a_large_batch_connects),
        OG_TEST(nobody_waits_for_a_service_that_is_absent_or_starting),
        OG_TEST(the_cpu_redoes_what_the_device_fails_or_holds),
        OG_TEST(a_fork_and_a_killed_service_lose_nothing),
        OG_TEST(a_forgotten_key_leaves_the_device),
        OG_TEST(there_may_be_more_keys_than_the_context_keeps),
    };

    key = og_test_pkey(8 * WIDTH, RSA_F4, 0);
    for (unsigned i = 0; i < 2; i++)
        cheap_keys[i] = og_test_pkey(8 * WIDTH, 3, i);
    return og_test_main("batch_routing", tests, OG_COUNT(tests));
}
