/* Keystream jobs, from launch to done. Group 0 has the key of zeros, and group 1 random ones. */
#include <string.h>

#include "base/wait.h"
#include "tests/kernels/aes_rig.h"
#include "tests/support/suite.h"
#include "tests/timing/experiment.h"

static uint64_t time_job(struct og_backend *backend, const struct og_aes_job *job)
{
    struct og_aes_batch *batch = backend->aes->acquire(backend);

    og_insist(batch != NULL, "the idle device has no room");
    batch->jobs[0] = *job;
    uint64_t launched_ns = og_now_ns();
    backend->aes->launch(backend, batch, 1);
    enum og_batch_state state = og_aes_wait(backend, batch);
    uint64_t ns = og_now_ns() - launched_ns;

    og_insist(state == OG_BATCH_DONE, backend->failure);
    backend->aes->release(backend, batch);
    return ns;
}

void og_time_aes_keys(const struct og_plan *plan, struct og_timing *times, size_t count)
{
    static uint8_t expected[OG_LEAKY_AES_JOB_BYTES];
    struct og_aes_memory *memory = og_aes_attach_new(plan->backend, OG_LEAKY_AES_JOB_BYTES);
    const size_t lengths[] = {plan->leaky ? OG_LEAKY_AES_JOB_BYTES : OG_AES_JOB_BYTES,
                              OG_AES_JOB_BYTES};
    uint64_t seed = plan->seed;

    for (size_t i = 0; i < count; i++) {
        /* No branch on the group, which would leave its own trace in the time that follows. */
        unsigned group = og_test_random(&seed) % 2;
        struct og_aes_job job = {.destination = memory, .length = lengths[group]};
        og_test_random_bytes(&seed, job.key, sizeof(job.key));
        for (size_t byte = 0; byte < sizeof(job.key); byte++)
            job.key[byte] *= group;

        times[i] = (struct og_timing){time_job(plan->backend, &job), group};
        og_aes_expect(&job, NULL, expected);
        og_insist(memcmp(expected, memory->address, job.length) == 0, "a keystream is wrong");
    }
    og_aes_detach_and_free(plan->backend, memory);
}
