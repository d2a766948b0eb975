/* backend_bench's AES cases. Each gives bytes a second, and exits unless OpenSSL agrees. */
#ifndef OG_BENCH_BACKEND_AES_H
#define OG_BENCH_BACKEND_AES_H

#include "kernels/backend.h"

enum {
    /* Passes over device memory. Odd, so that repeated encryption in place leaves ciphertext. */
    OG_BENCH_AES_PASSES = 21,
};

bool og_bench_is_aes_case(const char *name);
/* Only the case on host memory takes `seconds` into account. */
double og_bench_aes_case(struct og_backend *backend, const char *name, double seconds);

double og_bench_cuda_aes(void);
double og_bench_cuda_aes_unaligned(void);
double og_bench_cuda_bus(void);
double og_bench_opencl_aes(void);

#endif
