/* The linker sends the backend's calls of og_cl_queue_copy_in here. */
#include "tests/tampering/uploads.h"

#include "kernels/opencl/layout.h"
#include "kernels/opencl/queue.h"

bool og_copy_with_damage(struct og_cl_queue *queue, size_t offset, uint8_t *from,
                         size_t bytes) __asm__("__wrap_og_cl_queue_copy_in");
bool og_copy_plainly(struct og_cl_queue *queue, size_t offset, const uint8_t *from,
                     size_t bytes) __asm__("__real_og_cl_queue_copy_in");

/* A second call undoes the first. */
static void damage(uint8_t *copy, size_t bytes)
{
    if (og_upload_damage.swaps_keys) {
        struct og_cl_key_reference *keys = (void *)(copy + sizeof(struct og_cl_job));
        const uint32_t first = keys[0].offset;
        keys[0].offset = keys[1].offset;
        keys[1].offset = first;
    } else {
        const size_t bit = og_upload_damage.bits_from_end;
        copy[bytes - 1 - bit / 8] ^= 1U << bit % 8;
    }
}

/* The host's bytes are damaged only while no other copy can read them. */
bool og_copy_with_damage(struct og_cl_queue *queue, size_t offset, uint8_t *from, size_t bytes)
{
    if (og_upload_damage.which == 0 || --og_upload_damage.which != 0)
        return og_copy_plainly(queue, offset, from, bytes);

    queue->device->cl.Finish(queue->commands);
    damage(from, bytes);
    bool copied = og_copy_plainly(queue, offset, from, bytes);
    queue->device->cl.Finish(queue->commands);
    damage(from, bytes);
    return copied;
}
