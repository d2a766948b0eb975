#include "tests/bench/backend/pipeline.h"

#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    MOST_SAMPLES = 1001,
    SPINS_PER_YIELD = 256,
    NAP_MICROSECONDS = 50,
    STALL_SECONDS = 20,
    CPU_DEVICE_STALL_SECONDS = 600,
};

/* Storing a stage hands the flight's other fields to whoever acts on that stage. */
enum stage {
    FREE,
    TO_FILL,
    WITH_WORKER,
    TO_LAUNCH,
    RUNNING,
    TO_CHECK,
    CHECKED,
};

struct flight {
    alignas(64) _Atomic enum stage stage;
    struct og_batch *batch;
    size_t first;
    size_t count;
    size_t wrong;
    double launched;
};

struct pipeline {
    struct flight flights[OG_BACKEND_MAX_BATCHES];
    struct og_backend *backend;
    const struct og_pool *pool;
    atomic_bool finished;

    /* The rest belongs to the launching thread. */
    alignas(64) struct og_pipeline_plan plan;
    struct og_pipeline_result result;
    size_t started; /* operations */
    size_t on_device;
    size_t filling; /* batches */
    size_t running;
    double last_done;
};

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* A device that is the CPU needs the cores that spinning would take. */
static void idle(const struct og_backend *backend, unsigned *spins)
{
    if (backend->device_is_cpu)
        usleep(NAP_MICROSECONDS);
    else if (++*spins % SPINS_PER_YIELD == 0)
        sched_yield();
}

/* A batch that hangs can be neither released nor closed. */
static void abort_if_stalled(const struct og_backend *backend, double since)
{
    if (now() - since > (backend->device_is_cpu ? CPU_DEVICE_STALL_SECONDS : STALL_SECONDS)) {
        fputs("backend_bench: the device stopped answering\n", stderr);
        _exit(EXIT_FAILURE);
    }
}

static bool work_on(struct pipeline *pipeline, struct flight *flight)
{
    enum stage stage = flight->stage;

    if ((stage != TO_FILL && stage != TO_CHECK) ||
        !atomic_compare_exchange_strong(&flight->stage, &stage, WITH_WORKER))
        return false;
    if (stage == TO_FILL) {
        og_pool_fill(pipeline->pool, flight->batch, flight->first, flight->count);
        flight->stage = TO_LAUNCH;
    } else {
        flight->wrong =
            og_pool_count_wrong(pipeline->pool, flight->batch, flight->first, flight->count);
        pipeline->backend->calls->release(pipeline->backend, flight->batch);
        flight->stage = CHECKED;
    }
    return true;
}

static void *work(void *argument)
{
    struct pipeline *pipeline = argument;
    unsigned spins = 0;

    while (!pipeline->finished) {
        bool worked = false;
        for (size_t i = 0; i < OG_BACKEND_MAX_BATCHES; i++)
            worked |= work_on(pipeline, &pipeline->flights[i]);
        if (!worked)
            idle(pipeline->backend, &spins);
    }
    return NULL;
}

/* Returns whether to ask again in this round. */
static bool acquire(struct pipeline *pipeline, struct flight *flight)
{
    const struct og_pool *pool = pipeline->pool;
    size_t waiting = pipeline->plan.depth - pipeline->on_device;
    /* A backend counts its room at launch, so private batches take turns, as in the service. */
    size_t fillers = pool->shape.kind == OG_BATCH_RSA_PRIVATE ? 1 : pipeline->plan.workers;

    if (waiting == 0 || pipeline->filling >= fillers ||
        pipeline->filling + pipeline->running >= pipeline->plan.batches)
        return false;
    flight->batch = pipeline->backend->calls->acquire(pipeline->backend, pool->shape.kind,
                                                      pool->size_class, waiting);
    if (flight->batch == NULL)
        return false;
    if (flight->batch->stride != pool->stride)
        abort();
    flight->first = pipeline->started;
    flight->count = waiting < flight->batch->capacity ? waiting : flight->batch->capacity;
    pipeline->started += flight->count;
    pipeline->on_device += flight->count;
    pipeline->filling++;
    flight->stage = TO_FILL;
    return true;
}

static void poll_flight(struct pipeline *pipeline, struct flight *flight)
{
    enum og_batch_state state = pipeline->backend->calls->poll(pipeline->backend, flight->batch);

    if (state == OG_BATCH_RUNNING)
        return;
    if (state == OG_BATCH_FAILED)
        pipeline->result.failure = pipeline->backend->failure;
    pipeline->last_done = now();
    pipeline->result.batch_seconds += pipeline->last_done - flight->launched;
    pipeline->on_device -= flight->count;
    pipeline->running--;
    flight->stage = TO_CHECK;
}

static void advance(struct pipeline *pipeline, bool may_acquire)
{
    for (size_t i = 0; i < OG_BACKEND_MAX_BATCHES; i++) {
        struct flight *flight = &pipeline->flights[i];
        enum stage stage = flight->stage;

        if (stage == FREE && may_acquire) {
            may_acquire = acquire(pipeline, flight);
        } else if (stage == TO_LAUNCH) {
            flight->launched = now();
            pipeline->backend->calls->launch(pipeline->backend, flight->batch, flight->count);
            pipeline->filling--;
            pipeline->running++;
            flight->stage = RUNNING;
        } else if (stage == RUNNING) {
            poll_flight(pipeline, flight);
        } else if (stage == CHECKED) {
            pipeline->result.operations += flight->count;
            pipeline->result.wrong += flight->wrong;
            pipeline->result.batches++;
            flight->stage = FREE;
        }
    }
}

static void drive(struct pipeline *pipeline)
{
    double start = now();
    unsigned spins = 0;

    pipeline->last_done = start;
    for (;;) {
        bool wants_more = pipeline->result.failure == NULL &&
                          (now() - start < pipeline->plan.seconds || pipeline->started == 0 ||
                           pipeline->started < pipeline->plan.least_operations);
        if (!wants_more && pipeline->result.operations == pipeline->started)
            break;
        advance(pipeline, wants_more);
        abort_if_stalled(pipeline->backend, pipeline->last_done);
        idle(pipeline->backend, &spins);
    }
    pipeline->result.seconds = now() - start;
}

struct og_pipeline_result og_pipeline_stream(struct og_backend *backend, const struct og_pool *pool,
                                             struct og_pipeline_plan plan)
{
    struct pipeline pipeline = {.backend = backend, .pool = pool, .plan = plan};
    pthread_t workers[OG_PIPELINE_MAX_WORKERS];
    size_t started = 0;

    while (started < plan.workers && pthread_create(&workers[started], NULL, work, &pipeline) == 0)
        started++;
    if (started == plan.workers)
        drive(&pipeline);
    else
        pipeline.result.failure = "a worker thread did not start";
    pipeline.finished = true;
    while (started > 0)
        pthread_join(workers[--started], NULL);
    return pipeline.result;
}

static double time_one(struct og_backend *backend, const struct og_pool *pool,
                       struct og_pipeline_result *result)
{
    double start = now();
    struct og_batch *batch =
        backend->calls->acquire(backend, pool->shape.kind, pool->size_class, 1);
    enum og_batch_state state;
    unsigned spins = 0;

    if (batch == NULL) {
        result->failure = "an idle device had no room";
        return 0;
    }
    og_pool_fill(pool, batch, result->operations, 1);
    backend->calls->launch(backend, batch, 1);
    while ((state = backend->calls->poll(backend, batch)) == OG_BATCH_RUNNING) {
        abort_if_stalled(backend, start);
        idle(backend, &spins);
    }
    if (state == OG_BATCH_FAILED)
        result->failure = backend->failure;
    result->wrong += og_pool_count_wrong(pool, batch, result->operations++, 1);
    backend->calls->release(backend, batch);
    return now() - start;
}

static int compare_times(const void *left, const void *right)
{
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

struct og_pipeline_result og_pipeline_alone(struct og_backend *backend, const struct og_pool *pool,
                                            double seconds)
{
    struct og_pipeline_result result = {0};
    double samples[MOST_SAMPLES];
    double start = now();
    size_t count = 0;

    /* The median of three outvotes a first launch that had to load its kernel. */
    while (result.failure == NULL && count < MOST_SAMPLES && (count < 3 || now() - start < seconds))
        samples[count++] = time_one(backend, pool, &result);
    qsort(samples, count, sizeof(samples[0]), compare_times);
    result.seconds = samples[count / 2];
    return result;
}
