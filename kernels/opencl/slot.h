/* The queue and memory for one launch at a time, of any kind and size class. */
#ifndef OG_KERNELS_OPENCL_SLOT_H
#define OG_KERNELS_OPENCL_SLOT_H

#include "kernels/opencl/device.h"

struct og_cl_slot {
    struct og_batch batch;
    const struct og_cl_device *device;
    cl_command_queue queue;
    cl_mem memory; /* all zeros between launches */
    cl_mem pinned;
    uint8_t *staging; /* `pinned`, mapped: copies from other memory would block and leave traces */

    enum og_batch_kind kind;
    unsigned size_class;
    uint8_t *job;     /* in `staging`: struct og_cl_job, then the offsets and key images */
    size_t job_bytes; /* 0 until launched */
    size_t count;
    enum og_batch_state state;
    cl_event wiped; /* the launch's last command */
    char failure[OG_BACKEND_TEXT_BYTES];
};

/* `slot` starts as zeros, and is closed whether or not this succeeds. Errors go to `failure`. */
bool og_cl_slot_open(struct og_cl_slot *slot, const struct og_cl_device *device);
void og_cl_slot_close(struct og_cl_slot *slot);

/* The steps of a batch, as in struct og_backend_calls. */
void og_cl_slot_prepare(struct og_cl_slot *slot, enum og_batch_kind kind, unsigned size_class);
void og_cl_slot_launch(struct og_cl_slot *slot, size_t count);
enum og_batch_state og_cl_slot_poll(struct og_cl_slot *slot);
void og_cl_slot_wipe(struct og_cl_slot *slot);

#endif
