/* The portable backend: hands out slots, each with its own queue so that batches overlap. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/common/backends.h"
#include "kernels/opencl/aes_slot.h"
#include "kernels/opencl/key.h"
#include "kernels/opencl/slot.h"

enum {
    SLOTS = 8,
    /* Slow batches of one kind and class leave room for the others. */
    SLOTS_PER_CLASS = 3,
    AES_SLOTS = 3,
};

struct opencl_backend {
    struct og_backend base;
    struct og_cl_device device;
    struct og_cl_slot slots[SLOTS];
    /* Cleared with release order once the slot is wiped, which may be on another thread. */
    atomic_bool taken[SLOTS];
    struct og_cl_aes_slot aes_slots[AES_SLOTS];
    atomic_bool aes_taken[AES_SLOTS];
};

static struct og_batch *acquire(struct og_backend *base, enum og_batch_kind kind,
                                unsigned size_class, size_t waiting)
{
    struct opencl_backend *backend = (struct opencl_backend *)base;
    size_t vacant = SLOTS;
    size_t alike = 0;
    (void)waiting; /* one kernel serves every depth */

    for (size_t i = SLOTS; i-- > 0;) {
        if (!atomic_load_explicit(&backend->taken[i], memory_order_acquire))
            vacant = i;
        else if (backend->slots[i].kind == kind && backend->slots[i].size_class == size_class)
            alike++;
    }
    if (vacant == SLOTS || alike >= SLOTS_PER_CLASS)
        return NULL;

    atomic_store_explicit(&backend->taken[vacant], true, memory_order_relaxed);
    og_cl_slot_prepare(&backend->slots[vacant], kind, size_class);
    return &backend->slots[vacant].batch;
}

static void launch(struct og_backend *base, struct og_batch *batch, size_t count)
{
    (void)base;
    og_cl_slot_launch((struct og_cl_slot *)batch, count);
}

static enum og_batch_state report(struct og_backend *base, const struct og_cl_queue *queue)
{
    if (queue->state == OG_BATCH_FAILED)
        memcpy(base->failure, queue->failure, sizeof(base->failure));
    return queue->state;
}

static enum og_batch_state poll_batch(struct og_backend *base, struct og_batch *batch)
{
    struct og_cl_slot *slot = (struct og_cl_slot *)batch;

    og_cl_slot_poll(slot);
    return report(base, &slot->queue);
}

static void release(struct og_backend *base, struct og_batch *batch)
{
    struct opencl_backend *backend = (struct opencl_backend *)base;
    struct og_cl_slot *slot = (struct og_cl_slot *)batch;

    og_cl_slot_wipe(slot);
    atomic_store_explicit(&backend->taken[slot - backend->slots], false, memory_order_release);
}

static void close_backend(struct og_backend *base)
{
    struct opencl_backend *backend = (struct opencl_backend *)base;

    for (size_t i = 0; i < SLOTS; i++)
        og_cl_slot_close(&backend->slots[i]);
    for (size_t i = 0; i < AES_SLOTS; i++)
        og_cl_queue_close(&backend->aes_slots[i].queue);
    og_cl_device_close(&backend->device);
    free(backend);
}

static const struct og_backend_calls calls = {
    .load_key = og_cl_load_key,
    .unload_key = og_cl_unload_key,
    .acquire = acquire,
    .launch = launch,
    .poll = poll_batch,
    .release = release,
    .close = close_backend,
};

/* Jobs pass through each slot's staging memory, so the device never sees the range itself. */
static struct og_aes_memory *attach(struct og_backend *base, void *address, size_t bytes,
                                    char why_not[OG_BACKEND_TEXT_BYTES])
{
    struct og_aes_memory *memory = malloc(sizeof(*memory));
    (void)base;

    if (memory == NULL)
        snprintf(why_not, OG_BACKEND_TEXT_BYTES, "out of memory");
    else
        *memory = (struct og_aes_memory){address, bytes};
    return memory;
}

static void detach(struct og_backend *base, struct og_aes_memory *memory)
{
    (void)base;
    free(memory);
}

static struct og_aes_batch *aes_acquire(struct og_backend *base)
{
    struct opencl_backend *backend = (struct opencl_backend *)base;

    for (size_t i = 0; i < AES_SLOTS; i++)
        if (!atomic_exchange_explicit(&backend->aes_taken[i], true, memory_order_acquire))
            return &backend->aes_slots[i].batch;
    return NULL;
}

static void aes_launch(struct og_backend *base, struct og_aes_batch *batch, size_t count)
{
    (void)base;
    og_cl_aes_slot_launch((struct og_cl_aes_slot *)batch, count);
}

static enum og_batch_state aes_poll(struct og_backend *base, struct og_aes_batch *batch)
{
    struct og_cl_aes_slot *slot = (struct og_cl_aes_slot *)batch;

    og_cl_aes_slot_poll(slot);
    return report(base, &slot->queue);
}

static void aes_release(struct og_backend *base, struct og_aes_batch *batch)
{
    struct opencl_backend *backend = (struct opencl_backend *)base;
    struct og_cl_aes_slot *slot = (struct og_cl_aes_slot *)batch;

    og_cl_aes_slot_wipe(slot);
    atomic_store_explicit(&backend->aes_taken[slot - backend->aes_slots], false,
                          memory_order_release);
}

static const struct og_aes_calls aes_calls = {
    .attach = attach,
    .detach = detach,
    .acquire = aes_acquire,
    .launch = aes_launch,
    .poll = aes_poll,
    .release = aes_release,
};

static bool open_slots(struct opencl_backend *backend, char *why_not)
{
    for (size_t i = 0; i < SLOTS; i++) {
        struct og_cl_slot *slot = &backend->slots[i];
        if (!og_cl_slot_open(slot, &backend->device)) {
            memcpy(why_not, slot->queue.failure, sizeof(slot->queue.failure));
            return false;
        }
    }
    for (size_t i = 0; i < AES_SLOTS; i++) {
        struct og_cl_aes_slot *slot = &backend->aes_slots[i];
        if (!og_cl_aes_slot_open(slot, &backend->device)) {
            memcpy(why_not, slot->queue.failure, sizeof(slot->queue.failure));
            return false;
        }
    }
    return true;
}

struct og_backend *og_opencl_open(unsigned device, bool accept_cpu,
                                  char why_not[OG_BACKEND_TEXT_BYTES])
{
    struct opencl_backend *backend = calloc(1, sizeof(*backend));
    if (backend == NULL) {
        snprintf(why_not, OG_BACKEND_TEXT_BYTES, "out of memory");
        return NULL;
    }
    if (!og_cl_device_open(&backend->device, device, accept_cpu, why_not) ||
        !open_slots(backend, why_not)) {
        close_backend(&backend->base);
        return NULL;
    }

    backend->base.calls = &calls;
    backend->base.aes = &aes_calls;
    backend->base.name = "opencl";
    backend->base.device_is_cpu = backend->device.is_cpu;
    memcpy(backend->base.device, backend->device.name, sizeof(backend->base.device));
    return &backend->base;
}
