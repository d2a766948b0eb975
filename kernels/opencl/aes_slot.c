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

bool og_cl_aes_slot_open(struct og_cl_aes_slot *slot, const struct og_cl_device *device)
{
    /* The smallest allowed, because the launching thread copies these bytes itself. */
    slot->batch = (struct og_aes_batch){OG_CL_AES_JOBS, OG_AES_MIN_BATCH_BYTES, slot->jobs};
    slot->item_bytes = og_cl_aes_item_bytes(device);

    /* Each job may end in a partly used item. */
    size_t most_items = slot->batch.max_bytes / slot->item_bytes + OG_CL_AES_JOBS;
    size_t bytes = item_offset(slot, most_items);
    if (!og_cl_queue_open(&slot->queue, device, bytes, bytes))
        return false;
    memset(slot->queue.staging, 0, bytes);
    return og_cl_queue_warm_up(&slot->queue, OG_CL_AES_CTR, most_items);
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

    size_t items = head->items;
    bool queued = og_cl_queue_copy_in(queue, 0, queue->staging, input_bytes) &&
                  og_cl_queue_run(queue, OG_CL_AES_CTR, items) &&
                  og_cl_queue_copy_out(queue, 0, queue->staging, slot->used_bytes);
    og_cl_queue_submit(queue, queued, slot->used_bytes);
}

void og_cl_aes_slot_poll(struct og_cl_aes_slot *slot)
{
    if (!og_cl_queue_just_finished(&slot->queue))
        return;

    for (size_t i = 0; i < slot->count; i++) {
        const struct og_cl_aes_job *staged = &head_of(slot)->jobs[i];
        const struct og_aes_job *job = &slot->jobs[i];
        if (!staged->answered) {
            og_cl_queue_fail(&slot->queue, "a kernel left AES jobs unanswered");
            return;
        }
        memcpy(job->destination->address + job->destination_offset,
               slot->queue.staging + item_offset(slot, staged->first_item), job->length);
    }
}

void og_cl_aes_slot_wipe(struct og_cl_aes_slot *slot)
{
    explicit_bzero(slot->jobs, sizeof(slot->jobs));
    explicit_bzero(slot->queue.staging, slot->used_bytes);
    slot->used_bytes = 0;
}
