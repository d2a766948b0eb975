/* libosslgpu_cuda on 1 GiB of device memory, and the bus, which bounds AES on host memory. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/osslgpu_cuda.h"
#include "tests/bench/backend/aes.h"
#include "tests/kernels/aes_rig.h"

enum {
    BYTES = 1 << 30,
    PIECE_BYTES = 1 << 24,
    COPY_BYTES = 1 << 28,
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
        require(cudaMemcpy(rig->got, input + offset, PIECE_BYTES, cudaMemcpyDeviceToHost));
        og_aes_expect(&piece, rig->got, rig->expected);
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

static double rate_since(cudaEvent_t start)
{
    cudaEvent_t stop = mark();
    float milliseconds = 0;

    require(cudaEventSynchronize(stop));
    require(cudaEventElapsedTime(&milliseconds, start, stop));
    cudaEventDestroy(start);
    cudaEventDestroy(stop);
    return (double)OG_BENCH_AES_PASSES * BYTES / milliseconds * 1e3;
}

static double measure(size_t destination_offset, size_t source_offset)
{
    static const uint8_t noise_counter[OG_AES_BLOCK_BYTES];
    const size_t room = BYTES + OG_AES_BLOCK_BYTES;
    struct rig rig = {.job.length = BYTES};
    uint64_t seed = 1;

    og_aes_draw_secrets(&seed, &rig.job);
    require(osslgpu_cuda_key_new(rig.job.key, &rig.key));
    require(cudaMalloc((void **)&rig.source, room));
    require(cudaMalloc((void **)&rig.destination, room));
    require(cudaMallocHost((void **)&rig.expected, PIECE_BYTES));
    require(cudaMallocHost((void **)&rig.got, PIECE_BYTES));
    require(osslgpu_cuda_aes256_ctr(rig.key, noise_counter, rig.source, NULL, room, NULL));
    /* Or the memory might still hold an earlier case's right answers. */
    require(cudaMemset(rig.destination, 0, room));

    uint8_t *output = rig.destination + destination_offset;
    const uint8_t *input = rig.source + source_offset;
    cudaEvent_t start = mark();
    for (int i = 0; i < OG_BENCH_AES_PASSES; i++)
        require(osslgpu_cuda_aes256_ctr(rig.key, rig.job.counter, output, input, BYTES, NULL));
    double rate = rate_since(start);
    check(&rig, output, input);

    osslgpu_cuda_key_free(rig.key);
    cudaFree(rig.source);
    cudaFree(rig.destination);
    cudaFreeHost(rig.expected);
    cudaFreeHost(rig.got);
    return rate;
}

double og_bench_cuda_aes(void)
{
    return measure(0, 0);
}

double og_bench_cuda_aes_unaligned(void)
{
    return measure(1, 7);
}

/* Plain copies in both directions at once, between buffers that no cache holds. */
double og_bench_cuda_bus(void)
{
    uint8_t *host = NULL;
    uint8_t *device = NULL;
    cudaStream_t inward = NULL;
    cudaStream_t outward = NULL;

    require(cudaMallocHost((void **)&host, 2 * (size_t)COPY_BYTES));
    require(cudaMalloc((void **)&device, 2 * (size_t)COPY_BYTES));
    require(cudaStreamCreate(&inward));
    require(cudaStreamCreate(&outward));
    cudaEvent_t start = mark();
    for (int i = 0; i < OG_BENCH_AES_PASSES * (BYTES / COPY_BYTES); i++) {
        require(cudaMemcpyAsync(device, host, COPY_BYTES, cudaMemcpyDefault, inward));
        require(cudaMemcpyAsync(host + COPY_BYTES, device + COPY_BYTES, COPY_BYTES,
                                cudaMemcpyDefault, outward));
    }
    double rate = rate_since(start);

    cudaStreamDestroy(inward);
    cudaStreamDestroy(outward);
    cudaFree(device);
    cudaFreeHost(host);
    return rate;
}
