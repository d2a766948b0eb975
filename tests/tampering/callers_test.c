/* Callers get OpenSSL's answers from a service whose kernels go wrong, and the counters say why. */
#include <endian.h>
#include <string.h>
#include <unistd.h>

#include <osslgpu.h>

#include "kernels/common/fault_sites.h"
#include "tests/faults/callers.h"
#include "tests/kernels/aes_rig.h"
#include "tests/provider/operation.h"
#include "tests/support/keys.h"
#include "tests/support/service.h"
#include "tests/tampering/tags.h"

enum {
    KIB = 1 << 10,
    DATA_BYTES = 4 << 20,
    UPDATE_BYTES = 64 * KIB,
    /* Past the threshold of `always`, and where no spot check looks but by rare chance. */
    DAMAGED_AT = (2 << 20) + 37 * KIB,
    KEY_BITS = 1024,
    MOST_ATTEMPTS = 200,
    PAUSE_US = 50000,
};

static const unsigned aes_sites[] = {OG_SITE_AES_ROUND, OG_SITE_AES_OUTPUT};
static struct og_test_service service = {.program = "tests/bin/tampered_gpud"};
static uint8_t plaintext[DATA_BYTES], expected[DATA_BYTES];
static uint64_t seed = 1;

static int64_t service_count(const char *name)
{
    return og_test_counter(service.socket, name);
}

/* A fresh key each time, because one that fails a check stays on the CPU. */
static void compare_public_call(uint64_t e, bool verifies, const char *counter)
{
    struct og_pair pair =
        og_pair_of(og_test_key(KEY_BITS / 2, KEY_BITS / 2, OG_PRIME_RANDOM, e, verifies));
    struct og_call call = {.kind = OG_ENCRYPT,
                           .options = "rsa_padding_mode:none",
                           .input = og_seeded_bytes(&seed, KEY_BITS / 8)};
    struct og_outcome signing;

    call.input.data[0] = 1;
    if (verifies) {
        call = (struct og_call){.kind = OG_DIGEST_SIGN, .digest = "SHA256", .input = call.input};
        og_run(og_reference, pair.reference, &call, &signing);
        call.kind = OG_DIGEST_VERIFY;
        call.signature = signing.output;
    }
    uint64_t before = og_counter(og_subject, counter);
    CU_ASSERT_EQUAL(og_compare(pair, &call)->status, 1);
    CU_ASSERT_EQUAL(og_counter(og_subject, counter), before + 1);
    og_pair_free(pair);
}

static void encryption_and_verification_stay_right(void)
{
    int64_t failures = service_count("check_failures"), done = service_count("rsa_public_ops");

    for (int verifies = 0; verifies < 2; verifies++) {
        compare_public_call(og_tampering_tag(OG_SITE_RSA_PRODUCT, 9), verifies, "cpu_check_failed");
        compare_public_call(og_tampering_tag(OG_SITE_RSA_OUTPUT, 0), verifies, "cpu_check_failed");
        compare_public_call(RSA_F4, verifies, "device_rsa_public_ops");
    }
    CU_ASSERT_EQUAL(service_count("check_failures"), failures + 4);
    CU_ASSERT_EQUAL(service_count("rsa_public_ops"), done + 2);
}

/* Draws a key, and a counter that meets the tag at DAMAGED_AT. Sets `expected`. */
static struct og_aes_job job_with(uint64_t tag)
{
    struct og_aes_job job = {.length = DATA_BYTES};
    uint64_t low = htobe64(tag - DAMAGED_AT / OG_AES_BLOCK_BYTES);

    og_aes_draw_secrets(&seed, &job);
    memcpy(job.counter + sizeof(low), &low, sizeof(low));
    og_aes_expect(&job, plaintext, expected);
    return job;
}

/* Repeats a stream until it adds to the counter, since a process rests after a failure. */
static void stream_in_place(uint64_t tag, const char *counter)
{
    static uint8_t data[DATA_BYTES];
    const uint64_t before = og_counter(og_subject, counter);
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(og_subject, "AES-256-CTR", NULL);
    int length = 0;

    for (int i = 0; i < MOST_ATTEMPTS && og_counter(og_subject, counter) == before; i++) {
        usleep(PAUSE_US);
        const struct og_aes_job job = job_with(tag);
        EVP_CIPHER_CTX *stream = EVP_CIPHER_CTX_new();
        memcpy(data, plaintext, DATA_BYTES);
        CU_ASSERT(EVP_EncryptInit_ex2(stream, cipher, job.key, job.counter, NULL));
        for (uint8_t *at = data; at < data + DATA_BYTES; at += UPDATE_BYTES)
            CU_ASSERT(EVP_EncryptUpdate(stream, at, &length, at, UPDATE_BYTES));
        EVP_CIPHER_CTX_free(stream);
        CU_ASSERT_EQUAL(memcmp(data, expected, DATA_BYTES), 0);
    }
    CU_ASSERT(og_counter(og_subject, counter) > before);
    EVP_CIPHER_free(cipher);
}

static void a_stream_in_place_loses_nothing_and_returns_to_the_device(void)
{
    for (size_t i = 0; i < OG_COUNT(aes_sites); i++) {
        int64_t failures = service_count("check_failures");
        stream_in_place(og_tampering_tag(aes_sites[i], 3), "cpu_aes_bytes_check_failed");
        CU_ASSERT(service_count("check_failures") > failures);
        stream_in_place(0, "device_aes_bytes");
    }
}

static void encrypt_buffers(uint64_t tag, const char *counter)
{
    const char *const settings[] = {"socket",    service.socket, "offload", "always",
                                    "autostart", "no",           NULL};
    const struct og_aes_job job = job_with(tag);
    ossl_gpu *gpu = NULL;
    ossl_gpu_buffer *source = NULL, *destination = NULL;
    uint64_t counted = 0;

    CU_ASSERT_FATAL(ossl_gpu_open(settings, &gpu) == OSSL_GPU_OK &&
                    ossl_gpu_buffer_new(gpu, DATA_BYTES, &source) == OSSL_GPU_OK &&
                    ossl_gpu_buffer_new(gpu, DATA_BYTES, &destination) == OSSL_GPU_OK);
    memcpy(ossl_gpu_buffer_data(source), plaintext, DATA_BYTES);
    CU_ASSERT(ossl_gpu_aes256_ctr(job.key, job.counter, source, 0, destination, 0, DATA_BYTES) ==
              OSSL_GPU_OK);
    CU_ASSERT_EQUAL(memcmp(ossl_gpu_buffer_data(destination), expected, DATA_BYTES), 0);
    CU_ASSERT_EQUAL(memcmp(ossl_gpu_buffer_data(source), plaintext, DATA_BYTES), 0);
    CU_ASSERT(ossl_gpu_counter(gpu, counter, &counted) == OSSL_GPU_OK && counted == DATA_BYTES);
    ossl_gpu_buffer_free(source);
    ossl_gpu_buffer_free(destination);
    ossl_gpu_close(gpu);
}

static void shared_buffers_are_redone(void)
{
    int64_t failures = service_count("check_failures");

    for (size_t i = 0; i < OG_COUNT(aes_sites); i++)
        encrypt_buffers(og_tampering_tag(aes_sites[i], 30), "cpu_aes_bytes_check_failed");
    encrypt_buffers(0, "device_aes_bytes");
    CU_ASSERT_EQUAL(service_count("check_failures"), failures + 2);
    CU_ASSERT_EQUAL(service_count("device_failures"), 0);
}

/* CUDA serves a process no more after a trap, so the service must replace itself. */
static void offload_comes_back_after_a_kernel_traps(void)
{
    if (strstr(og_test_status(service.socket), "\"backend\": \"cuda\"") == NULL) {
        og_test_skip("it needs an NVIDIA GPU");
        return;
    }
    og_callers_start(service.socket);
    for (int round = 0; round < 2; round++) {
        CU_ASSERT(og_callers_work(OG_ON_THE_DEVICE));
        encrypt_buffers(og_tampering_tag(OG_TRAP, 0), "cpu_aes_bytes");
    }
    CU_ASSERT(og_callers_work(OG_ON_THE_DEVICE));
    CU_ASSERT(service_count("rsa_private_ops") > 0 && service_count("aes_bytes") > 0);
    encrypt_buffers(0, "device_aes_bytes");
    CU_ASSERT(og_callers_stop());
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(encryption_and_verification_stay_right),
        OG_TEST(a_stream_in_place_loses_nothing_and_returns_to_the_device),
        OG_TEST(shared_buffers_are_redone),
        OG_TEST(offload_comes_back_after_a_kernel_traps),
    };

    og_forget_overrides();
    if (!og_test_service_start(&service))
        return og_test_skip_program("no device");
    og_test_random_bytes(&seed, plaintext, DATA_BYTES);
    og_reference = og_library_without_gpu("");
    og_subject = og_library_on_socket(service.socket);
    int status = og_test_main("tampered callers", tests, OG_COUNT(tests));
    OSSL_LIB_CTX_free(og_subject);
    OSSL_LIB_CTX_free(og_reference);
    return og_test_service_stop(&service) ? status : EXIT_FAILURE;
}
