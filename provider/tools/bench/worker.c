#include "tools/bench/worker.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include <openssl/err.h>
#include <openssl/provider.h>

#include "base/wait.h"
#include "protocol/names.h"
#include "tools/bench/callers.h"
#include "tools/bench/offload.h"

enum {
    STACK_BYTES = 256 * 1024,
    COUNTER_NAME_BYTES = 48,
};

struct process {
    struct og_bench_worker worker;
    OSSL_LIB_CTX *library;
    OSSL_PROVIDER *gpu;
    EVP_PKEY **imported; /* by key */
    struct og_bench_caller *callers;
    struct og_bench_team *teams;
    size_t caller_count, team_count;
};

void og_bench_require(const struct og_bench_worker *worker, bool condition, const char *failure)
{
    if (condition)
        return;
    /* The first thread to fail speaks, and ends the others. */
    while (atomic_exchange(&worker->tally->failed, true))
        pause();

    const char *detail = "";
    unsigned long code = ERR_peek_error_data(&detail, NULL);
    const char *reason = code == 0 ? NULL : ERR_reason_error_string(code);
    snprintf(worker->tally->error, OG_BENCH_ERROR_BYTES, "%s%s%s%s%s", failure,
             reason != NULL ? ": " : "", reason != NULL ? reason : "",
             detail[0] != '\0' ? ": " : "", detail);
    _exit(EXIT_FAILURE);
}

void og_bench_wait_for_start(struct og_bench_board *board)
{
    while (board->started == 0)
        og_futex_wait(&board->started, 0, OG_NO_DEADLINE);
}

void og_bench_sleep_until(uint64_t time_ns)
{
    struct timespec time = og_timespec(time_ns);

    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL) == EINTR)
        continue;
}

static void *allocate(const struct process *process, size_t count, size_t size)
{
    void *memory = calloc(count, size);

    og_bench_require(&process->worker, memory != NULL, "out of memory");
    return memory;
}

static void choose_relay(const struct process *process, unsigned index)
{
    const char *prefix = process->worker.load->relays;
    char socket[PATH_MAX];

    if (prefix == NULL)
        return;
    snprintf(socket, sizeof(socket), "%s%u", prefix, index);
    og_bench_require(&process->worker,
                     setenv("OSSL_GPU_SOCKET", socket, 1) == 0 &&
                         setenv("OSSL_GPU_AUTOSTART", "no", 1) == 0,
                     "out of memory");
}

static void open_library(struct process *process)
{
    enum og_bench_offload offload = process->worker.load->offload;

    process->library = OSSL_LIB_CTX_new();
    og_bench_require(&process->worker, process->library != NULL, "cannot start OpenSSL");
    if (offload == OG_BENCH_NONE)
        return;
    if (og_bench_choose_offload(offload))
        process->gpu = og_bench_load_provider(process->library);
    og_bench_require(&process->worker, process->gpu != NULL, "cannot load gpu.so");
}

static void read_counts(const struct process *process, struct og_bench_counts *counts)
{
    bool is_public = process->worker.load->keys->operation == OG_BENCH_VERIFY;
    char names[OG_CPU_REASONS][COUNTER_NAME_BYTES];
    OSSL_PARAM params[OG_CPU_REASONS + 2];

    for (int reason = 0; reason < OG_CPU_REASONS; reason++) {
        snprintf(names[reason], COUNTER_NAME_BYTES, "cpu_%s", og_cpu_reason_name(reason));
        params[reason] = OSSL_PARAM_construct_uint64(names[reason], &counts->cpu[reason]);
    }
    params[OG_CPU_REASONS] = OSSL_PARAM_construct_uint64(
        is_public ? "device_rsa_public_ops" : "device_rsa_private_ops", &counts->device);
    params[OG_CPU_REASONS + 1] = OSSL_PARAM_construct_end();
    og_bench_require(&process->worker,
                     process->gpu == NULL || OSSL_PROVIDER_get_params(process->gpu, params),
                     "cannot read the provider's counters");
}

/* A key's first use sets it up, which is not what is being measured. */
static struct og_bench_task new_task(struct process *process, size_t key_index)
{
    const struct og_bench_keys *set = process->worker.load->keys;
    struct og_bench_task task = {&set->keys[key_index], NULL};
    bool is_new = process->imported[key_index] == NULL;

    if (is_new)
        process->imported[key_index] = og_bench_key_import(process->library, task.key);
    task.context =
        og_bench_context_new(process->library, process->imported[key_index], set->operation);
    og_bench_require(&process->worker, task.context != NULL, "cannot set up a key");
    og_bench_require(&process->worker,
                     !is_new || og_bench_operate(task.context, set->operation, task.key->samples),
                     "a key's first operation failed or gave a wrong result");
    return task;
}

/* Keys are dealt out to the load's callers until both have run out. */
static void prepare_caller(struct process *process, struct og_bench_caller *caller, size_t number)
{
    const struct og_bench_load *load = process->worker.load;
    size_t keys = load->keys->count;

    caller->worker = &process->worker;
    caller->task_count = number < keys ? (keys - number - 1) / load->concurrency + 1 : 1;
    caller->tasks = allocate(process, caller->task_count, sizeof(*caller->tasks));
    for (size_t i = 0; i < caller->task_count; i++)
        caller->tasks[i] = new_task(process, (number + i * load->concurrency) % keys);
}

static void start_teams(struct process *process, unsigned index)
{
    const struct og_bench_load *load = process->worker.load;
    pthread_attr_t attributes;

    process->team_count = load->blocking ? process->caller_count : 1;
    process->teams = allocate(process, process->team_count, sizeof(*process->teams));
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (size_t i = 0; i < process->team_count; i++) {
        struct og_bench_team *team = &process->teams[i];
        *team = (struct og_bench_team){
            .worker = &process->worker,
            .callers = &process->callers[i],
            .caller_count = process->caller_count / process->team_count,
            .next_arrival = index + i * load->processes,
            .teams = load->blocking ? load->concurrency : load->processes,
        };
        og_bench_require(&process->worker,
                         pthread_create(&team->thread, &attributes, og_bench_team_run, team) == 0,
                         "cannot start so many threads");
    }
    pthread_attr_destroy(&attributes);
}

/* Each job has a descriptor. */
static void raise_file_limit(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

_Noreturn void og_bench_work(const struct og_bench_load *load, struct og_bench_board *board,
                             unsigned index)
{
    struct og_bench_tally *tally = &board->tallies[index];
    struct process process = {.worker = {load, board, tally}};

    raise_file_limit();
    choose_relay(&process, index);
    open_library(&process);
    process.imported = allocate(&process, load->keys->count, sizeof(EVP_PKEY *));
    process.caller_count = (load->concurrency - index - 1) / load->processes + 1;
    process.callers = allocate(&process, process.caller_count, sizeof(*process.callers));
    for (size_t i = 0; i < process.caller_count; i++)
        prepare_caller(&process, &process.callers[i], index + i * load->processes);
    start_teams(&process, index);

    board->ready++;
    og_bench_wait_for_start(board);
    if (load->seconds > 0) {
        og_bench_sleep_until(board->opens_ns);
        read_counts(&process, &tally->at_opening);
        og_bench_sleep_until(board->closes_ns);
    }
    read_counts(&process, &tally->at_closing);
    for (size_t i = 0; i < process.team_count; i++)
        pthread_join(process.teams[i].thread, NULL);
    read_counts(&process, &tally->at_exit);
    _exit(EXIT_SUCCESS);
}
