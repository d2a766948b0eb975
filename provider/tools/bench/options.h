/* The command line of `ossl-gpu bench`. */
#ifndef OG_TOOLS_BENCH_OPTIONS_H
#define OG_TOOLS_BENCH_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

enum {
    OG_BENCH_LIST_ITEMS = 32,
    OG_BENCH_MAX_PROCESSES = 1024,
};

enum og_bench_operation {
    OG_BENCH_SIGN,
    OG_BENCH_VERIFY,
    OG_BENCH_DECRYPT,
    OG_BENCH_AES,
};

enum og_bench_offload {
    OG_BENCH_NONE, /* gpu.so is not loaded */
    OG_BENCH_AUTO,
    OG_BENCH_ALWAYS,
};

/* Both end with NULL. */
extern const char *const og_bench_operation_names[];
extern const char *const og_bench_offload_names[];

struct og_bench_list {
    unsigned items[OG_BENCH_LIST_ITEMS];
    size_t count;
};

struct og_bench_options {
    struct og_bench_list bits, concurrency, offload;
    unsigned operation; /* enum og_bench_operation */
    unsigned keys, processes;
    unsigned rate; /* 0: each caller starts its next operation at once */
    double seconds, warm_up;
    const char *key_file;
    const char *relays;
    bool blocking, baseline, json, help;
};

extern const char og_bench_usage[];

/* False after printing what is wrong. */
bool og_bench_options_read(struct og_bench_options *options, int count, char **arguments);

#endif
