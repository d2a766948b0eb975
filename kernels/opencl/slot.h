/* One RSA launch at a time, of any kind and size class. */
#ifndef OG_KERNELS_OPENCL_SLOT_H
#define OG_KERNELS_OPENCL_SLOT_H

#include "kernels/opencl/queue.h"

struct og_cl_slot {
    struct og_batch batch;
    const struct og_cl_device *device;
    struct og_cl_queue queue;

    enum og_batch_kind kind;
    unsigned size_class;
    uint8_t *job;     /* in staging memory: struct og_cl_job, then key references and images */
    size_t job_bytes; /* 0 until launched */
    size_t count;
};

/* `slot` starts as zeros, and is closed whether or not this succeeds. The queue says why not. */
bool og_cl_slot_open(struct og_cl_slot *slot, const struct og_cl_device *device);
void og_cl_slot_close(struct og_cl_slot *slot);

/* The steps of a batch, as in struct og_backend_calls. */
void og_cl_slot_prepare(struct og_cl_slot *slot, enum og_batch_kind kind, unsigned size_class);
void og_cl_slot_launch(struct og_cl_slot *slot, size_t count);
void og_cl_slot_poll(struct og_cl_slot *slot);
void og_cl_slot_wipe(struct og_cl_slot *slot);

#endif
