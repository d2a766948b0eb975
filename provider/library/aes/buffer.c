#include "library/aes/buffer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/wait.h"
#include "client/host/lock.h"
#include "client/host/shared_pages.h"
#include "protocol/names.h"

#define RETRY_NS OG_NS_PER_S

static void *share(size_t bytes, struct og_descriptor *file)
{
    int descriptor = -1;
    int cancel_state = og_hold_cancellation();
    void *pages = og_share_pages(bytes, &descriptor);

    if (pages != NULL && !og_descriptor_adopt(file, descriptor)) {
        munmap(pages, bytes);
        pages = NULL;
    }
    og_restore_cancellation(cancel_state);
    return pages;
}

ossl_gpu_status ossl_gpu_buffer_new(ossl_gpu *gpu, size_t size, ossl_gpu_buffer **buffer)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);

    if (gpu == NULL || buffer == NULL)
        return og_library_fail(OSSL_GPU_BAD_ARGUMENT,
                               "the context or the place for the buffer is NULL");
    *buffer = NULL;
    if (size == 0)
        return og_library_fail(OSSL_GPU_BAD_ARGUMENT, "a buffer holds at least one byte");
    /* The kernel would grant it, and end the program once that much had been touched. */
    if (size / page >= (size_t)sysconf(_SC_PHYS_PAGES))
        return og_library_fail(OSSL_GPU_NO_MEMORY, "%zu bytes are more than this machine's memory",
                               size);

    ossl_gpu_buffer made = {.gpu = gpu,
                            .size = size,
                            .mapped = (size + page - 1) / page * page,
                            .process = og_generation()};
    ossl_gpu_buffer *place = malloc(sizeof(*place));
    if (place == NULL || (made.data = share(made.mapped, &made.file)) == NULL) {
        og_library_fail(OSSL_GPU_NO_MEMORY, "cannot share %zu bytes: %s", size, strerror(errno));
        free(place);
        return OSSL_GPU_NO_MEMORY;
    }
    atomic_fetch_add(&gpu->references, 1);
    *place = made;
    *buffer = place;
    return OSSL_GPU_OK;
}

void ossl_gpu_buffer_free(ossl_gpu_buffer *buffer)
{
    if (buffer == NULL)
        return;
    og_lock();
    og_remote_memory_drop(buffer->gpu->client, &buffer->memory);
    og_descriptor_close(&buffer->file);
    og_unlock();
    if (ossl_gpu_buffer_data(buffer) != NULL)
        munmap(buffer->data, buffer->mapped);
    ossl_gpu_close(buffer->gpu);
    free(buffer);
}

unsigned char *ossl_gpu_buffer_data(const ossl_gpu_buffer *buffer)
{
    return buffer != NULL && buffer->process == og_generation() ? buffer->data : NULL;
}

size_t ossl_gpu_buffer_size(const ossl_gpu_buffer *buffer)
{
    return buffer != NULL ? buffer->size : 0;
}

/* The service is ready. */
static struct og_readiness check(ossl_gpu_buffer *buffer, struct og_client *client, uint64_t now_ns)
{
    if (now_ns < buffer->retry_ns)
        return (struct og_readiness){OG_NOT_READY, buffer->refusal};
    struct og_readiness readiness = og_remote_memory_check(client, &buffer->memory, now_ns);
    if (readiness.state != OG_NOT_READY)
        return readiness;

    og_remote_memory_drop(buffer->gpu->client, &buffer->memory);
    if (readiness.reason == OG_CPU_NO_SERVICE) {
        if (og_descriptor_is_ours(&buffer->file) &&
            og_remote_memory_send(client, &buffer->memory, buffer->file.fd, buffer->mapped,
                                  now_ns) != OG_SENT_NO_ROOM)
            return (struct og_readiness){OG_READY_SOON, OG_CPU_KEY_LOADING};
        readiness.reason = OG_CPU_NO_RESOURCES;
    }
    buffer->retry_ns = now_ns + RETRY_NS;
    buffer->refusal = readiness.reason;
    return readiness;
}

static struct og_readiness check_all(ossl_gpu_buffer *const *buffers, size_t count, uint64_t now_ns)
{
    struct og_client *client = buffers[0]->gpu->client;

    if (og_client_offload(client) == OG_OFFLOAD_NEVER)
        return (struct og_readiness){OG_NOT_READY, OG_CPU_OFFLOAD_OFF};
    struct og_readiness all = og_client_check_service(client, now_ns);
    if (all.state != OG_READY)
        return all;
    for (size_t i = 0; i < count && all.state != OG_NOT_READY; i++) {
        struct og_readiness one = check(buffers[i], client, now_ns);
        if (one.state != OG_READY)
            all = one;
    }
    return all;
}

struct og_readiness og_buffers_reach(ossl_gpu_buffer *const *buffers, size_t count, bool waits)
{
    uint64_t began_ns = og_now_ns();

    for (uint64_t now_ns = began_ns;; now_ns = og_now_ns()) {
        struct og_readiness readiness = check_all(buffers, count, now_ns);
        if (readiness.state != OG_READY_SOON || !waits)
            return readiness;
        og_unlock();
        og_nap_before_next_look(now_ns - began_ns);
        og_lock();
    }
}

ossl_gpu_status ossl_gpu_buffer_prepare(ossl_gpu_buffer *buffer)
{
    if (ossl_gpu_buffer_data(buffer) == NULL)
        return og_library_fail(OSSL_GPU_BAD_ARGUMENT,
                               "the buffer is NULL, or was made before a fork");
    og_lock();
    struct og_readiness readiness = og_buffers_reach(&buffer, 1, true);
    og_unlock();
    if (readiness.state == OG_READY)
        return OSSL_GPU_OK;
    return og_library_fail(OSSL_GPU_NO_DEVICE, "the device cannot reach the buffer: %s",
                           og_cpu_reason_name(readiness.reason));
}

bool og_buffer_renew(ossl_gpu_buffer *buffer)
{
    struct og_descriptor file;
    void *pages = share(buffer->mapped, &file);

    if (pages == NULL)
        return false;
    memcpy(pages, buffer->data, buffer->size);
    bool moved = mremap(pages, buffer->mapped, buffer->mapped, MREMAP_MAYMOVE | MREMAP_FIXED,
                        buffer->data) != MAP_FAILED;
    og_lock();
    if (moved) {
        og_remote_memory_drop(buffer->gpu->client, &buffer->memory);
        og_descriptor_close(&buffer->file);
        buffer->file = file;
    } else {
        munmap(pages, buffer->mapped);
        og_descriptor_close(&file);
    }
    og_unlock();
    return moved;
}
