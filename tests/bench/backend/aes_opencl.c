/* The OpenCL AES kernel on device memory, in place, without the second pass that checks it. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "base/wait.h"
#include "kernels/opencl/aes_slot.h"
#include "tests/bench/backend/aes.h"
#include "tests/kernels/aes_rig.h"
#include "tests/support/suite.h"

enum {
    GPU_BYTES = 1 << 29,
    CPU_BYTES = 1 << 20,
    PIECE_BYTES = 1 << 20,
    HEAD_BYTES = sizeof(struct og_cl_aes_launch),
};

static void require(const struct og_cl_queue *queue, bool succeeded)
{
    if (!succeeded)
        errx(EXIT_FAILURE, "%s", queue->failure);
}

/* Returns the time at which the queue ran dry, in seconds. */
static double finish(struct og_cl_queue *queue)
{
    require(queue, og_cl_succeeded(queue->device->cl.Finish(queue->commands), "a command",
                                   queue->failure));
    return (double)og_now_ns() / 1e9;
}

static void upload(struct og_cl_queue *queue, const struct og_aes_job *job, size_t items)
{
    struct og_cl_aes_launch *head = (struct og_cl_aes_launch *)queue->staging;

    *head = (struct og_cl_aes_launch){.job_count = 1, .items = items};
    og_cl_aes_describe(&head->jobs[0], job);
    for (size_t offset = 0; offset < job->length; offset += PIECE_BYTES) {
        uint64_t seed = offset;
        og_test_random_bytes(&seed, queue->staging + HEAD_BYTES + offset, PIECE_BYTES);
    }
    require(queue, og_cl_queue_copy_in(queue, 0, queue->staging, HEAD_BYTES + job->length));
}

static void check(struct og_cl_queue *queue, struct og_aes_job rest)
{
    static uint8_t got[PIECE_BYTES], expected[PIECE_BYTES];

    for (size_t offset = HEAD_BYTES; rest.length > 0; offset += PIECE_BYTES) {
        struct og_aes_job piece = rest;
        piece.length = PIECE_BYTES;
        require(queue, og_cl_queue_copy_out(queue, offset, got, PIECE_BYTES));
        og_aes_expect(&piece, queue->staging + offset, expected);
        finish(queue);
        if (memcmp(got, expected, PIECE_BYTES) != 0)
            errx(EXIT_FAILURE, "wrong results");
        og_aes_job_advance(&rest, PIECE_BYTES);
    }
}

double og_bench_opencl_aes(void)
{
    struct og_cl_device device = {0};
    struct og_cl_queue queue = {0};
    char why_not[OG_BACKEND_TEXT_BYTES];
    uint64_t seed = 1;

    if (!og_cl_device_open(&device, 0, true, why_not))
        errx(EXIT_FAILURE, "no device: %s", why_not);
    struct og_aes_job job = {.length = device.is_cpu ? CPU_BYTES : GPU_BYTES};
    size_t items = job.length / og_cl_aes_item_bytes(&device);
    size_t bytes = HEAD_BYTES + job.length;

    og_aes_draw_secrets(&seed, &job);
    require(&queue, og_cl_queue_open(&queue, &device, bytes, bytes) &&
                        og_cl_aes_choose_pass(&queue, 0) &&
                        og_cl_queue_warm_up(&queue, OG_CL_AES_CTR, items));
    upload(&queue, &job, items);

    double start = finish(&queue);
    for (int i = 0; i < OG_BENCH_AES_PASSES; i++)
        require(&queue, og_cl_queue_run(&queue, OG_CL_AES_CTR, items));
    double seconds = finish(&queue) - start;

    check(&queue, job);
    og_cl_queue_close(&queue);
    og_cl_device_close(&device);
    return OG_BENCH_AES_PASSES * (double)job.length / seconds;
}
