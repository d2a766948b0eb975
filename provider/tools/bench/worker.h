/* A process that generates part of a load, and the memory that it shares with its parent. */
#ifndef OG_TOOLS_BENCH_WORKER_H
#define OG_TOOLS_BENCH_WORKER_H

#include "tools/bench/histogram.h"
#include "tools/bench/run.h"

/* What the provider says of this process. */
struct og_bench_counts {
    uint64_t device;
    uint64_t cpu[OG_CPU_REASONS];
};

struct og_bench_tally {
    alignas(OG_CACHE_LINE) _Atomic uint64_t completed; /* within the window */
    struct og_histogram latencies;
    struct og_bench_counts at_opening, at_closing, at_exit;
    atomic_bool failed;
    char error[OG_BENCH_ERROR_BYTES];
};

struct og_bench_board {
    _Atomic uint32_t ready;   /* how many workers */
    _Atomic uint32_t started; /* publishes the three times */
    uint64_t start_ns, opens_ns, closes_ns;
    struct og_bench_tally tallies[]; /* one for each worker */
};

struct og_bench_worker {
    const struct og_bench_load *load;
    struct og_bench_board *board;
    struct og_bench_tally *tally;
};

/* All that a worker holds lasts until its process exits. */
_Noreturn void og_bench_work(const struct og_bench_load *load, struct og_bench_board *board,
                             unsigned index);

/* If the condition is false, ends the worker and tells the parent why, with OpenSSL's reason. */
void og_bench_require(const struct og_bench_worker *worker, bool condition, const char *failure);

void og_bench_wait_for_start(struct og_bench_board *board);
void og_bench_sleep_until(uint64_t time_ns);

#endif
