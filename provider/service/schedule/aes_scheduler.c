#include "service/schedule/aes_scheduler.h"

#include <stdlib.h>
#include <string.h>

#include "base/wait.h"
#include "service/state.h"
#include "service/status/log.h"

_Static_assert((int)OG_CIPHER_KEY_BYTES == (int)OG_AES_KEY_BYTES &&
                   (int)OG_BLOCK_BYTES == (int)OG_AES_BLOCK_BYTES,
               "one cipher on both sides");

enum {
    SLICE_BYTES = OG_AES_MIN_BATCH_BYTES,
    MAX_TASKS = 16384,
    MAX_TASKS_PER_CONNECTION = 512,
};

struct og_aes_task {
    struct og_aes_job rest; /* what is yet to be launched; the task waits while there is any */
    size_t slices_in_flight;
    uint64_t length;
    enum og_answer answer;
    struct og_aes_label label;
    struct og_slot *slot;
    struct og_peer_connection *connection;
    struct og_memory *destination, *source;
    TAILQ_ENTRY(og_aes_task) in_waiting;
};

void og_aes_init(struct og_aes_scheduler *scheduler)
{
    *scheduler = (struct og_aes_scheduler){.tasks.limit = MAX_TASKS};
    TAILQ_INIT(&scheduler->waiting);
}

static bool lies_within(const struct og_memory *memory, uint64_t offset, uint64_t length)
{
    return offset <= memory->bytes && length <= memory->bytes - offset;
}

/* GOOD once the request is queued, or else the answer that refuses it. */
static enum og_answer enqueue(struct og_service *service, struct og_peer_connection *connection,
                              struct og_slot *slot, const struct og_aes_request *request)
{
    const struct og_aes_place *to = &request->destination, *from = &request->source;
    struct og_memory *destination = og_memories_find(&connection->memories, to->id, to->tag);
    struct og_memory *source = og_memories_find(&connection->memories, from->id, from->tag);

    if (destination == NULL || (source == NULL && from->tag != 0))
        return OG_ANSWER_MEMORY_ABSENT;
    if (request->length == 0 || source == destination ||
        !lies_within(destination, to->offset, request->length) ||
        (source != NULL && !lies_within(source, from->offset, request->length)))
        return OG_ANSWER_BAD_REQUEST;
    if (connection->aes_tasks >= MAX_TASKS_PER_CONNECTION ||
        !og_budget_allows(&service->aes.tasks, connection->aes_tasks))
        return OG_ANSWER_QUEUE_FULL;

    struct og_aes_task *task = malloc(sizeof(*task));
    if (task == NULL)
        return OG_ANSWER_QUEUE_FULL;
    *task = (struct og_aes_task){
        .rest = {.destination = destination->attached,
                 .source = source != NULL ? source->attached : NULL,
                 .destination_offset = to->offset,
                 .source_offset = source != NULL ? from->offset : 0,
                 .length = request->length},
        .length = request->length,
        .answer = OG_ANSWER_GOOD,
        .label = request->label,
        .slot = slot,
        .connection = connection,
        .destination = destination,
        .source = source,
    };
    memcpy(task->rest.key, request->key, sizeof(task->rest.key));
    memcpy(task->rest.counter, request->label.counter, sizeof(task->rest.counter));
    destination->users++;
    if (source != NULL)
        source->users++;
    connection->tasks++;
    connection->aes_tasks++;
    service->aes.tasks.used++;
    TAILQ_INSERT_TAIL(&service->aes.waiting, task, in_waiting);
    return OG_ANSWER_GOOD;
}

void og_aes_take(struct og_service *service, struct og_peer_connection *connection,
                 struct og_slot *slot)
{
    struct og_aes_request request;

    memcpy(&request, slot->input, sizeof(request));
    /* Keeps the compiler from going back to the client's memory for a field. */
    atomic_signal_fence(memory_order_seq_cst);
    enum og_answer answer = enqueue(service, connection, slot, &request);
    explicit_bzero(request.key, sizeof(request.key));
    if (answer != OG_ANSWER_GOOD)
        og_complete_slot(slot, -1, answer);
}

static void answer_if_ended(struct og_service *service, struct og_aes_task *task)
{
    if (task->rest.length > 0 || task->slices_in_flight > 0)
        return;
    if (task->answer == OG_ANSWER_GOOD)
        task->connection->aes_bytes_done += task->length;
    memcpy(task->slot->output, &task->label, sizeof(task->label));
    og_complete_slot(task->slot, -1, task->answer);
    og_memories_release(&service->memories, task->destination);
    og_memories_release(&service->memories, task->source);
    task->connection->tasks--;
    task->connection->aes_tasks--;
    service->aes.tasks.used--;
    explicit_bzero(task, sizeof(*task));
    free(task);
}

/* Returns the slice's length. */
static size_t cut_slice(struct og_aes_scheduler *scheduler, struct og_aes_task *task,
                        struct og_aes_job *slice)
{
    *slice = task->rest;
    task->slices_in_flight++;
    TAILQ_REMOVE(&scheduler->waiting, task, in_waiting);
    if (slice->length > SLICE_BYTES) {
        slice->length = SLICE_BYTES;
        og_aes_job_advance(&task->rest, SLICE_BYTES);
        TAILQ_INSERT_TAIL(&scheduler->waiting, task, in_waiting);
    } else {
        task->rest.length = 0;
    }
    return slice->length;
}

static bool has_room(const struct og_aes_flight *flight, const struct og_aes_task *task)
{
    size_t wanted = task->rest.length < SLICE_BYTES ? task->rest.length : SLICE_BYTES;

    return flight->count < OG_SLICES_PER_BATCH && flight->count < flight->batch->capacity &&
           wanted <= flight->batch->max_bytes - flight->bytes;
}

bool og_aes_launch(struct og_service *service)
{
    struct og_aes_scheduler *scheduler = &service->aes;
    struct og_backend *backend = service->device_state.backend;

    if (TAILQ_EMPTY(&scheduler->waiting) || scheduler->running_count == OG_AES_MAX_BATCHES)
        return false;
    struct og_aes_flight *flight = &scheduler->running[scheduler->running_count];
    flight->batch = backend->aes->acquire(backend);
    if (flight->batch == NULL)
        return false;

    flight->count = flight->bytes = 0;
    for (struct og_aes_task *task;
         (task = TAILQ_FIRST(&scheduler->waiting)) != NULL && has_room(flight, task);) {
        flight->bytes += cut_slice(scheduler, task, &flight->batch->jobs[flight->count]);
        flight->tasks[flight->count++] = task;
    }
    backend->aes->launch(backend, flight->batch, flight->count);
    flight->hung_at_ns = og_now_ns() + service->device_state.hang_ns;
    scheduler->running_count++;
    return true;
}

/* A device error outranks a failed check: it tells the client that a write may still come. */
static void finish_batch(struct og_service *service, struct og_aes_flight *flight,
                         enum og_answer answer)
{
    for (size_t i = 0; i < flight->count; i++) {
        struct og_aes_task *task = flight->tasks[i];
        if (answer != OG_ANSWER_GOOD && task->answer != OG_ANSWER_DEVICE_ERROR)
            task->answer = answer;
        task->slices_in_flight--;
        answer_if_ended(service, task);
    }
}

static void count_verdict(struct og_service *service, const struct og_aes_flight *flight, bool good)
{
    service->counters.batches++;
    if (good) {
        service->counters.aes_bytes += flight->bytes;
        return;
    }
    service->counters.check_failures++;
    /* At each power of two, so that a broken card cannot fill the log. */
    size_t failures = ++service->aes.failed_checks;
    if ((failures & (failures - 1)) == 0)
        og_log(service->options->log,
               "an AES batch failed its check and goes to the CPU (%zu so far)", failures);
}

bool og_aes_poll(struct og_service *service, const char **failure)
{
    struct og_aes_scheduler *scheduler = &service->aes;
    struct og_backend *backend = service->device_state.backend;
    bool landed = false;

    for (size_t i = scheduler->running_count; i-- > 0;) {
        struct og_aes_flight *flight = &scheduler->running[i];
        enum og_batch_state state = backend->aes->poll(backend, flight->batch);
        if (state == OG_BATCH_FAILED)
            *failure = backend->failure;
        else if (state == OG_BATCH_RUNNING && *failure == NULL &&
                 service->now_ns > flight->hung_at_ns)
            *failure = "an AES batch hung";
        if (state != OG_BATCH_DONE)
            continue;
        bool good = flight->batch->verdict == OG_VERDICT_GOOD;
        /* First the release, because an answer may lead to a detach. */
        backend->aes->release(backend, flight->batch);
        count_verdict(service, flight, good);
        finish_batch(service, flight, good ? OG_ANSWER_GOOD : OG_ANSWER_CHECK_FAILED);
        if (i < --scheduler->running_count)
            *flight = scheduler->running[scheduler->running_count];
        landed = true;
    }
    return landed;
}

/* Launches no more for that connection, or for anyone if it is NULL. */
void og_aes_withdraw(struct og_service *service, struct og_peer_connection *connection)
{
    for (struct og_aes_task *task = TAILQ_FIRST(&service->aes.waiting), *next; task != NULL;
         task = next) {
        next = TAILQ_NEXT(task, in_waiting);
        if (connection != NULL && task->connection != connection)
            continue;
        TAILQ_REMOVE(&service->aes.waiting, task, in_waiting);
        task->rest.length = 0;
        task->answer = OG_ANSWER_DEVICE_ERROR;
        answer_if_ended(service, task);
    }
}

void og_aes_abandon(struct og_service *service, struct og_unfinished *unfinished)
{
    struct og_aes_scheduler *scheduler = &service->aes;

    og_aes_withdraw(service, NULL);
    unfinished->aes_count = scheduler->running_count;
    for (size_t i = 0; i < scheduler->running_count; i++) {
        struct og_aes_flight *flight = &scheduler->running[i];
        unfinished->aes_batches[i] = flight->batch;
        /* The device may still be writing, so these memories stay attached until it is closed. */
        for (size_t j = 0; j < flight->count; j++) {
            flight->tasks[j]->destination->users++;
            if (flight->tasks[j]->source != NULL)
                flight->tasks[j]->source->users++;
        }
        finish_batch(service, flight, OG_ANSWER_DEVICE_ERROR);
    }
    scheduler->running_count = 0;
    og_memories_forget_all(&service->memories);
}
