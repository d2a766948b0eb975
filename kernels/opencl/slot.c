#include "kernels/opencl/slot.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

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
    return units * bytes / (2 * og_cl_class_prime_words(size_class) * sizeof(uint32_t));
}

static size_t first_image_offset(size_t count)
{
    return round_up(sizeof(struct og_cl_job) + count * sizeof(uint32_t), ALIGNMENT);
}

static size_t work_items(const struct og_cl_device *device, size_t count)
{
    return round_up(count, device->lanes);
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
    job->output = job->input + count * stride;
    job->verdicts = job->output + count * stride;
    job->halves = round_up(job->verdicts + count, ALIGNMENT);
    job->scratch = job->halves + 2 * count * prime_bytes;
    return job->scratch +
           larger(work_items(slot->device, 2 * count) * OG_CL_PRIME_SCRATCH * prime_bytes,
                  work_items(slot->device, count) * OG_CL_MODULUS_SCRATCH * stride);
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
    size_t staging_bytes;
    size_t device_bytes;
};

/* The worst case: a full batch of any shape, with a key for each operand. */
static struct needs measure(struct og_cl_slot *slot)
{
    struct needs needs = {1, 0, 0};
    struct og_cl_job job;

    for (unsigned kind = 0; kind < OG_BATCH_KINDS; kind++) {
        for (unsigned size_class = 0; size_class < OG_BACKEND_SIZE_CLASSES; size_class++) {
            set_shape(slot, kind, size_class);
            size_t count = slot->batch.capacity;
            size_t job_bytes =
                first_image_offset(count) + count * og_cl_class_image_bytes(kind, size_class);
            needs.operations = larger(needs.operations, count);
            needs.staging_bytes = larger(needs.staging_bytes, job_offset(&slot->batch) + job_bytes);
            needs.device_bytes = larger(needs.device_bytes, plan(&job, slot, count, job_bytes));
        }
    }
    return needs;
}

static bool succeeded(struct og_cl_slot *slot, cl_int status, const char *action)
{
    return og_cl_succeeded(status, action, slot->failure);
}

static bool wipe_device(struct og_cl_slot *slot, size_t bytes, cl_event *done)
{
    static const cl_uint zero = 0;
    return succeeded(slot,
                     slot->device->cl.EnqueueFillBuffer(slot->queue, slot->memory, &zero,
                                                        sizeof(zero), 0, bytes, 0, NULL, done),
                     "wiping device memory");
}

static bool run(struct og_cl_slot *slot, enum og_cl_kernel which, size_t tasks)
{
    const struct og_cl_device *device = slot->device;
    cl_kernel kernel = device->kernels[which];
    size_t items = work_items(device, tasks);

    cl_int status = device->cl.SetKernelArg(kernel, 0, sizeof(cl_mem), &slot->memory);
    if (status == CL_SUCCESS)
        status = device->cl.EnqueueNDRangeKernel(slot->queue, kernel, 1, NULL, &items,
                                                 &device->lanes, 0, NULL, NULL);
    return succeeded(slot, status, "starting a kernel");
}

/*
 * Some drivers finish compiling a kernel at its first launch, which no caller should wait for. The
 * widest launch comes first because PoCL 3 loads a kernel again for each wider one, and aborts if a
 * narrower one is still running. Wiped memory describes a job with no operations.
 */
static bool warm_up(struct og_cl_slot *slot, size_t most_tasks)
{
    for (unsigned kernel = 0; kernel < OG_CL_KERNELS; kernel++)
        if (!run(slot, kernel, most_tasks))
            return false;
    return succeeded(slot, slot->device->cl.Finish(slot->queue), "the first launch");
}

bool og_cl_slot_open(struct og_cl_slot *slot, const struct og_cl_device *device)
{
    const struct og_cl_library *cl = &device->cl;
    cl_int status = CL_OUT_OF_HOST_MEMORY;

    slot->device = device;
    struct needs needs = measure(slot);
    slot->batch.keys = calloc(needs.operations, sizeof(const struct og_device_key *));
    if (slot->batch.keys != NULL)
        slot->queue = cl->CreateCommandQueue(device->context, device->id, 0, &status);
    if (status == CL_SUCCESS)
        slot->memory =
            cl->CreateBuffer(device->context, CL_MEM_READ_WRITE, needs.device_bytes, NULL, &status);
    if (status == CL_SUCCESS)
        slot->pinned = cl->CreateBuffer(device->context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR,
                                        needs.staging_bytes, NULL, &status);
    if (status == CL_SUCCESS)
        slot->staging =
            cl->EnqueueMapBuffer(slot->queue, slot->pinned, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                 needs.staging_bytes, 0, NULL, NULL, &status);
    return succeeded(slot, status, "allocating batch memory") &&
           wipe_device(slot, needs.device_bytes, NULL) && warm_up(slot, 2 * needs.operations);
}

void og_cl_slot_close(struct og_cl_slot *slot)
{
    free(slot->batch.keys);
    if (slot->queue == NULL)
        return;

    const struct og_cl_library *cl = &slot->device->cl;
    if (slot->staging != NULL)
        cl->EnqueueUnmapMemObject(slot->queue, slot->pinned, slot->staging, 0, NULL, NULL);
    cl->Finish(slot->queue);
    if (slot->pinned != NULL)
        cl->ReleaseMemObject(slot->pinned);
    if (slot->memory != NULL)
        cl->ReleaseMemObject(slot->memory);
    cl->ReleaseCommandQueue(slot->queue);
}

void og_cl_slot_prepare(struct og_cl_slot *slot, enum og_batch_kind kind, unsigned size_class)
{
    struct og_batch *batch = &slot->batch;

    set_shape(slot, kind, size_class);
    batch->input = slot->staging;
    batch->output = batch->input + batch->capacity * batch->stride;
    batch->verdicts = batch->output + batch->capacity * batch->stride;
    slot->job = slot->staging + job_offset(batch);
    slot->job_bytes = 0;
    slot->count = 0;
}

/* Neighbours with the same key share one image. Returns the size of the whole job. */
static size_t stage_keys(struct og_cl_slot *slot)
{
    const struct og_device_key **keys = slot->batch.keys;
    uint32_t *offsets = (uint32_t *)(slot->job + sizeof(struct og_cl_job));
    size_t used = first_image_offset(slot->count);

    for (size_t i = 0; i < slot->count; i++) {
        if (i > 0 && keys[i] == keys[i - 1]) {
            offsets[i] = offsets[i - 1];
            continue;
        }
        const struct og_cl_host_key *key = (const struct og_cl_host_key *)keys[i];
        offsets[i] = used;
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
    snprintf(slot->failure, sizeof(slot->failure), "getrandom failed: %s", strerror(errno));
    return false;
}

static bool copy_in(struct og_cl_slot *slot, size_t offset, const uint8_t *from, size_t bytes)
{
    return succeeded(slot,
                     slot->device->cl.EnqueueWriteBuffer(slot->queue, slot->memory, CL_FALSE,
                                                         offset, bytes, from, 0, NULL, NULL),
                     "copying to the device");
}

/* The destination is staging memory, which is const only to the batch's user. */
static bool copy_out(struct og_cl_slot *slot, size_t offset, const uint8_t *to, size_t bytes)
{
    return succeeded(slot,
                     slot->device->cl.EnqueueReadBuffer(slot->queue, slot->memory, CL_FALSE, offset,
                                                        bytes, (uint8_t *)to, 0, NULL, NULL),
                     "copying from the device");
}

static bool enqueue_work(struct og_cl_slot *slot, struct og_cl_job *job)
{
    const struct og_batch *batch = &slot->batch;
    size_t count = slot->count;
    bool is_private = slot->kind == OG_BATCH_RSA_PRIVATE;

    return (!is_private || draw_seed(slot, job)) && copy_in(slot, 0, slot->job, slot->job_bytes) &&
           copy_in(slot, job->input, batch->input, count * batch->stride) &&
           (!is_private || run(slot, OG_CL_PRIVATE_HALVES, 2 * count)) &&
           run(slot, is_private ? OG_CL_PRIVATE_FINISH : OG_CL_PUBLIC_POWER, count) &&
           copy_out(slot, job->output, batch->output, count * batch->stride) &&
           copy_out(slot, job->verdicts, batch->verdicts, count);
}

void og_cl_slot_launch(struct og_cl_slot *slot, size_t count)
{
    const struct og_cl_library *cl = &slot->device->cl;
    struct og_cl_job *job = (struct og_cl_job *)slot->job;

    slot->count = count;
    slot->job_bytes = stage_keys(slot);
    size_t device_bytes = plan(job, slot, count, slot->job_bytes);

    bool queued = enqueue_work(slot, job);
    if (wipe_device(slot, device_bytes, &slot->wiped) && queued &&
        succeeded(slot, cl->Flush(slot->queue), "submitting a batch")) {
        slot->state = OG_BATCH_RUNNING;
        return;
    }
    /* What was queued must not write to staging memory after that has been wiped. */
    cl->Finish(slot->queue);
    slot->state = OG_BATCH_FAILED;
}

enum og_batch_state og_cl_slot_poll(struct og_cl_slot *slot)
{
    if (slot->state != OG_BATCH_RUNNING)
        return slot->state;

    cl_int progress = CL_QUEUED;
    cl_int status = slot->device->cl.GetEventInfo(slot->wiped, CL_EVENT_COMMAND_EXECUTION_STATUS,
                                                  sizeof(progress), &progress, NULL);
    if (status == CL_SUCCESS && progress > CL_COMPLETE)
        return OG_BATCH_RUNNING;

    slot->state = OG_BATCH_FAILED;
    if (!succeeded(slot, status != CL_SUCCESS ? status : progress, "running a batch"))
        return slot->state;
    /* A driver need not pass a kernel's failure on to the commands behind it. */
    if (memchr(slot->batch.verdicts, OG_VERDICT_NONE, slot->count) != NULL)
        snprintf(slot->failure, sizeof(slot->failure), "a kernel left operations unanswered");
    else
        slot->state = OG_BATCH_DONE;
    return slot->state;
}

void og_cl_slot_wipe(struct og_cl_slot *slot)
{
    const struct og_batch *batch = &slot->batch;

    /* Operands may have been written beyond those launched. */
    explicit_bzero(slot->staging, (batch->capacity + slot->count) * batch->stride);
    explicit_bzero(slot->job, slot->job_bytes);
    if (slot->wiped != NULL)
        slot->device->cl.ReleaseEvent(slot->wiped);
    slot->wiped = NULL;
}
