/* One row of `ossl-gpu bench`: a load, run in fresh processes over one common window of time. */
#ifndef OG_TOOLS_BENCH_RUN_H
#define OG_TOOLS_BENCH_RUN_H

#include "tools/bench/keys.h"

enum {
    OG_BENCH_ERROR_BYTES = 640,
};

struct og_bench_load {
    const struct og_bench_keys *keys;
    enum og_bench_offload offload;
    unsigned concurrency;
    unsigned processes; /* at most `concurrency` */
    bool blocking;      /* callers are threads, not async jobs */
    unsigned rate;      /* offered; 0 for as fast as the answers come */
    double seconds, warm_up;
    const char *relays; /* how their sockets' names begin; NULL for none */
};

struct og_bench_figures {
    double rate;
    uint64_t p50_ns, p99_ns;
    double device_share;
    const char *cpu_reason;           /* the commonest, or empty */
    uint64_t device_operations;       /* with set-up and warm-up, as the service counts them */
    char error[OG_BENCH_ERROR_BYTES]; /* empty on success */
};

/* With no seconds, each key is only used once. The caller has no other thread. */
void og_bench_run(const struct og_bench_load *load, struct og_bench_figures *figures);

#endif
