#include "kernels/opencl/aes_slot.h"

#include <endian.h>
#include <string.h>

#include "kernels/common/aes.h"

_Static_assert(4 * OG_CL_AES_ROUND_KEYS == OG_AES_ROUND_KEY_WORDS, "the host expands the keys");

static struct og_cl_aes_launch *head_of(const struct og_cl_aes_slot *slot)
{
    return (struct og_cl_aes_launch *)slot->queue.staging;
}

static size_t item_offset(const struct og_cl_aes_slot *slot, size_t item)
{
    return sizeof(struct og_cl_aes_launch) + item * slot->item_bytes;
}

size_t og_cl_aes_item_bytes(const struct og_cl_device *device)
{
    return (size_t)OG_CL_AES_WORD_BYTES * (device->lanes == 1 ? OG_CL_AES_CPU_SLICE_WORDS : 1);
}

void og_cl_aes_describe(struct og_cl_aes_job *staged, const struct og_aes_job *job)
{
    uint64_t counter[2];

    memcpy(counter, job->counter, sizeof(counter));
    staged->counter_high = be64toh(counter[0]);
    staged->counter_low = be64toh(counter[1]);
    og_aes_expand_key(staged->round_keys, job->key);
}

bool og_cl_aes_choose_pass(struct og_cl_queue *queue, cl_uint copy_offset)
{
    const struct og_cl_device *device = queue->device;

    return og_cl_succeeded(device->cl.SetKernelArg(device->kernels[OG_CL_AES_CTR], 1,
                                                   sizeof(copy_offset), &copy_offset),
                           "starting a kernel", queue->failure);
}

bool og_cl_aes_slot_open(struct og_cl_aes_slot *slot, const struct og_cl_device *device)
{
    /* The smallest allowed, because the launching thread copies these bytes itself. */
    slot->batch =
        (struct og_aes_batch){OG_CL_AES_JOBS, OG_AES_MIN_BATCH_BYTES, slot->jobs, OG_VERDICT_NONE};
    slot->item_bytes = og_cl_aes_item_bytes(device);

    /* Each job may end in a partly used item. */
    size_t most_items = slot->batch.max_bytes / slot->item_bytes + OG_CL_AES_JOBS;
    size_t bytes = item_offset(slot, most_items);
    if (!og_cl_queue_open(&slot->queue, device, bytes, 2 * bytes))
        return false;
    memset(slot->queue.staging, 0, bytes);
    return og_cl_aes_choose_pass(&slot->queue, 0) &&
           og_cl_queue_warm_up(&slot->queue, OG_CL_AES_CTR, most_items + OG_CL_AES_CHECK_SHIFT);
}

static void stage(struct og_cl_aes_slot *slot, const struct og_aes_job *job)
{
    struct og_cl_aes_launch *head = head_of(slot);
    struct og_cl_aes_job *staged = &head->jobs[head->job_count++];

    og_cl_aes_describe(staged, job);
    staged->first_item = head->items;
    if (job->source != NULL)
        memcpy(slot->queue.staging + item_offset(slot, head->items),
               job->source->address + job->source_offset, job->length);
    head->items += (job->length + slot->item_bytes - 1) / slot->item_bytes;
}

void og_cl_aes_slot_launch(struct og_cl_aes_slot *slot, size_t count)
{
    struct og_cl_queue *queue = &slot->queue;
    const struct og_cl_aes_launch *head = head_of(slot);

    const char *fault = og_aes_batch_fault(&slot->batch, count);
    if (fault != NULL) {
        og_cl_queue_fail(queue, fault);
        return;
    }

    /* Bare keystream is XORed into the zeros that are on the device already. */
    size_t input_bytes = sizeof(*head);
    for (size_t i = 0; i < count; i++) {
        stage(slot, &slot->jobs[i]);
        if (slot->jobs[i].source != NULL)
            input_bytes = item_offset(slot, head->items);
    }
    slot->count = count;
    slot->used_bytes = item_offset(slot, head->items);

    /* The result is copied out before the check, which so sees any damage that the copy has. */
    const size_t items = head->items;
    const size_t copy = slot->used_bytes;
    const size_t counts = offsetof(struct og_cl_aes_launch, agreed);
    uint8_t *staging = queue->staging;
    bool queued =
        og_cl_queue_copy_in(queue, 0, staging, input_bytes) &&
        og_cl_queue_copy_in(queue, copy, staging, input_bytes) && og_cl_aes_choose_pass(queue, 0) &&
        og_cl_queue_run(queue, OG_CL_AES_CTR, items) &&
        og_cl_queue_copy_out(queue, sizeof(*head), staging + sizeof(*head), copy - sizeof(*head)) &&
        og_cl_aes_choose_pass(queue, copy) &&
        og_cl_queue_run(queue, OG_CL_AES_CTR, items + OG_CL_AES_CHECK_SHIFT) &&
        og_cl_queue_copy_out(queue, copy + counts, staging + counts, 2 * sizeof(head->agreed));
    og_cl_queue_submit(queue, queued, 2 * copy);
}

void og_cl_aes_slot_poll(struct og_cl_aes_slot *slot)
{
    const struct og_cl_aes_launch *head = head_of(slot);

    if (!og_cl_queue_just_finished(&slot->queue))
        return;
    if (head->disagreed != 0) {
        slot->batch.verdict = OG_VERDICT_CHECK_FAILED;
        return;
    }
    if (head->agreed != head->items) {
        og_cl_queue_fail(&slot->queue, "a kernel left AES jobs unanswered");
        return;
    }

    for (size_t i = 0; i < slot->count; i++) {
        const struct og_aes_job *job = &slot->jobs[i];
        memcpy(job->destination->address + job->destination_offset,
               slot->queue.staging + item_offset(slot, head->jobs[i].first_item), job->length);
    }
    slot->batch.verdict = OG_VERDICT_GOOD;
}

void og_cl_aes_slot_wipe(struct og_cl_aes_slot *slot)
{
    explicit_bzero(slot->jobs, sizeof(slot->jobs));
    explicit_bzero(slot->queue.staging, slot->used_bytes);
    slot->used_bytes = 0;
    slot->batch.verdict = OG_VERDICT_NONE;
}
