#include "tests/faults/callers.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <openssl/async.h>

#include "base/wait.h"
#include "tests/provider/operation.h"
#include "tests/support/keys.h"

#define PATIENCE_NS (120 * OG_NS_PER_S)

enum {
    THREADS = 3,
    JOBS = 8,
    KEYS_PER_SIZE = 4,
    MOST_KEYS = 64,
    UPDATE_BYTES = (1 << 18) + 5,
    UPDATES_PER_ROUND = 8,
    REST_US = 10000, /* between rounds, which leaves the cores to the service */
    WAKE_MS = 60000,
};

enum kind {
    BLOCKING,
    THREADED,
    FORKED,
    ASYNC,
    SIGNERS,
    STREAMING = SIGNERS,
    KINDS,
};

const uint8_t og_callers_cipher_key[32] = "a key for the callers to stream!";

/* Shared by all the processes. */
static struct board {
    _Atomic bool stopping;
    _Atomic unsigned failures;
    _Atomic uint64_t signatures;
    _Atomic uint64_t rounds[KINDS][OG_ON_THE_CPU + 1];
} * board;

static pid_t processes[KINDS];
static RSA *keys[MOST_KEYS]; /* the first is og_callers_key, and is made by each caller */
static struct og_pair pairs[MOST_KEYS];
static size_t key_count = 1;

RSA *og_callers_key(void)
{
    return og_test_key(512, 512, OG_PRIME_RANDOM, RSA_F4, 5);
}

void og_callers_add_keys(int bits)
{
    for (unsigned variant = 0; variant < KEYS_PER_SIZE && key_count < MOST_KEYS; variant++)
        keys[key_count++] =
            og_test_key(bits / 2, bits - bits / 2, OG_PRIME_RANDOM, RSA_F4, variant);
}

static bool sign(void)
{
    uint64_t seed = og_now_ns();
    const struct og_pair *pair = &pairs[og_test_random(&seed) % key_count];

    board->signatures++;
    return og_signs_like_reference(og_subject, pair->subject, pair->reference, seed);
}

static void *sign_in_thread(void *failures)
{
    *(atomic_int *)failures += !sign() + !sign();
    OPENSSL_thread_stop();
    return NULL;
}

static bool sign_in_threads(void)
{
    pthread_t threads[THREADS];
    atomic_int failures = 0;

    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, sign_in_thread, &failures) != 0)
            abort();
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return failures == 0;
}

/* Runs one round, and notes where its work was done. */
static void tally(enum kind kind, bool (*round)(void))
{
    const char *device = kind == STREAMING ? "device_aes_bytes" : "device_rsa_private_ops";
    const char *cpu = kind == STREAMING ? "cpu_aes_bytes" : "cpu_rsa_private_ops";
    uint64_t on_device = og_counter(og_subject, device), on_cpu = og_counter(og_subject, cpu);

    board->failures += !round();
    board->rounds[kind][OG_ON_THE_DEVICE] += og_counter(og_subject, device) > on_device;
    board->rounds[kind][OG_ON_THE_CPU] += og_counter(og_subject, cpu) > on_cpu;
}

static pid_t fork_dependant(void)
{
    fflush(NULL);
    pid_t child = fork();
    if (child == 0)
        prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL);
    return child;
}

static bool ends_well(pid_t child)
{
    int status = -1;

    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

/* The parent has a connection of its own. Only the child's work is tallied. */
static bool sign_around_fork(void)
{
    pid_t child = fork_dependant();

    if (child == 0) {
        tally(FORKED, sign);
        _exit(EXIT_SUCCESS);
    }
    bool right = sign();
    return ends_well(child) && right;
}

static int sign_in_job(void *unused)
{
    (void)unused;
    return sign();
}

static bool is_woken(ASYNC_WAIT_CTX *wait)
{
    struct pollfd wake = {.events = POLLIN};
    size_t count = 0;

    return ASYNC_WAIT_CTX_get_all_fds(wait, NULL, &count) && count == 1 &&
           ASYNC_WAIT_CTX_get_all_fds(wait, &wake.fd, &count) && poll(&wake, 1, WAKE_MS) == 1;
}

static bool sign_in_jobs(void)
{
    ASYNC_JOB *jobs[JOBS] = {0};
    ASYNC_WAIT_CTX *waits[JOBS];
    int right[JOBS] = {0};
    bool all_right = true;

    for (int i = 0; i < JOBS; i++) {
        waits[i] = ASYNC_WAIT_CTX_new();
        ASYNC_start_job(&jobs[i], waits[i], &right[i], sign_in_job, NULL, 0);
    }
    for (int i = 0; i < JOBS; i++) {
        while (jobs[i] != NULL && is_woken(waits[i]))
            ASYNC_start_job(&jobs[i], waits[i], &right[i], sign_in_job, NULL, 0);
        all_right &= right[i] == 1;
        ASYNC_WAIT_CTX_free(waits[i]);
    }
    return all_right;
}

static EVP_CIPHER_CTX *open_stream(OSSL_LIB_CTX *library)
{
    static const uint8_t counter[16];
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(library, "AES-256-CTR", NULL);
    EVP_CIPHER_CTX *stream = EVP_CIPHER_CTX_new();

    EVP_EncryptInit_ex2(stream, cipher, og_callers_cipher_key, counter, NULL);
    EVP_CIPHER_free(cipher);
    return stream;
}

/* One endless stream. Applied in place by both contexts, it must leave the zeros as they were. */
static bool continue_stream(void)
{
    static uint8_t data[UPDATE_BYTES];
    static EVP_CIPHER_CTX *subject, *reference;
    bool right = true;
    int length = 0;

    if (subject == NULL) {
        subject = open_stream(og_subject);
        reference = open_stream(og_reference);
    }
    for (int i = 0; i < UPDATES_PER_ROUND && right; i++)
        right = EVP_EncryptUpdate(subject, data, &length, data, UPDATE_BYTES) &&
                EVP_EncryptUpdate(reference, data, &length, data, UPDATE_BYTES) && data[0] == 0 &&
                memcmp(data, data + 1, UPDATE_BYTES - 1) == 0;
    return right;
}

static void call_until_stopped(enum kind kind, const char *socket)
{
    static bool (*const rounds[KINDS])(void) = {
        [BLOCKING] = sign,
        [THREADED] = sign_in_threads,
        [ASYNC] = sign_in_jobs,
        [STREAMING] = continue_stream,
    };

    og_subject = og_library_on_socket(socket);
    keys[0] = og_callers_key();
    for (size_t i = 0; i < key_count; i++)
        pairs[i] = og_pair_of(keys[i]);
    for (; !board->stopping; usleep(REST_US)) {
        if (kind == FORKED)
            board->failures += !sign_around_fork();
        else
            tally(kind, rounds[kind]);
    }
}

void og_callers_start(const char *socket)
{
    board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CU_ASSERT_FATAL(board != MAP_FAILED);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        processes[kind] = fork_dependant();
        if (processes[kind] == 0) {
            call_until_stopped(kind, socket);
            _exit(EXIT_SUCCESS);
        }
        CU_ASSERT_FATAL(processes[kind] > 0);
    }
}

/* Two rounds, because the first may have begun long ago. */
static bool work(enum kind kinds, enum og_place place)
{
    uint64_t deadline_ns = og_now_ns() + PATIENCE_NS;
    uint64_t goals[KINDS];

    for (enum kind kind = 0; kind < kinds; kind++)
        goals[kind] = board->rounds[kind][place] + 2;
    for (enum kind kind = 0; kind < kinds; kind++)
        for (; board->rounds[kind][place] < goals[kind]; usleep(REST_US))
            if (og_now_ns() > deadline_ns) {
                printf("(caller %d made no progress) ", (int)kind);
                return false;
            }
    return true;
}

bool og_callers_work(enum og_place place)
{
    return work(KINDS, place);
}

bool og_signers_work(enum og_place place)
{
    return work(SIGNERS, place);
}

uint64_t og_callers_signatures(void)
{
    return board->signatures;
}

bool og_callers_stop(void)
{
    bool well = true;

    board->stopping = true;
    for (enum kind kind = 0; kind < KINDS; kind++)
        well &= ends_well(processes[kind]);
    well &= board->failures == 0;
    munmap(board, sizeof(*board));
    return well;
}

void og_callers_kill(void)
{
    for (enum kind kind = 0; kind < KINDS; kind++)
        kill(processes[kind], SIGKILL);
    og_callers_stop();
}
