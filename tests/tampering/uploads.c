/* The linker sends the backend's calls of og_cl_queue_copy_in here. */
#include "tests/tampering/uploads.h"

#include "kernels/opencl/queue.h"

bool og_copy_with_damage(struct og_cl_queue *queue, size_t offset, uint8_t *from,
                         size_t bytes) __asm__("__wrap_og_cl_queue_copy_in");
bool og_copy_plainly(struct og_cl_queue *queue, size_t offset, const uint8_t *from,
                     size_t bytes) __asm__("__real_og_cl_queue_copy_in");

/* The host's bytes are damaged only while no other copy can read them. */
bool og_copy_with_damage(struct og_cl_queue *queue, size_t offset, uint8_t *from, size_t bytes)
{
    if (og_upload_damage.which == 0 || --og_upload_damage.which != 0)
        return og_copy_plainly(queue, offset, from, bytes);

    uint8_t *byte = from + bytes - 1 - og_upload_damage.bits_from_end / 8;
    const uint8_t bit = 1U << og_upload_damage.bits_from_end % 8;
    queue->device->cl.Finish(queue->commands);
    *byte ^= bit;
    bool copied = og_copy_plainly(queue, offset, from, bytes);
    queue->device->cl.Finish(queue->commands);
    *byte ^= bit;
    return copied;
}
