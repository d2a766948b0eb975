/* A command queue with its own device memory and staging memory, for one launch at a time. */
#ifndef OG_KERNELS_OPENCL_QUEUE_H
#define OG_KERNELS_OPENCL_QUEUE_H

#include "kernels/opencl/device.h"

struct og_cl_queue {
    const struct og_cl_device *device;
    cl_command_queue commands;
    cl_mem memory; /* all zeros between launches */
    cl_mem pinned;
    uint8_t *staging; /* `pinned`, mapped: copies from other memory would block and leave traces */
    cl_event wiped;   /* the launch's last command */
    enum og_batch_state state;
    char failure[OG_BACKEND_TEXT_BYTES]; /* why a call returned false, or the launch failed */
};

/* `queue` starts as zeros, and is closed whether or not this succeeds. */
bool og_cl_queue_open(struct og_cl_queue *queue, const struct og_cl_device *device,
                      size_t staging_bytes, size_t device_bytes);
void og_cl_queue_close(struct og_cl_queue *queue);

/* Runs a kernel on wiped memory, which describes no work, as widely as it will ever be run. */
bool og_cl_queue_warm_up(struct og_cl_queue *queue, enum og_cl_kernel kernel, size_t most_tasks);

/* The commands of a launch. Copies are between device memory at `offset` and staging memory. */
bool og_cl_queue_copy_in(struct og_cl_queue *queue, size_t offset, const uint8_t *from,
                         size_t bytes);
bool og_cl_queue_run(struct og_cl_queue *queue, enum og_cl_kernel which, size_t tasks);
bool og_cl_queue_copy_out(struct og_cl_queue *queue, size_t offset, const uint8_t *to,
                          size_t bytes);

/* Ends a launch by wiping the device memory that it used, and sets `state`. */
void og_cl_queue_submit(struct og_cl_queue *queue, bool all_queued, size_t device_bytes);

/*
 * Updates `state`, and returns true the one time that it becomes OG_BATCH_DONE. A driver need not
 * pass a kernel's failure on to the commands behind it, so the caller then checks for its answers.
 */
bool og_cl_queue_just_finished(struct og_cl_queue *queue);
void og_cl_queue_fail(struct og_cl_queue *queue, const char *reason);

#endif
