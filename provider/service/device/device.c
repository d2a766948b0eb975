#include "service/device/device.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/wait.h"
#include "kernels/common/secret_memory.h"
#include "service/device/self_test.h"

#define GPU_HANG_NS (10 * OG_NS_PER_S)
#define CPU_HANG_NS (300 * OG_NS_PER_S)
/* A relay ends its own batches sooner. */
#define RELAY_HANG_NS (2 * CPU_HANG_NS)
#define LONGEST_RETRY_NS (60 * OG_NS_PER_S)
#define STOP_WAIT_NS (2 * OG_NS_PER_S)

enum {
    MAX_WAITING_LOADS = 8192,
    MAX_WAITING_BULK_LOADS = MAX_WAITING_LOADS / 2,
};

/* In order of urgency. */
enum queue {
    UNLOADS,
    LOADS,
    BULK_LOADS,
    QUEUES,
};

STAILQ_HEAD(job_queue, og_device_job);

struct og_device {
    struct og_service_options options;
    struct og_backend *relay;
    pthread_t thread;
    int event;

    pthread_mutex_t lock; /* of what follows; never held across a call to the backend */
    pthread_cond_t changed;
    struct og_device_state published;
    bool state_is_unread;
    struct job_queue waiting[QUEUES];
    size_t waiting_loads;
    struct job_queue loaded, attached;
    struct og_unfinished unfinished;
    bool closing;
    bool stopping;

    /* The thread's own. */
    LIST_HEAD(, og_device_job) residents; /* every job that has left the load queues */
    struct og_retries retries;
};

static void forget_secret(struct og_device_job *job)
{
    og_secret_free(job->secret, sizeof(*job->secret));
    job->secret = NULL;
}

static void free_job(struct og_device_job *job)
{
    if (job->secret != NULL)
        forget_secret(job);
    if (job->mapping != NULL)
        munmap(job->mapping, job->mapping_bytes);
    free(job);
}

static void attach(struct og_device *device, struct og_backend *backend, struct og_device_job *job)
{
    char why_not[OG_BACKEND_TEXT_BYTES];

    if (backend != NULL && !atomic_load(&job->cancelled)) {
        /* Else the driver would take the page faults, holding locks that launches need. */
        madvise(job->mapping, job->mapping_bytes, MADV_POPULATE_WRITE);
        job->attached = backend->aes->attach(backend, job->mapping, job->mapping_bytes, why_not);
    }
    LIST_INSERT_HEAD(&device->residents, job, in_residents);
}

static void load(struct og_device *device, struct og_backend *backend, struct og_device_job *job)
{
    const struct og_key_message *key = job->secret;
    struct og_key_numbers numbers = {.e = key->e, .n = key->n};

    if (key->is_private)
        numbers =
            (struct og_key_numbers){key->e, key->n, key->p, key->q, key->dp, key->dq, key->qinv};
    job->outcome = OG_KEY_NO_MEMORY;
    if (backend != NULL && !atomic_load(&job->cancelled))
        job->outcome = backend->calls->load_key(backend, &numbers, &job->device_key);
    forget_secret(job);
    LIST_INSERT_HEAD(&device->residents, job, in_residents);
}

static void unload(struct og_backend *backend, struct og_device_job *job)
{
    if (backend != NULL && job->attached != NULL)
        backend->aes->detach(backend, job->attached);
    else if (backend != NULL && job->mapping == NULL && job->outcome == OG_KEY_LOADED)
        backend->calls->unload_key(backend, job->device_key);
    LIST_REMOVE(job, in_residents);
    free_job(job);
}

/* Called with the lock held. False if no job waits. */
static bool do_one_job(struct og_device *device, struct og_backend *backend)
{
    enum queue queue = UNLOADS;

    while (queue < QUEUES && STAILQ_EMPTY(&device->waiting[queue]))
        queue++;
    if (queue == QUEUES)
        return false;
    struct og_device_job *job = STAILQ_FIRST(&device->waiting[queue]);
    STAILQ_REMOVE_HEAD(&device->waiting[queue], in_queue);
    device->waiting_loads -= queue != UNLOADS;

    pthread_mutex_unlock(&device->lock);
    if (queue == UNLOADS)
        unload(backend, job);
    else if (job->mapping != NULL)
        attach(device, backend, job);
    else
        load(device, backend, job);
    pthread_mutex_lock(&device->lock);

    if (queue != UNLOADS && !device->closing) {
        struct job_queue *ended = job->mapping != NULL ? &device->attached : &device->loaded;
        STAILQ_INSERT_TAIL(ended, job, in_queue);
        eventfd_write(device->event, 1);
    }
    return true;
}

/* Until the deadline or a call to close. Without a backend, every load is turned away. */
static void do_jobs(struct og_device *device, struct og_backend *backend, uint64_t deadline_ns)
{
    const struct timespec deadline = og_timespec(deadline_ns);

    pthread_mutex_lock(&device->lock);
    while (!device->closing && og_now_ns() < deadline_ns)
        if (!do_one_job(device, backend))
            pthread_cond_clockwait(&device->changed, &device->lock, CLOCK_MONOTONIC, &deadline);
    pthread_mutex_unlock(&device->lock);
}

static void announce(struct og_device *device, const struct og_device_state *current)
{
    pthread_mutex_lock(&device->lock);
    device->published = *current;
    device->published.retries = device->retries;
    device->state_is_unread = true;
    pthread_mutex_unlock(&device->lock);
    eventfd_write(device->event, 1);
}

static bool is_stopping(struct og_device *device)
{
    pthread_mutex_lock(&device->lock);
    bool stopping = device->stopping;
    pthread_mutex_unlock(&device->lock);
    return stopping;
}

static bool is_closing(struct og_device *device)
{
    pthread_mutex_lock(&device->lock);
    bool closing = device->closing;
    pthread_mutex_unlock(&device->lock);
    return closing;
}

static void unload_all(struct og_device *device, struct og_backend *backend)
{
    struct og_device_job *job = LIST_FIRST(&device->residents);

    while (job != NULL) {
        struct og_device_job *next = LIST_NEXT(job, in_residents);
        unload(backend, job);
        job = next;
    }
}

/* May never return; the scheduler watches restart_at_ns. */
static void close_backend(struct og_device *device, struct og_backend *backend,
                          struct og_device_state *current)
{
    pthread_mutex_lock(&device->lock);
    struct og_unfinished unfinished = device->unfinished;
    device->unfinished.count = device->unfinished.aes_count = 0;
    pthread_mutex_unlock(&device->lock);

    for (size_t i = 0; i < unfinished.count; i++) {
        og_await_batch(backend, unfinished.batches[i], OG_NO_DEADLINE);
        backend->calls->release(backend, unfinished.batches[i]);
    }
    for (size_t i = 0; i < unfinished.aes_count; i++) {
        og_await_aes_batch(backend, unfinished.aes_batches[i], OG_NO_DEADLINE);
        backend->aes->release(backend, unfinished.aes_batches[i]);
    }
    unload_all(device, backend);
    backend->calls->close(backend);

    pthread_mutex_lock(&device->lock);
    device->closing = device->stopping;
    device->published.restart_at_ns = OG_NO_DEADLINE;
    *current = device->published;
    pthread_mutex_unlock(&device->lock);
}

/* Leaves the backend in `current`, or else says why not and whether to try again. */
static bool open_backend(struct og_device *device, struct og_device_state *current)
{
    const struct og_service_options *options = &device->options;

    *current =
        (struct og_device_state){.state = OG_SERVICE_NO_DEVICE, .restart_at_ns = OG_NO_DEADLINE};
    if (device->relay != NULL) {
        current->state = OG_SERVICE_READY;
        current->backend = device->relay;
        current->hang_ns = RELAY_HANG_NS;
        return true;
    }
    struct og_backend *backend =
        options->open_backend(options->backend, options->device, current->note);
    if (backend == NULL)
        return true;

    current->hang_ns = backend->device_is_cpu ? CPU_HANG_NS : GPU_HANG_NS;
    if (options->hang_ns != 0)
        current->hang_ns = options->hang_ns;
    enum og_self_test_result result = og_self_test(backend, current->hang_ns, current->note);
    if (result == OG_SELF_TEST_PASSED && backend->aes != NULL)
        result = og_aes_self_test(backend, current->hang_ns, current->note);
    if (result == OG_SELF_TEST_PASSED) {
        current->state = OG_SERVICE_READY;
        current->backend = backend;
    } else if (result == OG_SELF_TEST_HUNG) {
        current->restart_at_ns = og_now_ns();
    } else {
        backend->calls->close(backend);
    }
    return result == OG_SELF_TEST_PASSED || result == OG_SELF_TEST_TROUBLE;
}

static uint64_t doubled(uint64_t delay_ns)
{
    return 2 * delay_ns < LONGEST_RETRY_NS ? 2 * delay_ns : LONGEST_RETRY_NS;
}

static void wait_to_retry(struct og_device *device, struct og_device_state *current, bool ever)
{
    struct og_retries *retries = &device->retries;
    uint64_t delay_ns = retries->delay_ns != 0 ? retries->delay_ns : device->options.first_retry_ns;

    current->state = OG_SERVICE_NO_DEVICE;
    announce(device, current);
    do_jobs(device, NULL, ever ? og_now_ns() + delay_ns : OG_NO_DEADLINE);
    retries->delay_ns = doubled(delay_ns);
}

/*
 * After a fault the old process may itself be what keeps a new one from the device, so it goes at
 * once. Otherwise it stays, and says why there is no device, until a new one would do better.
 */
static void give_up_process(struct og_device *device, struct og_device_state *current,
                            bool after_fault)
{
    const struct og_service_options *options = &device->options;

    for (bool opens = after_fault; !opens; opens = options->opens_in_new_process(options)) {
        wait_to_retry(device, current, true);
        if (is_stopping(device))
            return;
    }
    current->state = OG_SERVICE_STARTING;
    current->restart_at_ns = og_now_ns();
    announce(device, current);
    do_jobs(device, NULL, OG_NO_DEADLINE);
}

/* Serves with the backend that stands in for CUDA, and has the process replaced once CUDA starts.
 */
static void serve_until_cuda_starts(struct og_device *device, struct og_device_state *current)
{
    struct og_service_options cuda = device->options;

    cuda.backend = "cuda";
    for (uint64_t delay_ns = cuda.first_retry_ns;; delay_ns = doubled(delay_ns)) {
        do_jobs(device, current->backend, og_now_ns() + delay_ns);
        bool opens = !is_closing(device) && cuda.opens_in_new_process(&cuda);

        pthread_mutex_lock(&device->lock);
        bool closing = device->closing;
        if (opens && !closing) {
            device->published.restart_at_ns = og_now_ns();
            device->state_is_unread = true;
            eventfd_write(device->event, 1);
        }
        pthread_mutex_unlock(&device->lock);
        if (opens || closing)
            return;
    }
}

static void *run(void *argument)
{
    struct og_device *device = argument;
    struct og_device_state current;
    bool has_served = false;
    stack_t signal_stack;

    og_secret_lock_stack();
    sigaltstack(NULL, &signal_stack);
    while (!is_stopping(device)) {
        bool may_retry = open_backend(device, &current);
        struct og_backend *backend = current.backend;
        if (backend == NULL) {
            if (may_retry && device->options.opens_in_new_process != NULL)
                give_up_process(device, &current, has_served);
            else
                wait_to_retry(device, &current, may_retry);
            continue;
        }
        has_served = true;
        announce(device, &current);
        if (device->options.cuda_failed_to_start != NULL && device->options.cuda_failed_to_start())
            serve_until_cuda_starts(device, &current);
        do_jobs(device, backend, OG_NO_DEADLINE);
        close_backend(device, backend, &current);

        /* A rare failure is followed by an immediate reopening; a run of them is spaced out. */
        if (og_now_ns() < device->retries.trusted_again_ns)
            wait_to_retry(device, &current, true);
        else
            device->retries.delay_ns = 0;
        device->retries.trusted_again_ns = og_now_ns() + LONGEST_RETRY_NS;
    }
    unload_all(device, NULL);
    /* PoCL's compiler swaps in a signal stack of its own, which a sanitizer would try to unmap. */
    sigaltstack(&signal_stack, NULL);
    return NULL;
}

static void free_device(struct og_device *device)
{
    if (device->event >= 0)
        close(device->event);
    pthread_cond_destroy(&device->changed);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

struct og_device *og_device_start(const struct og_service_options *options,
                                  const struct og_retries *retries, struct og_backend *relay)
{
    struct og_device *device = calloc(1, sizeof(*device));

    if (device == NULL)
        return NULL;
    device->options = *options;
    device->relay = relay;
    device->retries = device->published.retries = *retries;
    device->published.restart_at_ns = OG_NO_DEADLINE;
    for (size_t i = 0; i < QUEUES; i++)
        STAILQ_INIT(&device->waiting[i]);
    STAILQ_INIT(&device->loaded);
    STAILQ_INIT(&device->attached);
    pthread_mutex_init(&device->lock, NULL);
    pthread_cond_init(&device->changed, NULL);
    device->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (device->event >= 0 && pthread_create(&device->thread, NULL, run, device) == 0)
        return device;
    free_device(device);
    return NULL;
}

/* Called with the lock held. Jobs outside the load queues are residents, which the thread frees. */
static void begin_closing(struct og_device *device, const struct og_unfinished *unfinished)
{
    STAILQ_CONCAT(&device->waiting[LOADS], &device->waiting[BULK_LOADS]);
    for (struct og_device_job *job = STAILQ_FIRST(&device->waiting[LOADS]), *next; job != NULL;
         job = next) {
        next = STAILQ_NEXT(job, in_queue);
        free_job(job);
    }
    STAILQ_INIT(&device->waiting[LOADS]);
    STAILQ_INIT(&device->waiting[UNLOADS]);
    STAILQ_INIT(&device->loaded);
    STAILQ_INIT(&device->attached);
    device->waiting_loads = 0;
    if (unfinished->count + unfinished->aes_count > 0)
        device->unfinished = *unfinished;
    device->closing = true;
    pthread_cond_signal(&device->changed);
}

bool og_device_stop(struct og_device *device, const struct og_unfinished *unfinished)
{
    struct timespec deadline;

    pthread_mutex_lock(&device->lock);
    device->stopping = true;
    begin_closing(device, unfinished);
    pthread_mutex_unlock(&device->lock);

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += STOP_WAIT_NS / OG_NS_PER_S;
    if (pthread_timedjoin_np(device->thread, NULL, &deadline) != 0)
        return false;
    free_device(device);
    return true;
}

int og_device_descriptor(const struct og_device *device)
{
    return device->event;
}

void og_device_read_state(struct og_device *device, struct og_device_state *current)
{
    eventfd_t ignored;

    eventfd_read(device->event, &ignored);
    pthread_mutex_lock(&device->lock);
    *current = device->published;
    device->state_is_unread = false;
    pthread_mutex_unlock(&device->lock);
}

void og_device_reopen(struct og_device *device, const struct og_unfinished *unfinished,
                      const char *why)
{
    pthread_mutex_lock(&device->lock);
    device->published.state = OG_SERVICE_STARTING;
    device->published.backend = NULL;
    device->published.restart_at_ns = og_now_ns() + device->published.hang_ns;
    snprintf(device->published.note, sizeof(device->published.note), "%s", why);
    begin_closing(device, unfinished);
    pthread_mutex_unlock(&device->lock);
}

static bool enqueue(struct og_device *device, struct og_device_job *job, enum queue queue)
{
    pthread_mutex_lock(&device->lock);
    bool room =
        queue == UNLOADS ||
        device->waiting_loads < (queue == LOADS ? MAX_WAITING_LOADS : MAX_WAITING_BULK_LOADS);
    if (room) {
        STAILQ_INSERT_TAIL(&device->waiting[queue], job, in_queue);
        device->waiting_loads += queue != UNLOADS;
        pthread_cond_signal(&device->changed);
    }
    pthread_mutex_unlock(&device->lock);
    return room;
}

struct og_device_job *og_device_load(struct og_device *device, const struct og_key_message *message,
                                     bool bulk)
{
    struct og_device_job *job = calloc(1, sizeof(*job));

    if (job == NULL)
        return NULL;
    job->secret = og_secret_alloc(sizeof(*message));
    if (job->secret != NULL) {
        *job->secret = *message;
        if (enqueue(device, job, bulk ? BULK_LOADS : LOADS))
            return job;
        forget_secret(job);
    }
    free(job);
    return NULL;
}

struct og_device_job *og_device_attach(struct og_device *device, struct og_memory *memory,
                                       void *mapping, size_t bytes)
{
    struct og_device_job *job = malloc(sizeof(*job));

    if (job == NULL)
        return NULL;
    *job = (struct og_device_job){.memory = memory, .mapping = mapping, .mapping_bytes = bytes};
    if (enqueue(device, job, BULK_LOADS))
        return job;
    free(job);
    return NULL;
}

static struct og_device_job *take_ended(struct og_device *device, struct job_queue *ended)
{
    pthread_mutex_lock(&device->lock);
    /* A key must not be used before the scheduler has heard of the backend that holds it. */
    struct og_device_job *job = device->state_is_unread ? NULL : STAILQ_FIRST(ended);
    if (job != NULL)
        STAILQ_REMOVE_HEAD(ended, in_queue);
    pthread_mutex_unlock(&device->lock);
    return job;
}

struct og_device_job *og_device_take_loaded(struct og_device *device)
{
    return take_ended(device, &device->loaded);
}

struct og_device_job *og_device_take_attached(struct og_device *device)
{
    return take_ended(device, &device->attached);
}

void og_device_unload(struct og_device *device, struct og_device_job *job)
{
    enqueue(device, job, UNLOADS);
}
