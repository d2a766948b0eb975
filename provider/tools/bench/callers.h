/* The threads of a worker: one caller that blocks, or an event loop of async jobs as in a server.
 */
#ifndef OG_TOOLS_BENCH_CALLERS_H
#define OG_TOOLS_BENCH_CALLERS_H

#include <pthread.h>

#include <openssl/async.h>

#include "tools/bench/worker.h"

struct og_bench_task {
    const struct og_bench_key *key;
    EVP_PKEY_CTX *context;
};

/* Has one operation in progress at most, and takes its tasks in turn. */
struct og_bench_caller {
    const struct og_bench_worker *worker;
    struct og_bench_task *tasks;
    size_t task_count;
    size_t turn;
    uint64_t due_ns; /* its operation's latency counts from here */
    ASYNC_JOB *job;
    ASYNC_WAIT_CTX *wait;
    int fd;
    struct og_bench_caller *next; /* among the idle, or those that wait for one descriptor */
};

/* The callers of one thread. The teams of a load take the arrivals of an offered rate in turn. */
struct og_bench_team {
    const struct og_bench_worker *worker;
    struct og_bench_caller *callers;
    size_t caller_count;
    uint64_t next_arrival;
    unsigned teams;
    pthread_t thread;
};

/* A thread's body: waits for the start, and returns once the window has closed. */
void *og_bench_team_run(void *argument);

#endif
