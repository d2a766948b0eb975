/* libosslgpu's shared buffers, on a real device and on one that misbehaves. */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <osslgpu.h>

#include "tests/aes/fake_aes.h"
#include "tests/aes/twin.h"

#define BUFFER_BYTES (6 * OG_MIB + 123)

static ossl_gpu *gpu;
static ossl_gpu_buffer *source, *destination;
static uint64_t seed = 1;

static void open_buffers(const char *socket, const char *offload)
{
    const char *const settings[] = {"socket", socket, "offload", offload, "autostart", "no", NULL};

    CU_ASSERT_FATAL(ossl_gpu_open(settings, &gpu) == OSSL_GPU_OK);
    CU_ASSERT_FATAL(ossl_gpu_buffer_new(gpu, BUFFER_BYTES, &source) == OSSL_GPU_OK);
    CU_ASSERT_FATAL(ossl_gpu_buffer_new(gpu, BUFFER_BYTES, &destination) == OSSL_GPU_OK);
    og_test_random_bytes(&seed, ossl_gpu_buffer_data(source), BUFFER_BYTES);
}

static void close_buffers(void)
{
    ossl_gpu_close(gpu);
    ossl_gpu_buffer_free(source);
    ossl_gpu_buffer_free(destination);
}

static uint64_t count(const char *name)
{
    uint64_t value = 0;

    CU_ASSERT(ossl_gpu_counter(gpu, name, &value) == OSSL_GPU_OK);
    return value;
}

/* Whether a call at random offsets changes just what OpenSSL would, and adds to that counter. */
static bool is_done_by(const char *counter_name, size_t length)
{
    static uint8_t expected[BUFFER_BYTES], input[BUFFER_BYTES];
    size_t from = og_test_random(&seed) % (BUFFER_BYTES - length + 1);
    size_t to = og_test_random(&seed) % (BUFFER_BYTES - length + 1);
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    uint64_t before = count(counter_name);
    uint8_t key[32], counter[16];
    int written = 0;

    og_test_random_bytes(&seed, key, sizeof(key));
    og_counter_near(&seed, 32U << og_test_random(&seed) % 3, length + 1, counter);
    memcpy(input, ossl_gpu_buffer_data(source), BUFFER_BYTES);
    memcpy(expected, ossl_gpu_buffer_data(destination), BUFFER_BYTES);
    EVP_EncryptInit_ex(cipher, EVP_aes_256_ctr(), NULL, key, counter);
    EVP_EncryptUpdate(cipher, expected + to, &written, input + from, (int)length);
    EVP_CIPHER_CTX_free(cipher);
    return ossl_gpu_aes256_ctr(key, counter, source, from, destination, to, length) ==
               OSSL_GPU_OK &&
           memcmp(ossl_gpu_buffer_data(destination), expected, BUFFER_BYTES) == 0 &&
           memcmp(ossl_gpu_buffer_data(source), input, BUFFER_BYTES) == 0 &&
           count(counter_name) - before == length;
}

static void random_calls_match_on_the_device_and_outlive_the_service(void)
{
    struct og_test_service service = {0};

    CU_ASSERT_FATAL(og_test_service_start(&service));
    open_buffers(service.socket, "always");
    for (int i = 0; i < (og_test_is_full() ? 200 : 16); i++)
        CU_ASSERT(is_done_by("device_aes_bytes", OG_MIB + og_test_random(&seed) % (5 * OG_MIB)));
    CU_ASSERT(is_done_by("device_aes_bytes", BUFFER_BYTES));
    CU_ASSERT(is_done_by("cpu_aes_bytes_small_load", OG_MIB - 1) && is_done_by("cpu_aes_bytes", 0));
    CU_ASSERT_EQUAL(og_test_counter(service.socket, "aes_bytes"),
                    (int64_t)count("device_aes_bytes"));

    CU_ASSERT(og_test_service_stop(&service));
    CU_ASSERT(is_done_by("cpu_aes_bytes_no_service", 2 * OG_MIB));
    CU_ASSERT(ossl_gpu_buffer_prepare(source) == OSSL_GPU_NO_DEVICE &&
              strstr(ossl_gpu_last_error(), "no_service") != NULL);
    CU_ASSERT(og_test_service_start(&service));
    for (int i = 0; i < 1000 && ossl_gpu_buffer_prepare(source) != OSSL_GPU_OK; i++)
        usleep(10000);
    CU_ASSERT(is_done_by("device_aes_bytes", 2 * OG_MIB));
    close_buffers();
    CU_ASSERT(og_test_await_status(service.socket, "\"aes_memory_bytes\": 0,"));
    CU_ASSERT(og_test_service_stop(&service));
}

static void open_on_fake(const char *offload)
{
    og_fake_aes_prepare();
    CU_ASSERT_FATAL(og_rig_start(OG_SERVICE_READY));
    open_buffers(og_rig.socket, offload);
    CU_ASSERT(ossl_gpu_buffer_prepare(source) == OSSL_GPU_OK &&
              ossl_gpu_buffer_prepare(destination) == OSSL_GPU_OK);
    CU_ASSERT(is_done_by("device_aes_bytes", 2 * OG_MIB));
}

static void the_cpu_redoes_what_the_device_gets_wrong(void)
{
    open_on_fake("always");
    og_fake_aes.fault = OG_AES_WRONG_COUNTER;
    CU_ASSERT(is_done_by("cpu_aes_bytes_check_failed", 3 * OG_MIB));
    og_fake_aes.fault = OG_AES_WRITES_NOTHING;
    CU_ASSERT(is_done_by("cpu_aes_bytes_check_failed", 3 * OG_MIB));
    og_fake_aes.fault = OG_AES_FAILS_ONCE;
    CU_ASSERT(is_done_by("cpu_aes_bytes_device_error", 3 * OG_MIB));
    CU_ASSERT(og_await_value(&og_fake.open_attempts, 2));
    CU_ASSERT(is_done_by("device_aes_bytes", 3 * OG_MIB));
    close_buffers();
    CU_ASSERT(og_fake_aes_stop());
}

static void a_late_write_misses_the_destination(void)
{
    open_on_fake("auto");
    og_fake_aes.fault = OG_AES_HOLDS;
    CU_ASSERT(is_done_by("cpu_aes_bytes_deadline", 2 * OG_MIB));
    memset(ossl_gpu_buffer_data(destination), 0, BUFFER_BYTES);
    og_fake_aes.fault = OG_AES_SOUND;
    CU_ASSERT(og_rig_await("aes_bytes", 4 * OG_MIB));
    CU_ASSERT(og_is_all_zeros(ossl_gpu_buffer_data(destination), BUFFER_BYTES));
    close_buffers();
    CU_ASSERT(og_fake_aes_stop());
}

static void a_buffer_waits_for_the_device_to_let_go_of_earlier_ones(void)
{
    open_on_fake("auto");
    og_fake_aes.fault = OG_AES_DETACHES_SLOWLY_ONCE;
    ossl_gpu_buffer_free(destination);
    CU_ASSERT_FATAL(ossl_gpu_buffer_new(gpu, BUFFER_BYTES, &destination) == OSSL_GPU_OK);
    CU_ASSERT_EQUAL(ossl_gpu_buffer_prepare(destination), OSSL_GPU_OK);
    CU_ASSERT_EQUAL(og_fake_aes.fault, OG_AES_SOUND);
    CU_ASSERT(is_done_by("device_aes_bytes", 2 * OG_MIB));
    close_buffers();
    CU_ASSERT(og_fake_aes_stop());
}

static bool is_refused(ossl_gpu_status status, const char *cause)
{
    return status == OSSL_GPU_BAD_ARGUMENT && strstr(ossl_gpu_last_error(), cause) != NULL;
}

static void mistakes_are_named(void)
{
    const uint8_t key[32] = {0};
    ossl_gpu *other = NULL;
    ossl_gpu_buffer *foreign = NULL;
    uint64_t value = 0;

    CU_ASSERT(
        is_refused(ossl_gpu_open((const char *[]){"offload", "often", NULL}, &other), "often"));
    CU_ASSERT(is_refused(ossl_gpu_open((const char *[]){"offload", NULL}, &other), "no value"));
    open_buffers("@unused", "never");
    CU_ASSERT(is_done_by("cpu_aes_bytes_offload_off", 2 * OG_MIB));
    CU_ASSERT(is_refused(ossl_gpu_counter(gpu, "cpu_aes_bytes_", &value), "no counter"));
    CU_ASSERT(is_refused(ossl_gpu_buffer_new(gpu, 0, &foreign), "at least one byte"));
    CU_ASSERT(ossl_gpu_buffer_new(gpu, SIZE_MAX, &foreign) == OSSL_GPU_NO_MEMORY && !foreign);
    CU_ASSERT(is_refused(ossl_gpu_aes256_ctr(key, key, source, 0, source, 16, 16), "one buffer"));
    CU_ASSERT(is_refused(ossl_gpu_aes256_ctr(key, key, source, 1, destination, 0, BUFFER_BYTES),
                         "do not fit the source"));
    CU_ASSERT(is_refused(ossl_gpu_aes256_ctr(key, key, source, 0, destination, SIZE_MAX, 2),
                         "do not fit the destination"));
    CU_ASSERT(ossl_gpu_open(NULL, &other) == OSSL_GPU_OK &&
              ossl_gpu_buffer_new(other, 16, &foreign) == OSSL_GPU_OK);
    CU_ASSERT(is_refused(ossl_gpu_aes256_ctr(key, key, source, 0, foreign, 0, 16), "contexts"));

    int status = -1;
    pid_t child = fork();
    if (child == 0) {
        bool refused =
            is_refused(ossl_gpu_aes256_ctr(key, key, source, 0, destination, 0, 1), "fork");
        close_buffers();
        _exit(!refused);
    }
    CU_ASSERT(waitpid(child, &status, 0) == child && status == 0);
    ossl_gpu_buffer_free(foreign);
    ossl_gpu_close(other);
    close_buffers();
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(random_calls_match_on_the_device_and_outlive_the_service),
        OG_TEST(the_cpu_redoes_what_the_device_gets_wrong),
        OG_TEST(a_late_write_misses_the_destination),
        OG_TEST(a_buffer_waits_for_the_device_to_let_go_of_earlier_ones),
        OG_TEST(mistakes_are_named),
    };

    og_forget_overrides();
    return og_test_main("shared buffers", tests, OG_COUNT(tests));
}
