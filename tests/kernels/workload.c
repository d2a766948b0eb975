#include "tests/kernels/workload.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/suite.h"

enum {
    MAX_JUDGES = 64,
    RESULTS_PER_JUDGE = 16,
    REPORTS_PER_BATCH = 3,
    POLL_MICROSECONDS = 200,
};

struct flight {
    struct og_batch *batch;
    const struct og_workload *workload;
    size_t first;
    size_t count;
};

struct judgement {
    const struct flight *flight;
    atomic_size_t next;
    atomic_size_t wrong;
};

struct run {
    struct og_backend *backend;
    struct flight flights[OG_BACKEND_MAX_BATCHES];
    size_t in_flight;
    uint64_t seed;
    struct og_tally tally;
};

struct og_subject og_subject_load(struct og_backend *backend, RSA *key)
{
    struct og_subject subject = {og_oracle_new(key), NULL};
    struct og_test_numbers numbers;

    og_test_key_numbers(key, &numbers);
    enum og_key_outcome outcome =
        backend->calls->load_key(backend, &numbers.numbers, &subject.loaded);
    if (outcome != OG_KEY_LOADED)
        fprintf(stderr, "\na key of %d bits was refused with outcome %d\n", RSA_bits(key), outcome);
    og_require(outcome == OG_KEY_LOADED);
    return subject;
}

void og_subject_unload(struct og_backend *backend, struct og_subject *subject)
{
    backend->calls->unload_key(backend, subject->loaded);
    og_oracle_free(&subject->oracle);
}

static const struct og_subject *subject_at(const struct flight *flight, size_t position)
{
    const struct og_workload *workload = flight->workload;
    return &workload->subjects[(flight->first + position) % workload->subject_count];
}

static size_t operand_at(const struct flight *flight, size_t position)
{
    const struct og_workload *workload = flight->workload;
    return workload->first_operand + (flight->first + position) / workload->subject_count;
}

static void report(const struct flight *flight, size_t position)
{
    const RSA *key = subject_at(flight, position)->oracle.key;
    const BIGNUM *p = RSA_get0_p(key);

    fprintf(stderr,
            "\nwrong %s result: n of %d bits, p of %d, e = %#lx, waiting %zu, operand %zu, "
            "position %zu of %zu, verdict %d",
            flight->workload->kind == OG_BATCH_RSA_PRIVATE ? "private" : "public", RSA_bits(key),
            p != NULL ? BN_num_bits(p) : 0, BN_get_word(RSA_get0_e(key)), flight->workload->waiting,
            operand_at(flight, position), position, flight->count,
            flight->batch->verdicts[position]);
}

static void *judge(void *argument)
{
    struct judgement *judgement = argument;
    const struct flight *flight = judgement->flight;
    const struct og_batch *batch = flight->batch;
    BN_CTX *context = BN_CTX_new();

    og_require(context != NULL);
    for (size_t i = judgement->next++; i < flight->count; i = judgement->next++) {
        bool right = batch->verdicts[i] == OG_VERDICT_GOOD &&
                     og_oracle_accepts(&subject_at(flight, i)->oracle, flight->workload->kind,
                                       batch->input + i * batch->stride,
                                       batch->output + i * batch->stride, batch->stride, context);
        if (!right && judgement->wrong++ < REPORTS_PER_BATCH)
            report(flight, i);
    }
    BN_CTX_free(context);
    return NULL;
}

static size_t count_wrong(const struct flight *flight)
{
    struct judgement judgement = {flight, 0, 0};
    pthread_t threads[MAX_JUDGES];
    size_t cores = (size_t)sysconf(_SC_NPROCESSORS_ONLN);
    size_t started = 0;

    while (started + 1 < cores && started < MAX_JUDGES &&
           started < flight->count / RESULTS_PER_JUDGE)
        og_require(pthread_create(&threads[started++], NULL, judge, &judgement) == 0);
    judge(&judgement);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    return judgement.wrong;
}

static bool is_done(struct og_backend *backend, struct og_batch *batch)
{
    enum og_batch_state state = backend->calls->poll(backend, batch);
    if (state == OG_BATCH_FAILED) {
        fprintf(stderr, "\nthe device failed: %s\n", backend->failure);
        _exit(EXIT_FAILURE);
    }
    return state == OG_BATCH_DONE;
}

const char *og_kernel_name(const struct og_backend *backend, const struct og_batch *batch)
{
    return batch->kernel != NULL ? batch->kernel : backend->name;
}

void og_run_batch(struct og_backend *backend, struct og_batch *batch, size_t count)
{
    backend->calls->launch(backend, batch, count);
    while (!is_done(backend, batch))
        usleep(POLL_MICROSECONDS);
}

/* Returns how many operations it launched, from number `first` on. */
static size_t launch_next(struct run *run, const struct og_workload *workload, size_t first)
{
    struct og_backend *backend = run->backend;
    unsigned size_class = workload->subjects[0].loaded->size_class[workload->kind];
    struct flight flight = {NULL, workload, first, workload->operations - first};

    if (flight.count > 0)
        flight.batch =
            backend->calls->acquire(backend, workload->kind, size_class, workload->waiting);
    struct og_batch *batch = flight.batch;
    if (batch == NULL)
        return 0;
    if (flight.count > batch->capacity)
        flight.count = batch->capacity;

    for (size_t i = 0; i < flight.count; i++) {
        const struct og_subject *subject = subject_at(&flight, i);
        og_require(subject->loaded->size_class[workload->kind] == size_class);
        batch->keys[i] = subject->loaded;
        og_oracle_operand(&subject->oracle, workload->kind, operand_at(&flight, i), &run->seed,
                          batch->input + i * batch->stride, batch->stride);
    }
    backend->calls->launch(backend, batch, flight.count);
    run->tally.last_kernel = og_kernel_name(backend, batch);
    og_require(run->in_flight < OG_BACKEND_MAX_BATCHES);
    run->flights[run->in_flight++] = flight;
    if (run->in_flight > run->tally.most_in_flight)
        run->tally.most_in_flight = run->in_flight;
    return flight.count;
}

/* Returns whether any batch had finished. */
static bool collect(struct run *run)
{
    size_t before = run->in_flight;

    for (size_t i = before; i-- > 0;) {
        struct flight *flight = &run->flights[i];
        if (!is_done(run->backend, flight->batch))
            continue;
        size_t wrong = count_wrong(flight);
        run->tally.wrong += wrong;
        run->tally.right += flight->count - wrong;
        run->backend->calls->release(run->backend, flight->batch);
        *flight = run->flights[--run->in_flight];
    }
    return run->in_flight < before;
}

struct og_tally og_run_workloads(struct og_backend *backend, const struct og_workload *workloads,
                                 size_t count)
{
    struct run run = {.backend = backend, .seed = count};
    size_t *launched = calloc(count, sizeof(*launched));

    og_require(launched != NULL);
    for (;;) {
        size_t before = run.in_flight;
        for (size_t i = 0; i < count; i++)
            launched[i] += launch_next(&run, &workloads[i], launched[i]);
        if (run.in_flight > before)
            continue;
        if (run.in_flight == 0)
            break;
        while (!collect(&run))
            usleep(POLL_MICROSECONDS);
    }
    free(launched);
    return run.tally;
}

/* The backend that the rest of the suite runs on may not be skipped. */
static bool is_required(const char *name)
{
    const char *chosen = getenv("OSSL_GPU_TEST_BACKEND");
    char note[2 * OG_BACKEND_TEXT_BYTES];

    if (chosen != NULL)
        return strcmp(chosen, name) == 0;
    if (strcmp(name, "cuda") == 0)
        return false;
    struct og_backend *cuda = og_backend_open("cuda", 0, note);
    if (cuda != NULL)
        cuda->calls->close(cuda);
    return cuda == NULL;
}

struct og_backend *og_open_or_exit(const char *name)
{
    char note[2 * OG_BACKEND_TEXT_BYTES];
    struct og_backend *backend = og_backend_open(name, 0, note);

    if (backend != NULL) {
        printf("%s on %s\n", backend->name, backend->device);
        return backend;
    }
    if (!is_required(name))
        exit(og_test_skip_program(note));
    printf("failed: %s\n", note);
    exit(EXIT_FAILURE);
}
