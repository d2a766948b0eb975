/* libosslgpu_cuda as a program uses it: from C, with a CUDA runtime and a stream of its own. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/osslgpu_cuda.h"
#include "tests/kernels/aes_rig.h"
#include "tests/support/suite.h"

#define SUCCEEDS(call) CU_ASSERT_EQUAL_FATAL(call, cudaSuccess)

enum {
    MARGIN = 64
};

/* The destination is the first half of one allocation, and the source may be the second. */
static void expect_right(uint64_t *seed, size_t length, cudaStream_t stream)
{
    const size_t half = (length / MARGIN + 3) * MARGIN;
    const size_t slack = og_test_random(seed) % 2 == 0 ? 1 : MARGIN;
    const size_t to = MARGIN + og_test_random(seed) % slack;
    const size_t from = og_test_random(seed) % 2 == 0 ? to : half + og_test_random(seed) % slack;
    const bool has_source = og_test_random(seed) % 4 != 0;
    struct og_aes_job job = {.length = length};
    uint8_t *expected = malloc(4 * half);
    uint8_t *memory = NULL;
    osslgpu_cuda_key *key = NULL;

    CU_ASSERT_PTR_NOT_NULL_FATAL(expected);
    uint8_t *got = expected + 2 * half;
    og_aes_draw_secrets(seed, &job);
    og_test_random_bytes(seed, expected, 2 * half);
    SUCCEEDS(osslgpu_cuda_key_new(job.key, &key));
    SUCCEEDS(cudaMalloc((void **)&memory, 2 * half));
    SUCCEEDS(cudaMemcpyAsync(memory, expected, 2 * half, cudaMemcpyHostToDevice, stream));
    SUCCEEDS(osslgpu_cuda_aes256_ctr(key, job.counter, memory + to,
                                     has_source ? memory + from : NULL, length, stream));
    SUCCEEDS(cudaMemcpyAsync(got, memory, 2 * half, cudaMemcpyDeviceToHost, stream));
    SUCCEEDS(cudaStreamSynchronize(stream));

    og_aes_expect(&job, has_source ? expected + from : NULL, expected + to);
    CU_ASSERT_EQUAL(memcmp(got, expected, 2 * half), 0);
    osslgpu_cuda_key_free(key);
    cudaFree(memory);
    free(expected);
}

static void random_buffers_match_openssl(void)
{
    const int rounds = getenv("OSSL_GPU_TEST_LIGHT") != NULL ? 18 : 100;
    cudaStream_t stream = NULL;
    uint64_t seed = 1;

    SUCCEEDS(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    for (int round = 0; round < rounds; round++)
        expect_right(&seed, 1 + og_test_random(&seed) % (4U << round % 22),
                     round % 2 == 0 ? stream : NULL);
    cudaStreamDestroy(stream);
}

static void bad_arguments_are_refused(void)
{
    static const uint8_t zeros[OG_AES_KEY_BYTES];
    osslgpu_cuda_key *key = NULL;
    uint8_t *memory = NULL;

    CU_ASSERT_EQUAL(osslgpu_cuda_key_new(NULL, &key), cudaErrorInvalidValue);
    CU_ASSERT_EQUAL(osslgpu_cuda_key_new(zeros, NULL), cudaErrorInvalidValue);
    SUCCEEDS(osslgpu_cuda_key_new(zeros, &key));
    SUCCEEDS(cudaMalloc((void **)&memory, 64));
    const cudaError_t refusals[] = {
        osslgpu_cuda_aes256_ctr(NULL, zeros, memory, NULL, 16, NULL),
        osslgpu_cuda_aes256_ctr(key, NULL, memory, NULL, 16, NULL),
        osslgpu_cuda_aes256_ctr(key, zeros, NULL, memory, 16, NULL),
        osslgpu_cuda_aes256_ctr(key, zeros, memory, NULL, SIZE_MAX, NULL),
        osslgpu_cuda_aes256_ctr(key, zeros, memory, memory + 15, 16, NULL),
        osslgpu_cuda_aes256_ctr(key, zeros, memory + 15, memory, 16, NULL),
    };
    for (size_t i = 0; i < OG_COUNT(refusals); i++)
        CU_ASSERT_EQUAL(refusals[i], cudaErrorInvalidValue);
    SUCCEEDS(osslgpu_cuda_aes256_ctr(key, zeros, NULL, NULL, 0, NULL));
    SUCCEEDS(osslgpu_cuda_aes256_ctr(key, zeros, memory + 16, memory, 16, NULL));
    osslgpu_cuda_key_free(key);
    osslgpu_cuda_key_free(NULL);
    cudaFree(memory);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(random_buffers_match_openssl),
        OG_TEST(bad_arguments_are_refused),
    };

    cudaError_t status = cudaSetDevice(0);
    if (status != cudaSuccess) {
        const char *backend = getenv("OSSL_GPU_TEST_BACKEND");
        if (backend == NULL || strcmp(backend, "cuda") != 0)
            return og_test_skip_program(cudaGetErrorString(status));
        printf("failed: %s\n", cudaGetErrorString(status));
        return EXIT_FAILURE;
    }
    return og_test_main("cuda_aes_library", tests, OG_COUNT(tests));
}
