#include "kernels/opencl/queue.h"

#include <stdio.h>

static bool succeeded(struct og_cl_queue *queue, cl_int status, const char *action)
{
    return og_cl_succeeded(status, action, queue->failure);
}

static bool wipe_device(struct og_cl_queue *queue, size_t bytes, cl_event *done)
{
    static const cl_uint zero = 0;
    return succeeded(queue,
                     queue->device->cl.EnqueueFillBuffer(queue->commands, queue->memory, &zero,
                                                         sizeof(zero), 0, bytes, 0, NULL, done),
                     "wiping device memory");
}

static void forget_event(struct og_cl_queue *queue)
{
    if (queue->wiped != NULL)
        queue->device->cl.ReleaseEvent(queue->wiped);
    queue->wiped = NULL;
}

bool og_cl_queue_open(struct og_cl_queue *queue, const struct og_cl_device *device,
                      size_t staging_bytes, size_t device_bytes)
{
    const struct og_cl_library *cl = &device->cl;
    cl_int status = CL_SUCCESS;

    queue->device = device;
    queue->commands = cl->CreateCommandQueue(device->context, device->id, 0, &status);
    if (status == CL_SUCCESS)
        queue->memory =
            cl->CreateBuffer(device->context, CL_MEM_READ_WRITE, device_bytes, NULL, &status);
    if (status == CL_SUCCESS)
        queue->pinned = cl->CreateBuffer(device->context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR,
                                         staging_bytes, NULL, &status);
    if (status == CL_SUCCESS)
        queue->staging = cl->EnqueueMapBuffer(queue->commands, queue->pinned, CL_TRUE,
                                              CL_MAP_READ | CL_MAP_WRITE, 0, staging_bytes, 0, NULL,
                                              NULL, &status);
    return succeeded(queue, status, "allocating batch memory") &&
           wipe_device(queue, device_bytes, NULL);
}

void og_cl_queue_close(struct og_cl_queue *queue)
{
    if (queue->commands == NULL)
        return;

    const struct og_cl_library *cl = &queue->device->cl;
    if (queue->staging != NULL)
        cl->EnqueueUnmapMemObject(queue->commands, queue->pinned, queue->staging, 0, NULL, NULL);
    cl->Finish(queue->commands);
    forget_event(queue);
    if (queue->pinned != NULL)
        cl->ReleaseMemObject(queue->pinned);
    if (queue->memory != NULL)
        cl->ReleaseMemObject(queue->memory);
    cl->ReleaseCommandQueue(queue->commands);
}

/*
 * Some drivers finish compiling a kernel at its first launch, which no caller should wait for. The
 * widest launch comes first because PoCL 3 loads a kernel again for each wider one, and aborts if a
 * narrower one is still running.
 */
bool og_cl_queue_warm_up(struct og_cl_queue *queue, enum og_cl_kernel kernel, size_t most_tasks)
{
    return og_cl_queue_run(queue, kernel, most_tasks) &&
           succeeded(queue, queue->device->cl.Finish(queue->commands), "the first launch");
}

bool og_cl_queue_copy_in(struct og_cl_queue *queue, size_t offset, const uint8_t *from,
                         size_t bytes)
{
    return succeeded(queue,
                     queue->device->cl.EnqueueWriteBuffer(queue->commands, queue->memory, CL_FALSE,
                                                          offset, bytes, from, 0, NULL, NULL),
                     "copying to the device");
}

bool og_cl_queue_run(struct og_cl_queue *queue, enum og_cl_kernel which, size_t tasks)
{
    const struct og_cl_device *device = queue->device;
    cl_kernel kernel = device->kernels[which];
    size_t items = (tasks + device->lanes - 1) / device->lanes * device->lanes;

    cl_int status = device->cl.SetKernelArg(kernel, 0, sizeof(cl_mem), &queue->memory);
    if (status == CL_SUCCESS)
        status = device->cl.EnqueueNDRangeKernel(queue->commands, kernel, 1, NULL, &items,
                                                 &device->lanes, 0, NULL, NULL);
    return succeeded(queue, status, "starting a kernel");
}

/* The destination is staging memory, which is const only to the batch's user. */
bool og_cl_queue_copy_out(struct og_cl_queue *queue, size_t offset, const uint8_t *to, size_t bytes)
{
    return succeeded(queue,
                     queue->device->cl.EnqueueReadBuffer(queue->commands, queue->memory, CL_FALSE,
                                                         offset, bytes, (uint8_t *)to, 0, NULL,
                                                         NULL),
                     "copying from the device");
}

void og_cl_queue_submit(struct og_cl_queue *queue, bool all_queued, size_t device_bytes)
{
    const struct og_cl_library *cl = &queue->device->cl;

    forget_event(queue);
    if (wipe_device(queue, device_bytes, &queue->wiped) && all_queued &&
        succeeded(queue, cl->Flush(queue->commands), "submitting a batch")) {
        queue->state = OG_BATCH_RUNNING;
        return;
    }
    /* What was queued must not write to staging memory after that has been wiped. */
    cl->Finish(queue->commands);
    queue->state = OG_BATCH_FAILED;
}

bool og_cl_queue_just_finished(struct og_cl_queue *queue)
{
    if (queue->state != OG_BATCH_RUNNING)
        return false;

    cl_int progress = CL_QUEUED;
    cl_int status = queue->device->cl.GetEventInfo(queue->wiped, CL_EVENT_COMMAND_EXECUTION_STATUS,
                                                   sizeof(progress), &progress, NULL);
    if (status == CL_SUCCESS && progress > CL_COMPLETE)
        return false;

    bool done = succeeded(queue, status != CL_SUCCESS ? status : progress, "running a batch");
    queue->state = done ? OG_BATCH_DONE : OG_BATCH_FAILED;
    return done;
}

void og_cl_queue_fail(struct og_cl_queue *queue, const char *reason)
{
    snprintf(queue->failure, sizeof(queue->failure), "%s", reason);
    queue->state = OG_BATCH_FAILED;
}
