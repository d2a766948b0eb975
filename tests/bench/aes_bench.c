/*
 * Usage: aes_bench [auto|cuda|opencl]
 *
 * A backend's AES on attached memory, alone and beside RSA. Each case checks its output.
 */
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tests/bench/pool.h"
#include "tests/kernels/aes_rig.h"

enum {
    KIB = 1 << 10,
    MIB = 1 << 20,
    BUFFER_BYTES = 64 * MIB,
    UPDATE_BYTES = 16 * KIB,
    RING_SEGMENTS = 4,
    MOST_SAMPLES = 1 << 16,
};

static const double case_seconds = 0.25;

static struct og_backend *backend;
static struct og_aes_memory *input, *output;
static uint8_t *expected;
static uint64_t seed = 1;

struct samples {
    double seconds[MOST_SAMPLES];
    size_t count;
};

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void require(bool holds)
{
    if (!holds)
        errx(EXIT_FAILURE, "%s", backend->failure[0] != '\0' ? backend->failure : "wrong results");
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print_times(struct samples *samples)
{
    qsort(samples->seconds, samples->count, sizeof(double), compare);
    printf(" median %.0f us, p99 %.0f us, longest %.0f us\n",
           samples->seconds[samples->count / 2] * 1e6,
           samples->seconds[samples->count * 99 / 100] * 1e6,
           samples->seconds[samples->count - 1] * 1e6);
}

static struct og_aes_job new_job(const struct og_aes_memory *source, size_t length)
{
    struct og_aes_job job = {.destination = output, .source = source, .length = length};

    og_aes_draw_secrets(&seed, &job);
    og_aes_expect(&job, source != NULL ? source->address : NULL, expected);
    return job;
}

static void time_one_job(const struct og_aes_memory *source, size_t length)
{
    static struct samples samples;
    struct og_aes_job job = new_job(source, length);
    double started = now();
    double last = started;

    for (samples.count = 0; last - started < case_seconds && samples.count < MOST_SAMPLES;) {
        require(og_aes_run(backend, &job, 1));
        samples.seconds[samples.count] = now() - last;
        last += samples.seconds[samples.count++];
    }
    require(memcmp(expected, output->address, length) == 0);
    printf("%-9s %5zu KiB %5.1f GB/s,", source != NULL ? "encrypt" : "keystream", length / KIB,
           (double)(samples.count * length) / (last - started) / 1e9);
    print_times(&samples);
}

/* Keeps AES batches in flight between other work. They finish here in the order of launch. */
struct feeder {
    struct og_aes_batch *flying[OG_AES_MAX_BATCHES];
    size_t launched;
    atomic_size_t landed;
};

/* Launches the job if it is not NULL and there is room, and collects at most one batch. */
static bool feed(struct feeder *feeder, const struct og_aes_job *job)
{
    struct og_aes_batch *batch = job != NULL ? backend->aes->acquire(backend) : NULL;
    if (batch != NULL) {
        batch->jobs[0] = *job;
        backend->aes->launch(backend, batch, 1);
        feeder->flying[feeder->launched++ % OG_AES_MAX_BATCHES] = batch;
    }
    if (feeder->landed < feeder->launched) {
        struct og_aes_batch *oldest = feeder->flying[feeder->landed % OG_AES_MAX_BATCHES];
        enum og_batch_state state = backend->aes->poll(backend, oldest);
        require(state != OG_BATCH_FAILED);
        if (state == OG_BATCH_DONE) {
            require(oldest->verdict == OG_VERDICT_GOOD);
            backend->aes->release(backend, oldest);
            feeder->landed++;
        }
    }
    return batch != NULL;
}

struct ring {
    _Alignas(64) uint8_t update[UPDATE_BYTES];
    struct feeder feeder;
    size_t segment_bytes;
    size_t segments;
    _Alignas(64) atomic_size_t consumed;
};

#ifdef __x86_64__
__attribute__((target_clones("avx512f", "avx2", "default")))
#endif
static void
fold(uint8_t *restrict update, const uint8_t *restrict keystream, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += UPDATE_BYTES)
        for (size_t i = 0; i < UPDATE_BYTES; i++)
            update[i] ^= keystream[at + i];
}

static void *consume(void *argument)
{
    struct ring *ring = argument;

    for (size_t i = 0; i < ring->segments; ring->consumed = ++i) {
        while (ring->feeder.landed == i)
            continue;
        fold(ring->update, output->address + i % RING_SEGMENTS * ring->segment_bytes,
             ring->segment_bytes);
    }
    return NULL;
}

/* One thread XORs keystream into a small buffer, as a caller of the cipher does. */
static void time_ring(size_t segment_bytes)
{
    const size_t bytes = (backend->device_is_cpu ? 1 : 16) * (size_t)BUFFER_BYTES;
    struct ring ring = {.segment_bytes = segment_bytes, .segments = bytes / segment_bytes};
    const struct og_aes_job first = new_job(NULL, segment_bytes);
    struct og_aes_job job = first;
    pthread_t consumer;

    double started = now();
    if (pthread_create(&consumer, NULL, consume, &ring) != 0)
        errx(EXIT_FAILURE, "cannot start a thread");
    while (ring.feeder.landed < ring.segments) {
        size_t next = ring.feeder.launched;
        job.destination_offset = next % RING_SEGMENTS * segment_bytes;
        job.length = segment_bytes;
        if (feed(&ring.feeder,
                 next < ring.segments && next < ring.consumed + RING_SEGMENTS ? &job : NULL))
            og_aes_job_advance(&job, segment_bytes);
    }
    pthread_join(consumer, NULL);
    double seconds = now() - started;

    job = first;
    for (size_t i = 0; i < ring.segments; i++) {
        job.length = segment_bytes;
        og_aes_expect(&job, NULL, expected);
        fold(ring.update, expected, segment_bytes);
        og_aes_job_advance(&job, segment_bytes);
    }
    require(ring.update[0] == 0 && memcmp(ring.update, ring.update + 1, UPDATE_BYTES - 1) == 0);
    printf("ring %d x %6zu KiB %5.1f GB/s\n", RING_SEGMENTS, segment_bytes / KIB,
           (double)bytes / seconds / 1e9);
}

static void *churn(void *stop)
{
    while (!*(atomic_bool *)stop)
        og_aes_detach_and_free(backend, og_aes_attach_new(backend, 4 * (size_t)MIB));
    return NULL;
}

/* Returns the seconds from launch to done. Meanwhile AES goes round its buffers, unless NULL. */
static double run_rsa(const struct og_pool *pool, size_t count, struct feeder *feeder,
                      const struct og_aes_job *first)
{
    struct og_batch *batch =
        backend->calls->acquire(backend, pool->shape.kind, pool->size_class, count);
    enum og_batch_state state;

    require(batch != NULL);
    count = count < batch->capacity ? count : batch->capacity;
    og_pool_fill(pool, batch, 0, count);
    double started = now();
    backend->calls->launch(backend, batch, count);
    while ((state = backend->calls->poll(backend, batch)) == OG_BATCH_RUNNING) {
        if (first == NULL)
            continue;
        struct og_aes_job job = *first;
        job.length = BUFFER_BYTES;
        og_aes_job_advance(&job, feeder->launched * first->length % BUFFER_BYTES);
        job.length = first->length;
        feed(feeder, &job);
    }
    double seconds = now() - started;
    require(state == OG_BATCH_DONE && og_pool_count_wrong(pool, batch, 0, count) == 0);
    backend->calls->release(backend, batch);
    return seconds;
}

static void time_rsa(const struct og_pool *pool, size_t count, bool with_aes, bool with_churn)
{
    static struct samples samples;
    struct og_aes_job job = new_job(input, BUFFER_BYTES);
    struct feeder feeder = {0};
    atomic_bool stop = !with_churn;
    pthread_t thread;

    struct og_aes_batch *batch = backend->aes->acquire(backend);
    job.length = batch->max_bytes;
    backend->aes->release(backend, batch);
    if (pthread_create(&thread, NULL, churn, &stop) != 0)
        errx(EXIT_FAILURE, "cannot start a thread");
    double started = now();
    for (samples.count = 0; now() - started < case_seconds && samples.count < MOST_SAMPLES;)
        samples.seconds[samples.count++] = run_rsa(pool, count, &feeder, with_aes ? &job : NULL);
    while (feeder.landed < feeder.launched)
        feed(&feeder, NULL);
    double seconds = now() - started;
    stop = true;
    pthread_join(thread, NULL);

    size_t bytes = feeder.landed * job.length;
    require(memcmp(expected, output->address, bytes < BUFFER_BYTES ? bytes : BUFFER_BYTES) == 0);
    printf("%4zu x RSA-%u beside %4.1f GB/s%s:", count, pool->shape.bits,
           (double)bytes / seconds / 1e9, with_churn ? " and attaching" : "");
    print_times(&samples);
}

static void time_beside_rsa(unsigned bits, size_t largest_batch)
{
    struct og_pool pool;
    const char *failure =
        og_pool_open(&pool, backend, (struct og_pool_shape){OG_BATCH_RSA_PRIVATE, bits, 1, 65537});

    if (failure != NULL)
        errx(EXIT_FAILURE, "%s", failure);
    for (size_t count = 1; count <= largest_batch; count *= 64) {
        time_rsa(&pool, count, false, false);
        time_rsa(&pool, count, true, false);
    }
    time_rsa(&pool, 1, true, true);
    og_pool_close(&pool, backend);
}

int main(int count, char **arguments)
{
    char note[2 * OG_BACKEND_TEXT_BYTES];

    backend = og_backend_open(count > 1 ? arguments[1] : "auto", 0, note);
    if (backend == NULL)
        errx(EXIT_FAILURE, "no device: %s", note);
    expected = malloc(BUFFER_BYTES);
    if (expected == NULL)
        errx(EXIT_FAILURE, "out of memory");
    input = og_aes_attach_new(backend, BUFFER_BYTES);
    output = og_aes_attach_new(backend, BUFFER_BYTES);
    printf("%s (%s)\n", backend->device, backend->name);

    time_one_job(input, BUFFER_BYTES);
    time_one_job(NULL, BUFFER_BYTES);
    for (size_t bytes = 256 * (size_t)KIB; bytes <= MIB; bytes *= 4) {
        time_one_job(NULL, bytes);
        time_ring(bytes);
    }
    time_beside_rsa(2048, backend->device_is_cpu ? 1 : 4096);
    /* Shows whether detaching holds up launches while it waits for a long kernel. */
    time_beside_rsa(8192, 0);

    og_aes_detach_and_free(backend, input);
    og_aes_detach_and_free(backend, output);
    free(expected);
    backend->calls->close(backend);
    return EXIT_SUCCESS;
}
