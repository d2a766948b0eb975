/* Chooses an AES case, and has the one on host memory, which is what the service runs. */
#include "tests/bench/backend/aes.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "base/wait.h"
#include "tests/kernels/aes_rig.h"

enum {
    GPU_BYTES = 64 << 20,
    CPU_BYTES = 1 << 20,
};

static double measure_host(struct og_backend *backend, double seconds)
{
    const size_t bytes = backend->device_is_cpu ? CPU_BYTES : GPU_BYTES;
    struct og_aes_memory *input = og_aes_attach_new(backend, bytes);
    struct og_aes_memory *output = og_aes_attach_new(backend, bytes);
    struct og_aes_job job = {.destination = output, .source = input, .length = bytes};
    uint8_t *expected = malloc(bytes);
    uint64_t seed = 1;
    double done = 0, taken;

    if (expected == NULL)
        errx(EXIT_FAILURE, "out of memory");
    og_aes_draw_secrets(&seed, &job);
    og_aes_expect(&job, input->address, expected);
    const uint64_t began_ns = og_now_ns();
    do {
        if (!og_aes_run(backend, &job, 1))
            errx(EXIT_FAILURE, "a batch or its check failed: %s", backend->failure);
        done += (double)bytes;
        taken = (double)(og_now_ns() - began_ns) / 1e9;
    } while (taken < seconds);
    if (memcmp(expected, output->address, bytes) != 0)
        errx(EXIT_FAILURE, "wrong results");

    og_aes_detach_and_free(backend, input);
    og_aes_detach_and_free(backend, output);
    free(expected);
    return done / taken;
}

bool og_bench_is_aes_case(const char *name)
{
    return strcmp(name, "aes:host") == 0 || strcmp(name, "aes:device") == 0 ||
           strcmp(name, "aes:unaligned") == 0 || strcmp(name, "aes:bus") == 0;
}

double og_bench_aes_case(struct og_backend *backend, const char *name, double seconds)
{
    if (strcmp(name, "aes:host") == 0)
        return measure_host(backend, seconds);
#ifdef OG_BENCH_CUDA
    if (strcmp(backend->name, "cuda") == 0) {
        if (strcmp(name, "aes:bus") == 0)
            return og_bench_cuda_bus();
        return strcmp(name, "aes:device") == 0 ? og_bench_cuda_aes()
                                               : og_bench_cuda_aes_unaligned();
    }
#endif
#ifdef OG_BENCH_OPENCL
    if (strcmp(name, "aes:device") == 0)
        return og_bench_opencl_aes();
#endif
    errx(EXIT_FAILURE, "%s needs CUDA", name);
}
