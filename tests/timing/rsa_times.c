/* Private operations, from launch to verdict. Group 0 has one extreme secret, and group 1 many. */
#include <string.h>

#include "base/wait.h"
#include "tests/kernels/workload.h"
#include "tests/support/suite.h"
#include "tests/timing/experiment.h"

enum {
    RANDOM_KEYS = 64,
    CELLS = 16,
    TIMES_PER_ROUND = 128 * OG_SIDE_BY_SIDE,
};

/*
 * A place on the device, with a key and an operand. The place may affect the time, so the fixed
 * secret is held in many too, and each serves the two groups in alternate rounds.
 */
struct cell {
    unsigned group;
    struct og_subject subject;
    bool judged;
    uint8_t operand[OG_BACKEND_NUMBER_BYTES];
    uint8_t result[OG_BACKEND_NUMBER_BYTES];
};

struct run {
    const struct og_plan *plan;
    bool varies_key; /* or else the operand */
    uint64_t seed;
    RSA *fixed_key, *other_keys[RANDOM_KEYS];
    struct cell cells[CELLS];
    BN_CTX *context;
};

struct flight {
    struct og_batch *batch;
    struct cell *cell;
    uint64_t launched_ns, landed_ns;
};

static void refill(struct run *run, struct cell *cell, unsigned group)
{
    struct og_backend *backend = run->plan->backend;
    size_t other = run->varies_key ? og_test_random(&run->seed) % RANDOM_KEYS : 0;
    RSA *key = group == 0 ? run->fixed_key : run->other_keys[other];

    if (cell->subject.loaded != NULL)
        og_subject_unload(backend, &cell->subject);
    RSA_up_ref(key);
    *cell = (struct cell){.group = group, .subject = og_subject_load(backend, key)};
    /* The fixed operand is zero, the one value that blinding alone would not hide. */
    if (run->varies_key || group != 0)
        og_oracle_operand(&cell->subject.oracle, OG_BATCH_RSA_PRIVATE, OG_EDGE_OPERANDS, &run->seed,
                          cell->operand, sizeof(cell->operand));
}

static const uint8_t *operand_for(const struct flight *flight)
{
    return flight->cell->operand + sizeof(flight->cell->operand) - flight->batch->stride;
}

static bool prepare(struct run *run, struct flight *flight)
{
    struct og_backend *backend = run->plan->backend;
    struct cell *cell = &run->cells[og_test_random(&run->seed) % CELLS];
    unsigned size_class = cell->subject.loaded->size_class[OG_BATCH_RSA_PRIVATE];

    *flight = (struct flight){.cell = cell};
    flight->batch =
        backend->calls->acquire(backend, OG_BATCH_RSA_PRIVATE, size_class, run->plan->variant);
    if (flight->batch == NULL)
        return false;
    flight->batch->keys[0] = cell->subject.loaded;
    memcpy(flight->batch->input, operand_for(flight), flight->batch->stride);
    return true;
}

static void fly(struct og_backend *backend, struct flight *flights, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        flights[i].launched_ns = og_now_ns();
        backend->calls->launch(backend, flights[i].batch, 1);
    }
    for (size_t i = 0, flying = count; flying > 0; i = (i + 1) % count) {
        if (flights[i].landed_ns != 0)
            continue;
        enum og_batch_state state = backend->calls->poll(backend, flights[i].batch);
        og_insist(state != OG_BATCH_FAILED, backend->failure);
        if (state == OG_BATCH_DONE) {
            flights[i].landed_ns = og_now_ns();
            flying--;
        }
    }
}

static void judge(struct run *run, const struct flight *flight)
{
    const struct og_batch *batch = flight->batch;
    struct cell *cell = flight->cell;

    og_insist(strcmp(og_kernel_name(run->plan->backend, batch), run->plan->kernel) == 0,
              "a batch reached another kernel");
    if (!cell->judged) {
        og_insist(og_oracle_accepts(&cell->subject.oracle, OG_BATCH_RSA_PRIVATE,
                                    operand_for(flight), batch->output, batch->stride,
                                    run->context),
                  "a result is wrong");
        memcpy(cell->result, batch->output, batch->stride);
        cell->judged = true;
    }
    og_insist(batch->verdicts[0] == OG_VERDICT_GOOD &&
                  memcmp(cell->result, batch->output, batch->stride) == 0,
              "a result is wrong");
}

static void time_round(struct run *run, struct og_timing *times, size_t count)
{
    struct og_backend *backend = run->plan->backend;
    struct flight flights[OG_SIDE_BY_SIDE];

    for (size_t done = 0; done < count;) {
        size_t ready = 0;
        while (ready < OG_SIDE_BY_SIDE && done + ready < count && prepare(run, &flights[ready]))
            ready++;
        og_insist(ready > 0, "the idle device has no room");
        fly(backend, flights, ready);
        for (const struct flight *flight = flights; flight < flights + ready; flight++) {
            judge(run, flight);
            times[done++] =
                (struct og_timing){flight->landed_ns - flight->launched_ns, flight->cell->group};
            backend->calls->release(backend, flight->batch);
        }
    }
}

static void time_private(const struct og_plan *plan, bool varies_key, struct og_timing *times,
                         size_t count)
{
    static struct run run;
    int half = plan->bits / 2;

    run = (struct run){plan, varies_key, plan->seed, .context = BN_CTX_new()};
    /* Primes of nearly all ones also give private exponents that repeat a short pattern. */
    run.fixed_key = og_test_key(half, half, varies_key ? OG_PRIME_HIGHEST : OG_PRIME_RANDOM,
                                plan->leaky ? OG_LEAKY_E : RSA_F4, 0);
    for (unsigned i = 0; i < (varies_key ? RANDOM_KEYS : 1); i++)
        run.other_keys[i] = og_test_key(half, half, OG_PRIME_RANDOM, RSA_F4, i);

    for (size_t done = 0; done < count; done += TIMES_PER_ROUND) {
        for (size_t i = 0; i < CELLS; i++)
            refill(&run, &run.cells[i], (i + done / TIMES_PER_ROUND) % 2);
        time_round(&run, times + done,
                   count - done < TIMES_PER_ROUND ? count - done : TIMES_PER_ROUND);
    }

    for (size_t i = 0; i < CELLS; i++)
        og_subject_unload(plan->backend, &run.cells[i].subject);
    for (size_t i = 0; i < RANDOM_KEYS; i++)
        RSA_free(run.other_keys[i]);
    RSA_free(run.fixed_key);
    BN_CTX_free(run.context);
}

const char *og_find_kernel(const struct og_plan *plan)
{
    struct og_subject subject = og_subject_load(
        plan->backend, og_test_key(plan->bits / 2, plan->bits / 2, OG_PRIME_RANDOM, RSA_F4, 0));
    const struct og_workload one = {OG_BATCH_RSA_PRIVATE, plan->variant, &subject, 1, 1, 0};
    const struct og_tally tally = og_run_workloads(plan->backend, &one, 1);

    og_insist(tally.right == 1, "a result is wrong");
    og_subject_unload(plan->backend, &subject);
    return tally.last_kernel;
}

void og_time_exponents(const struct og_plan *plan, struct og_timing *times, size_t count)
{
    time_private(plan, true, times, count);
}

void og_time_inputs(const struct og_plan *plan, struct og_timing *times, size_t count)
{
    time_private(plan, false, times, count);
}
