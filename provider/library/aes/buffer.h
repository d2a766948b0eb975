/* What the library's own files know of a shared buffer. */
#ifndef OG_LIBRARY_AES_BUFFER_H
#define OG_LIBRARY_AES_BUFFER_H

#include "client/host/descriptor.h"
#include "client/request/remote_memory.h"
#include "library/context.h"

struct ossl_gpu_buffer {
    ossl_gpu *gpu;
    uint8_t *data;
    size_t size, mapped;
    unsigned process; /* og_generation of its maker */

    /* Under og_lock. The memfd stays open for whichever service comes next. */
    struct og_descriptor file;
    struct og_remote_memory memory;
    uint64_t retry_ns; /* after a refusal */
    enum og_cpu_reason refusal;
};

/*
 * Whether the device can reach all these buffers of one context. Called with og_lock held, which it
 * lets go of while it waits. Once they are ready, so is the service.
 */
struct og_readiness og_buffers_reach(ossl_gpu_buffer *const *buffers, size_t count, bool waits);

/* Moves the contents to new pages at the same address, out of reach of a late write. */
bool og_buffer_renew(ossl_gpu_buffer *buffer);

#endif
