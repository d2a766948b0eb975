/* One AES launch at a time. */
#ifndef OG_KERNELS_OPENCL_AES_SLOT_H
#define OG_KERNELS_OPENCL_AES_SLOT_H

#include "kernels/aes_backend.h"
#include "kernels/opencl/layout.h"
#include "kernels/opencl/queue.h"

struct og_cl_aes_slot {
    struct og_aes_batch batch;
    struct og_cl_queue queue; /* staging memory mirrors each of the two copies, zeros included */
    size_t item_bytes;
    size_t used_bytes; /* 0 until launched */
    size_t count;
    struct og_aes_job jobs[OG_CL_AES_JOBS];
};

/* What one work-item encrypts. */
size_t og_cl_aes_item_bytes(const struct og_cl_device *device);
/* Sets the counter and the round keys. */
void og_cl_aes_describe(struct og_cl_aes_job *staged, const struct og_aes_job *job);
/* For the runs of the kernel that follow: 0 to encrypt, or where the check finds its copy. */
bool og_cl_aes_choose_pass(struct og_cl_queue *queue, cl_uint copy_offset);

/* `slot` starts as zeros. Close its queue whether or not this succeeds. */
bool og_cl_aes_slot_open(struct og_cl_aes_slot *slot, const struct og_cl_device *device);

/* The steps of a batch, as in struct og_aes_calls. Its state is the queue's. */
void og_cl_aes_slot_launch(struct og_cl_aes_slot *slot, size_t count);
void og_cl_aes_slot_poll(struct og_cl_aes_slot *slot);
void og_cl_aes_slot_wipe(struct og_cl_aes_slot *slot);

#endif
