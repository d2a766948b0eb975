/*
 * The rate of libosslgpu_cuda on 1 GiB of device memory. OpenSSL checks every byte of each case.
 * Last comes the rate of the bus, which bounds the cipher on host memory.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/osslgpu_cuda.h"
#include "tests/kernels/aes_rig.h"

enum {
    BYTES = 1 << 30,
    PIECE_BYTES = 1 << 24,
    COPY_BYTES = 1 << 28,
    /* Odd, so that repeated encryption in place leaves ciphertext. */
    REPEATS = 21,
};

struct rig {
    struct og_aes_job job;
    osslgpu_cuda_key *key;
    uint8_t *source, *destination;
    uint8_t *expected, *got; /* a piece each, on the host */
};

static void require(cudaError_t status)
{
    if (status != cudaSuccess)
        errx(EXIT_FAILURE, "%s", cudaGetErrorString(status));
}

static void check(const struct rig *rig, const uint8_t *output, const uint8_t *input)
{
    for (struct og_aes_job rest = rig->job; rest.length > 0;
         og_aes_job_advance(&rest, PIECE_BYTES)) {
        struct og_aes_job piece = rest;
        size_t offset = BYTES - rest.length;
        piece.length = PIECE_BYTES;
        if (input != NULL)
            require(cudaMemcpy(rig->got, input + offset, PIECE_BYTES, cudaMemcpyDeviceToHost));
        og_aes_expect(&piece, input != NULL ? rig->got : NULL, rig->expected);
        require(cudaMemcpy(rig->got, output + offset, PIECE_BYTES, cudaMemcpyDeviceToHost));
        if (memcmp(rig->got, rig->expected, PIECE_BYTES) != 0)
            errx(EXIT_FAILURE, "wrong results");
    }
}

/* Events on the default stream wait for every other stream. */
static cudaEvent_t mark(void)
{
    cudaEvent_t event = NULL;

    require(cudaEventCreate(&event));
    require(cudaEventRecord(event, NULL));
    return event;
}

static double gb_per_s_since(cudaEvent_t start)
{
    cudaEvent_t stop = mark();
    float milliseconds = 0;

    require(cudaEventSynchronize(stop));
    require(cudaEventElapsedTime(&milliseconds, start, stop));
    cudaEventDestroy(start);
    cudaEventDestroy(stop);
    return (double)REPEATS * BYTES / milliseconds / 1e6;
}

/* The destination starts as a copy of the source. */
static void measure(const struct rig *rig, const char *name, uint8_t *output, const uint8_t *input)
{
    require(cudaMemcpy(rig->destination, rig->source, BYTES, cudaMemcpyDeviceToDevice));
    cudaEvent_t start = mark();
    for (int i = 0; i < REPEATS; i++)
        require(osslgpu_cuda_aes256_ctr(rig->key, rig->job.counter, output, input, BYTES, NULL));
    double rate = gb_per_s_since(start);

    check(rig, output, input == output ? rig->source : input);
    printf("%-28s %8.1f GB/s\n", name, rate);
}

/* Plain copies in both directions at once, between buffers that no cache holds. */
static void measure_bus(const struct rig *rig)
{
    uint8_t *host = NULL;
    cudaStream_t inward = NULL;
    cudaStream_t outward = NULL;

    require(cudaMallocHost((void **)&host, 2 * (size_t)COPY_BYTES));
    require(cudaStreamCreate(&inward));
    require(cudaStreamCreate(&outward));
    cudaEvent_t start = mark();
    for (int i = 0; i < REPEATS * (BYTES / COPY_BYTES); i++) {
        require(cudaMemcpyAsync(rig->destination, host, COPY_BYTES, cudaMemcpyDefault, inward));
        require(cudaMemcpyAsync(host + COPY_BYTES, rig->source, COPY_BYTES, cudaMemcpyDefault,
                                outward));
    }
    printf("%-28s %8.1f GB/s\n", "the bus, each way at once", gb_per_s_since(start));
    cudaStreamDestroy(inward);
    cudaStreamDestroy(outward);
    cudaFreeHost(host);
}

int main(void)
{
    static const uint8_t noise_counter[OG_AES_BLOCK_BYTES];
    struct rig rig = {.job.length = BYTES};
    uint64_t seed = 1;

    og_aes_draw_secrets(&seed, &rig.job);
    require(osslgpu_cuda_key_new(rig.job.key, &rig.key));
    require(cudaMalloc((void **)&rig.source, BYTES + OG_AES_BLOCK_BYTES));
    require(cudaMalloc((void **)&rig.destination, BYTES + OG_AES_BLOCK_BYTES));
    require(cudaMallocHost((void **)&rig.expected, PIECE_BYTES));
    require(cudaMallocHost((void **)&rig.got, PIECE_BYTES));
    require(osslgpu_cuda_aes256_ctr(rig.key, noise_counter, rig.source, NULL,
                                    BYTES + OG_AES_BLOCK_BYTES, NULL));

    measure(&rig, "one buffer to another", rig.destination, rig.source);
    measure(&rig, "in place", rig.destination, rig.destination);
    measure(&rig, "keystream", rig.destination, NULL);
    measure(&rig, "unaligned", rig.destination + 1, rig.source + 7);
    measure_bus(&rig);

    osslgpu_cuda_key_free(rig.key);
    cudaFree(rig.source);
    cudaFree(rig.destination);
    cudaFreeHost(rig.expected);
    cudaFreeHost(rig.got);
    return EXIT_SUCCESS;
}
