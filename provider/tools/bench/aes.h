/* The AES rows of `ossl-gpu bench`. */
#ifndef OG_TOOLS_BENCH_AES_H
#define OG_TOOLS_BENCH_AES_H

#include <stdint.h>

#include "client/settings.h"
#include "tools/bench/options.h"

/* One row: threads that each encrypt `bytes` again and again. */
struct og_aes_load {
    const char *memory; /* a name for the report */
    size_t bytes;
    unsigned threads;
    bool shared; /* libosslgpu's buffers, in place of ordinary memory and gpu.so */
};

struct og_aes_figures {
    double rate; /* bytes a second */
    double device_share;
    uint64_t device_bytes; /* with the warm-up, as the service counts them */
    const char *error;     /* NULL on success */
};

/* Checks the last result of each thread against OpenSSL alone. */
struct og_aes_figures og_bench_aes_run(const struct og_aes_load *load,
                                       enum og_bench_offload offload, double warm_up,
                                       double seconds);

/* Prints the table or its JSON. False if a row failed. */
bool og_bench_aes(const struct og_bench_options *options, const struct og_settings *settings);

#endif
