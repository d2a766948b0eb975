#include "tools/bench/run.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/wait.h"
#include "protocol/names.h"
#include "tools/bench/worker.h"

/* OpenCL may have to compile its kernels first. */
#define PATIENCE_NS (300 * OG_NS_PER_S)

struct workers {
    const struct og_bench_load *load;
    struct og_bench_board *board;
    pid_t pids[OG_BENCH_MAX_PROCESSES]; /* 0 once reaped */
    unsigned running;
    char *error;
};

static void fail(const struct workers *workers, const char *what, const char *cause)
{
    if (workers->error[0] == '\0')
        snprintf(workers->error, OG_BENCH_ERROR_BYTES, "%s%s", what, cause);
}

static void start_workers(struct workers *workers)
{
    pid_t parent = getpid();

    for (unsigned i = 0; i < workers->load->processes; i++) {
        pid_t pid = fork();
        if (pid < 0) {
            fail(workers, "cannot start a process: ", strerror(errno));
            return;
        }
        if (pid == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
            _exit(1);
        if (pid == 0)
            og_bench_work(workers->load, workers->board, i);
        workers->pids[i] = pid;
        workers->running++;
    }
}

static void reap(struct workers *workers, int flags)
{
    for (unsigned i = 0; i < workers->load->processes; i++) {
        int status = 0;
        if (workers->pids[i] == 0 || waitpid(workers->pids[i], &status, flags) == 0)
            continue;
        workers->pids[i] = 0;
        workers->running--;
        if (WIFSIGNALED(status))
            fail(workers, "a process died: ", strsignal(WTERMSIG(status)));
        else if (workers->board->tallies[i].failed)
            fail(workers, "", workers->board->tallies[i].error);
        else if (status != 0)
            fail(workers, "a process failed", "");
    }
}

static bool all_are_ready(const struct workers *workers)
{
    return workers->board->ready == workers->load->processes;
}

static bool all_have_ended(const struct workers *workers)
{
    return workers->running == 0;
}

static bool wait_until(struct workers *workers, bool (*condition)(const struct workers *))
{
    uint64_t deadline_ns = og_now_ns() + PATIENCE_NS;

    while (workers->error[0] == '\0' && !condition(workers)) {
        og_bench_sleep_until(og_now_ns() + OG_NS_PER_MS);
        reap(workers, WNOHANG);
        if (og_now_ns() > deadline_ns)
            fail(workers, "a process stopped making progress", "");
    }
    return workers->error[0] == '\0';
}

static void run_window(struct workers *workers)
{
    struct og_bench_board *board = workers->board;

    board->start_ns = og_now_ns();
    board->opens_ns = board->start_ns + (uint64_t)(workers->load->warm_up * OG_NS_PER_S);
    board->closes_ns = board->opens_ns + (uint64_t)(workers->load->seconds * OG_NS_PER_S);
    board->started = 1;
    og_futex_wake(&board->started);
    og_bench_sleep_until(board->closes_ns);
    wait_until(workers, all_have_ended);
}

static void sum_counts(const struct workers *workers, struct og_bench_figures *figures)
{
    uint64_t device = 0, total = 0, commonest = 0;

    for (unsigned i = 0; i < workers->load->processes; i++) {
        const struct og_bench_tally *tally = &workers->board->tallies[i];
        device += tally->at_closing.device - tally->at_opening.device;
        figures->device_operations += tally->at_exit.device;
    }
    for (int reason = 0; reason < OG_CPU_REASONS; reason++) {
        uint64_t cpu = 0;
        for (unsigned i = 0; i < workers->load->processes; i++) {
            const struct og_bench_tally *tally = &workers->board->tallies[i];
            cpu += tally->at_closing.cpu[reason] - tally->at_opening.cpu[reason];
        }
        total += cpu;
        if (cpu > commonest) {
            commonest = cpu;
            figures->cpu_reason = og_cpu_reason_name(reason);
        }
    }
    figures->device_share = device == 0 ? 0 : (double)device / (double)(device + total);
}

static void sum_timings(const struct workers *workers, struct og_bench_figures *figures)
{
    struct og_bench_tally *sum = &workers->board->tallies[0];

    for (unsigned i = 1; i < workers->load->processes; i++) {
        sum->completed += workers->board->tallies[i].completed;
        og_histogram_merge(&sum->latencies, &workers->board->tallies[i].latencies);
    }
    if (sum->completed == 0)
        fail(workers, "no operation finished in time: raise --seconds", "");
    figures->rate = (double)sum->completed / workers->load->seconds;
    figures->p50_ns = og_histogram_percentile(&sum->latencies, 50);
    figures->p99_ns = og_histogram_percentile(&sum->latencies, 99);
}

void og_bench_run(const struct og_bench_load *load, struct og_bench_figures *figures)
{
    size_t bytes = sizeof(struct og_bench_board) + load->processes * sizeof(struct og_bench_tally);
    struct workers workers = {.load = load, .error = figures->error};

    *figures = (struct og_bench_figures){.cpu_reason = ""};
    workers.board = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (workers.board == MAP_FAILED) {
        fail(&workers, "cannot map memory: ", strerror(errno));
        return;
    }
    start_workers(&workers);
    if (wait_until(&workers, all_are_ready))
        run_window(&workers);
    for (unsigned i = 0; i < load->processes; i++)
        if (workers.pids[i] != 0)
            kill(workers.pids[i], SIGKILL);
    reap(&workers, 0);

    sum_counts(&workers, figures);
    if (load->seconds > 0)
        sum_timings(&workers, figures);
    munmap(workers.board, bytes);
}
