#include "kernels/opencl/slot.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "kernels/common/rsa_key.h"
#include "kernels/opencl/key.h"

_Static_assert((int)OG_CL_GOOD == OG_VERDICT_GOOD &&
                   (int)OG_CL_CHECK_FAILED == OG_VERDICT_CHECK_FAILED,
               "the kernels write verdicts");

enum {
    ALIGNMENT = 128,
    /* These bound a batch, and so the slot's memory: about 25 MiB on the largest devices. */
    MAX_COMPUTE_UNITS = 128,
    PRIVATE_BYTES_PER_UNIT = 8 << 10,
    PUBLIC_BYTES_PER_UNIT = 32 << 10,
    /* Only lopsided keys have primes above 4096 bits, and they cost up to eight times as much. */
    LONG_PRIME_DIVISOR = 4,
};

static size_t round_up(size_t value, size_t step)
{
    return (value + step - 1) / step * step;
}

static size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

static size_t capacity_of(const struct og_cl_device *device, enum og_batch_kind kind,
                          unsigned size_class)
{
    size_t units =
        device->compute_units < MAX_COMPUTE_UNITS ? device->compute_units : MAX_COMPUTE_UNITS;
    size_t bytes = kind == OG_BATCH_RSA_PRIVATE ? PRIVATE_BYTES_PER_UNIT : PUBLIC_BYTES_PER_UNIT;
    if (kind == OG_BATCH_RSA_PRIVATE && og_cl_class_prime_words(size_class) > OG_KEY_WORDS / 2)
        bytes /= LONG_PRIME_DIVISOR;
    return units * bytes / (2 * og_cl_class_prime_words(size_class) * sizeof(uint32_t));
}

static size_t first_image_offset(size_t count)
{
    return round_up(sizeof(struct og_cl_job) + count * sizeof(struct og_cl_key_reference),
                    ALIGNMENT);
}

/* How many teams a work-group has, for numbers of this length. */
static size_t teams_per_group(const struct og_cl_device *device, size_t bytes)
{
    size_t members = larger(bytes / (OG_CL_MEMBER_WORDS * sizeof(uint32_t)), 1);
    return device->lanes == 1 ? 1 : device->lanes / members;
}

static size_t work_items(const struct og_cl_device *device, size_t tasks, size_t bytes)
{
    size_t teams = teams_per_group(device, bytes);
    return (tasks + teams - 1) / teams * device->lanes;
}

/* The scratch memory that gives every task one number of this length. */
static size_t number_bytes(const struct og_cl_device *device, size_t tasks, size_t bytes)
{
    size_t each = device->lanes == 1 || bytes == 0 ? bytes : OG_CL_MEMBER_WORDS * sizeof(uint32_t);
    return work_items(device, tasks, bytes) * each;
}

/* Lays the device's buffer out behind `job_bytes`, and returns how much of it that takes. */
static size_t plan(struct og_cl_job *job, const struct og_cl_slot *slot, size_t count,
                   size_t job_bytes)
{
    size_t stride = slot->batch.stride;
    size_t prime_words =
        slot->kind == OG_BATCH_RSA_PRIVATE ? og_cl_class_prime_words(slot->size_class) : 0;
    size_t prime_bytes = prime_words * sizeof(uint32_t);

    job->count = count;
    job->stride = stride;
    job->prime_words = prime_words;
    job->input = round_up(job_bytes, ALIGNMENT);
    job->input_again = job->input + count * stride;
    job->output = job->input_again + count * stride;
    job->verdicts = job->output + count * stride;
    job->halves = round_up(job->verdicts + count, ALIGNMENT);
    job->scratch = job->halves + 2 * count * prime_bytes;
    return job->scratch +
           larger(number_bytes(slot->device, 2 * count, prime_bytes) * OG_CL_PRIME_SCRATCH,
                  number_bytes(slot->device, count, stride) * OG_CL_MODULUS_SCRATCH);
}

static void set_shape(struct og_cl_slot *slot, enum og_batch_kind kind, unsigned size_class)
{
    slot->kind = kind;
    slot->size_class = size_class;
    slot->batch.capacity = capacity_of(slot->device, kind, size_class);
    slot->batch.stride = og_cl_class_stride(size_class);
}

/* Staging memory holds the operands, the outputs, the verdicts and the job, in that order. */
static size_t job_offset(const struct og_batch *batch)
{
    return round_up(batch->capacity * (2 * batch->stride + 1), ALIGNMENT);
}

struct needs {
    size_t operations;
    size_t work_items;
    size_t staging_bytes;
    size_t device_bytes;
};

/* The worst case: a full batch of any shape, with a key for each operand. */
static struct needs measure(struct og_cl_slot *slot)
{
    struct needs needs = {1, 1, 0, 0};
    struct og_cl_job job;

    for (unsigned kind = 0; kind < OG_BATCH_KINDS; kind++) {
        for (unsigned size_class = 0; size_class < OG_BACKEND_SIZE_CLASSES; size_class++) {
            set_shape(slot, kind, size_class);
            size_t count = slot->batch.capacity;
            size_t job_bytes =
                first_image_offset(count) + count * og_cl_class_image_bytes(kind, size_class);
            needs.operations = larger(needs.operations, count);
            needs.work_items =
                larger(needs.work_items, work_items(slot->device, 2 * count, slot->batch.stride));
            needs.staging_bytes = larger(needs.staging_bytes, job_offset(&slot->batch) + job_bytes);
            needs.device_bytes = larger(needs.device_bytes, plan(&job, slot, count, job_bytes));
        }
    }
    return needs;
}

bool og_cl_slot_open(struct og_cl_slot *slot, const struct og_cl_device *device)
{
    slot->device = device;
    struct needs needs = measure(slot);
    slot->batch.keys = calloc(needs.operations, sizeof(const struct og_device_key *));
    if (slot->batch.keys == NULL)
        return og_cl_succeeded(CL_OUT_OF_HOST_MEMORY, "allocating a batch", slot->queue.failure);

    bool ready = og_cl_queue_open(&slot->queue, device, needs.staging_bytes, needs.device_bytes);
    for (unsigned kernel = 0; ready && kernel < OG_CL_RSA_KERNELS; kernel++)
        ready = og_cl_queue_warm_up(&slot->queue, kernel, needs.work_items);
    return ready;
}

void og_cl_slot_close(struct og_cl_slot *slot)
{
    free(slot->batch.keys);
    og_cl_queue_close(&slot->queue);
}

void og_cl_slot_prepare(struct og_cl_slot *slot, enum og_batch_kind kind, unsigned size_class)
{
    struct og_batch *batch = &slot->batch;

    set_shape(slot, kind, size_class);
    batch->input = slot->queue.staging;
    batch->output = batch->input + batch->capacity * batch->stride;
    batch->verdicts = batch->output + batch->capacity * batch->stride;
    slot->job = slot->queue.staging + job_offset(batch);
    slot->job_bytes = 0;
    slot->count = 0;
}

/* Neighbours with the same key share one image. Returns the size of the whole job. */
static size_t stage_keys(struct og_cl_slot *slot)
{
    const struct og_device_key **keys = slot->batch.keys;
    struct og_cl_job *job = (struct og_cl_job *)slot->job;
    struct og_cl_key_reference *references = (struct og_cl_key_reference *)(job + 1);
    size_t used = first_image_offset(slot->count);

    job->exponent_bits = 0;
    for (size_t i = 0; i < slot->count; i++) {
        if (i > 0 && keys[i] == keys[i - 1]) {
            references[i] = references[i - 1];
            continue;
        }
        const struct og_cl_host_key *key = (const struct og_cl_host_key *)keys[i];
        references[i] = (struct og_cl_key_reference){used, key->head.serial};
        job->exponent_bits |= key->head.e;
        memcpy(slot->job + used, (const uint8_t *)key + offsetof(struct og_cl_host_key, head),
               key->image_bytes[slot->kind]);
        used += key->image_bytes[slot->kind];
    }
    return used;
}

static bool draw_seed(struct og_cl_slot *slot, struct og_cl_job *job)
{
    if (getrandom(job->seed, sizeof(job->seed), 0) == sizeof(job->seed))
        return true;
    snprintf(slot->queue.failure, sizeof(slot->queue.failure), "getrandom failed: %s",
             strerror(errno));
    return false;
}

static bool enqueue_work(struct og_cl_slot *slot, struct og_cl_job *job)
{
    const struct og_batch *batch = &slot->batch;
    struct og_cl_queue *queue = &slot->queue;
    size_t count = slot->count;
    bool is_private = slot->kind == OG_BATCH_RSA_PRIVATE;
    size_t half_items = work_items(slot->device, 2 * count, job->prime_words * sizeof(uint32_t));
    size_t whole_items = work_items(slot->device, count, batch->stride);

    /* The outputs are copied before the check, which so sees any damage that the copy has. */
    return (!is_private || draw_seed(slot, job)) &&
           og_cl_queue_copy_in(queue, 0, slot->job, slot->job_bytes) &&
           og_cl_queue_copy_in(queue, job->input, batch->input, count * batch->stride) &&
           og_cl_queue_copy_in(queue, job->input_again, batch->input, count * batch->stride) &&
           (!is_private || og_cl_queue_run(queue, OG_CL_PRIVATE_HALVES, half_items)) &&
           og_cl_queue_run(queue, is_private ? OG_CL_PRIVATE_FINISH : OG_CL_PUBLIC_POWER,
                           whole_items) &&
           og_cl_queue_copy_out(queue, job->output, batch->output, count * batch->stride) &&
           og_cl_queue_run(queue, OG_CL_RSA_CHECK, whole_items) &&
           og_cl_queue_copy_out(queue, job->verdicts, batch->verdicts, count);
}

void og_cl_slot_launch(struct og_cl_slot *slot, size_t count)
{
    struct og_cl_job *job = (struct og_cl_job *)slot->job;

    slot->count = count;
    slot->job_bytes = stage_keys(slot);
    size_t device_bytes = plan(job, slot, count, slot->job_bytes);

    og_cl_queue_submit(&slot->queue, enqueue_work(slot, job), device_bytes);
}

void og_cl_slot_poll(struct og_cl_slot *slot)
{
    const struct og_batch *batch = &slot->batch;

    if (!og_cl_queue_just_finished(&slot->queue))
        return;
    /* A wrong private result would give the key away. */
    for (size_t i = 0; i < slot->count; i++)
        if (batch->verdicts[i] != OG_VERDICT_GOOD)
            explicit_bzero((uint8_t *)batch->output + i * batch->stride, batch->stride);
    if (memchr(batch->verdicts, OG_VERDICT_NONE, slot->count) != NULL)
        og_cl_queue_fail(&slot->queue, "a kernel left operations unanswered");
}

void og_cl_slot_wipe(struct og_cl_slot *slot)
{
    const struct og_batch *batch = &slot->batch;

    /* Operands may have been written beyond those launched. */
    explicit_bzero(slot->queue.staging, (batch->capacity + slot->count) * batch->stride);
    explicit_bzero((uint8_t *)batch->verdicts, slot->count);
    explicit_bzero(slot->job, slot->job_bytes);
}
