#include "service/schedule/scheduler.h"

#include <endian.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/wait.h"
#include "service/status/histogram.h"
#include "service/status/log.h"

_Static_assert((int)OG_RSA_PRIVATE == (int)OG_BATCH_RSA_PRIVATE &&
                   (int)OG_RSA_PUBLIC == (int)OG_BATCH_RSA_PUBLIC,
               "an operation is also a kind of batch");

enum {
    PREFETCH_DISTANCE = 6,
    /* Bounds the time for which filling one batch keeps finished ones waiting. */
    MAX_BATCH = 8192,
    /* Up to these sizes, handing a batch to another thread costs more than delivering it. */
    INLINE_WHEN_BUSY = 2,
    INLINE_WHEN_FREE = 16,
    TASKS_PER_SWEEP = 64,
};

void og_scheduler_init(struct og_scheduler *scheduler)
{
    memset(scheduler, 0, sizeof(*scheduler));
    for (size_t i = 0; i < OG_BACKEND_MAX_BATCHES; i++) {
        scheduler->flights[i].next = scheduler->spare;
        scheduler->spare = &scheduler->flights[i];
    }
}

void og_scheduler_free(struct og_scheduler *scheduler)
{
    for (size_t i = 0; i < OG_BACKEND_MAX_BATCHES; i++)
        free(scheduler->flights[i].tasks);
}

static void release_task(struct og_service *service, const struct og_rsa_task *task)
{
    task->connection->tasks--;
    og_keys_unpin(&service->keys, task->key);
    og_peer_waker_release(task->waker, &service->wakers);
}

static void refuse_task(struct og_service *service, const struct og_rsa_task *task,
                        enum og_answer answer)
{
    og_complete_slot(task->slot, task->timerfd, answer);
    release_task(service, task);
}

/*
 * Big-endian, at least 8 bytes. The input may be a secret message, so time tells only whether its
 * first 8 bytes equal the modulus's.
 */
static bool is_below(const uint8_t *input, const uint8_t *modulus, size_t length)
{
    uint64_t input_top;
    uint64_t modulus_top;
    unsigned borrow = 0;

    memcpy(&input_top, input, sizeof(input_top));
    memcpy(&modulus_top, modulus, sizeof(modulus_top));
    if (input_top != modulus_top)
        return be64toh(input_top) < be64toh(modulus_top);
    for (size_t i = length; i-- > 0;)
        borrow = ((unsigned)input[i] - modulus[i] - borrow) >> 8 & 1;
    return borrow != 0;
}

/* The place in the batch too: waiting for it took two fifths of the time to stage a task. */
static void prefetch_copy(const struct og_flight *flight, size_t index)
{
    const struct og_rsa_task *task = &flight->tasks[index];
    const uint8_t *end = flight->batch->input + (index + 1) * flight->batch->stride;

    for (size_t offset = 0; offset < task->length; offset += OG_CACHE_LINE) {
        __builtin_prefetch(task->slot->input + offset);
        __builtin_prefetch(end - task->length + offset, 1);
    }
}

/* The one copy of the input, which is judged only where the client can no longer change it. */
static bool stage(struct og_batch *batch, size_t index, const struct og_rsa_task *task)
{
    uint8_t *operand = batch->input + index * batch->stride;
    size_t padding = batch->stride - task->length;

    if (padding > 0)
        memset(operand, 0, padding);
    memcpy(operand + padding, task->slot->input, task->length);
    atomic_signal_fence(memory_order_seq_cst);
    batch->keys[index] = task->key->device_key;
    if (is_below(operand + padding, task->key->modulus, task->length))
        return true;
    explicit_bzero(operand, batch->stride);
    return false;
}

/* Leaves in the flight the tasks that were staged, and answers the others. */
static void fill(struct og_service *service, struct og_flight *flight, size_t taken)
{
    struct og_rsa_task *tasks = flight->tasks;

    flight->count = 0;
    for (size_t i = 0; i < taken && i < PREFETCH_DISTANCE; i++)
        prefetch_copy(flight, i);
    for (size_t i = 0; i < taken; i++) {
        if (i + PREFETCH_DISTANCE < taken)
            prefetch_copy(flight, i + PREFETCH_DISTANCE);
        if (tasks[i].key->state != OG_KEY_STATE_READY) {
            og_keyring_refresh(&service->keys, &tasks[i].connection->keyring, tasks[i].key_id);
            refuse_task(service, &tasks[i], OG_ANSWER_CHECK_FAILED);
        } else if (stage(flight->batch, flight->count, &tasks[i])) {
            tasks[flight->count++] = tasks[i];
        } else {
            refuse_task(service, &tasks[i], OG_ANSWER_BAD_REQUEST);
        }
    }
}

/* Returns how many tasks the flight can take; fewer than wanted if memory is short. */
static size_t make_room(struct og_flight *flight, size_t wanted)
{
    if (wanted > MAX_BATCH)
        wanted = MAX_BATCH;
    if (wanted > flight->task_capacity) {
        struct og_rsa_task *tasks = realloc(flight->tasks, wanted * sizeof(*tasks));
        if (tasks == NULL)
            return flight->task_capacity;
        flight->tasks = tasks;
        flight->task_capacity = wanted;
    }
    return wanted;
}

static bool launch_class(struct og_service *service, unsigned queue_class)
{
    struct og_scheduler *scheduler = &service->scheduler;
    struct og_backend *backend = service->device_state.backend;
    struct og_flight *flight = scheduler->spare;

    flight->batch = backend->calls->acquire(
        backend, (enum og_batch_kind)og_queue_class_operation(queue_class),
        queue_class % OG_BACKEND_SIZE_CLASSES, service->queue.classes[queue_class].count);
    if (flight->batch == NULL)
        return false;
    size_t room = make_room(flight, flight->batch->capacity);
    size_t taken = og_queue_take(&service->queue, queue_class, flight->tasks, room);
    fill(service, flight, taken);
    if (flight->count == 0) {
        backend->calls->release(backend, flight->batch);
        return taken > 0;
    }
    flight->backend = backend;
    flight->queue_class = queue_class;
    flight->alone = scheduler->running_count == 0;
    flight->launched_ns = service->now_ns;
    backend->calls->launch(backend, flight->batch, flight->count);
    /* Read afresh: a process that was stopped just before the launch has seen no hang. */
    flight->hung_at_ns = og_now_ns() + service->device_state.hang_ns;

    scheduler->spare = flight->next;
    scheduler->running[scheduler->running_count++] = flight;
    scheduler->busy_count++;
    scheduler->in_flight += flight->count;
    og_forecast_launched(&service->forecast, flight);
    return true;
}

bool og_scheduler_launch(struct og_service *service)
{
    struct og_scheduler *scheduler = &service->scheduler;
    unsigned first = scheduler->next_class;
    bool launched = false;

    for (unsigned i = 0; i < OG_QUEUE_CLASSES && service->queue.budget.used > 0; i++) {
        unsigned queue_class = (first + i) % OG_QUEUE_CLASSES;
        if (service->queue.classes[queue_class].count > 0 && scheduler->spare != NULL &&
            launch_class(service, queue_class)) {
            /* Classes compete for room, so the one just served asks last next time. */
            scheduler->next_class = queue_class + 1;
            launched = true;
        }
    }
    return launched;
}

static void retire(struct og_service *service, struct og_flight *flight)
{
    struct og_scheduler *scheduler = &service->scheduler;

    og_forecast_answered(&service->forecast, flight, service->now_ns);
    og_histogram_add(&service->counters.latency_us, og_latency_us_bounds,
                     (service->now_ns - flight->launched_ns) / OG_NS_PER_US, flight->count);
    for (size_t i = 0; i < flight->count; i++)
        release_task(service, &flight->tasks[i]);
    scheduler->in_flight -= flight->count;
    scheduler->busy_count--;
    flight->next = scheduler->spare;
    scheduler->spare = flight;
}

static bool retire_delivered(struct og_service *service)
{
    struct og_flight *flight = og_delivery_collect(&service->delivery);
    bool any = flight != NULL;

    for (struct og_flight *next; flight != NULL; flight = next) {
        next = flight->next;
        retire(service, flight);
    }
    return any;
}

static void refuse_key(struct og_service *service, const struct og_rsa_task *task)
{
    char owner[sizeof("user 4294967295")] = "a relay";

    if (!task->connection->is_relay)
        snprintf(owner, sizeof(owner), "user %u", (uid_t)task->connection->keyring.user);
    if (task->key->state == OG_KEY_STATE_READY)
        og_log(service->options->log, "a %u-byte key of %s failed a check and goes to the CPU",
               task->length, owner);
    task->key->state = OG_KEY_STATE_REFUSED;
    og_keyring_refresh(&service->keys, &task->connection->keyring, task->key_id);
    service->counters.check_failures++;
}

/* Before delivery, so that whoever has an answer finds it counted. */
static void count_verdicts(struct og_service *service, struct og_flight *flight)
{
    const uint8_t *verdicts = flight->batch->verdicts;
    const enum og_operation operation = og_queue_class_operation(flight->queue_class);
    size_t good = 0;

    for (size_t i = 0; i < flight->count; i++) {
        const bool is_good = verdicts[i] == OG_VERDICT_GOOD;
        flight->tasks[i].connection->rsa_done[operation] += is_good;
        good += is_good;
    }
    for (size_t i = 0; good < flight->count && i < flight->count; i++)
        if (verdicts[i] == OG_VERDICT_CHECK_FAILED)
            refuse_key(service, &flight->tasks[i]);
    flight->computed = good > 0;
    service->counters.batches++;
    og_histogram_add(&service->counters.batch_size, og_batch_size_bounds, flight->count, 1);
    if (operation == OG_RSA_PRIVATE)
        service->counters.rsa_private_ops += good;
    else
        service->counters.rsa_public_ops += good;
}

static void finish_batch(struct og_service *service, struct og_flight *flight)
{
    size_t most_inline = service->queue.budget.used > 0 ? INLINE_WHEN_BUSY : INLINE_WHEN_FREE;

    count_verdicts(service, flight);
    if (flight->count > most_inline && service->delivery.thread_count > 0) {
        og_deliver_later(&service->delivery, flight);
    } else {
        og_deliver_now(flight);
        retire(service, flight);
    }
}

bool og_scheduler_poll(struct og_service *service, const char **failure)
{
    struct og_scheduler *scheduler = &service->scheduler;
    struct og_backend *backend = service->device_state.backend;
    size_t polled = scheduler->running_count;
    size_t kept = 0;

    for (size_t i = 0; i < polled; i++) {
        struct og_flight *flight = scheduler->running[i];
        enum og_batch_state state = backend->calls->poll(backend, flight->batch);
        if (state == OG_BATCH_DONE) {
            finish_batch(service, flight);
            continue;
        }
        scheduler->running[kept++] = flight;
        if (state == OG_BATCH_FAILED)
            *failure = backend->failure;
        else if (*failure == NULL && service->now_ns > flight->hung_at_ns)
            *failure = "a batch hung";
    }
    scheduler->running_count = kept;
    return retire_delivered(service) || kept < polled;
}

void og_scheduler_abandon(struct og_service *service, struct og_unfinished *unfinished)
{
    struct og_scheduler *scheduler = &service->scheduler;
    struct og_rsa_task task;

    service->keys.frozen = true;
    unfinished->count = scheduler->running_count;
    for (size_t i = 0; i < scheduler->running_count; i++) {
        struct og_flight *flight = scheduler->running[i];
        unfinished->batches[i] = flight->batch;
        for (size_t j = 0; j < flight->count; j++)
            og_complete_slot(flight->tasks[j].slot, flight->tasks[j].timerfd,
                             OG_ANSWER_DEVICE_ERROR);
        retire(service, flight);
    }
    scheduler->running_count = 0;
    for (unsigned queue_class = 0; queue_class < OG_QUEUE_CLASSES; queue_class++)
        while (og_queue_take(&service->queue, queue_class, &task, 1) > 0)
            refuse_task(service, &task, OG_ANSWER_DEVICE_ERROR);
    while (scheduler->busy_count > 0)
        if (!retire_delivered(service))
            sched_yield();
    service->forecast = (struct og_forecast){0};
}

void og_scheduler_withdraw(struct og_service *service, struct og_peer_connection *connection)
{
    struct og_rsa_task tasks[TASKS_PER_SWEEP];
    size_t count;

    while ((count = og_queue_withdraw(&service->queue, &connection->backlog, tasks,
                                      TASKS_PER_SWEEP)) > 0)
        for (size_t i = 0; i < count; i++)
            release_task(service, &tasks[i]);
}
