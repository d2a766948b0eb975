/* Memory that clients share for AES: their keystream rings and libosslgpu's buffers. */
#ifndef OG_SERVICE_DEVICE_MEMORIES_H
#define OG_SERVICE_DEVICE_MEMORIES_H

#include "base/must_use.h"
#include "service/device/device.h"
#include "service/schedule/budget.h"

struct og_memory_table;

struct og_memory {
    struct og_memory_table *table; /* NULL once the client has dropped it */
    uid_t user;
    uint32_t id, tag;
    size_t bytes;
    size_t users; /* tasks, queued or in flight */
    struct og_device_job *job;
    const struct og_aes_memory *attached; /* NULL until the device can reach it */
    LIST_ENTRY(og_memory) in_all;
};

/* One connection's. */
struct og_memory_table {
    _Atomic uint32_t *words; /* in its region */
    uid_t user;
    size_t count, bytes;
    struct og_memory *entries[OG_MEMORY_IDS];
};

struct og_memories {
    struct og_device *device;
    struct og_budget count;
    size_t bytes, max_bytes; /* of which one connection may hold half */
    bool limits_users;
    LIST_HEAD(, og_memory) all;
};

/*
 * Maps the first `*bytes` of a client's memfd, or all of it if that is 0. NULL unless touching the
 * mapping can never raise SIGBUS.
 */
OG_MUST_USE void *og_map_sealed(int descriptor, size_t *bytes);

/* `backend` is NULL while there is none. The outcome appears in the table's word for that id. */
void og_memories_add(struct og_memories *memories, struct og_memory_table *table,
                     const struct og_backend *backend, const struct og_message *message,
                     int descriptor);
void og_memories_drop(struct og_memories *memories, struct og_memory_table *table, uint32_t id,
                      uint32_t tag);
void og_memories_clear(struct og_memories *memories, struct og_memory_table *table);
/* Takes up what the device thread has attached, or failed to. */
void og_memories_collect(struct og_memories *memories);
/* Just before the device is closed, which unmaps everything. No task is left. */
void og_memories_forget_all(struct og_memories *memories);

/* NULL unless the device can reach that memory. */
struct og_memory *og_memories_find(const struct og_memory_table *table, uint32_t id, uint32_t tag);
/* Undoes `users++`. `memory` may be NULL. */
void og_memories_release(struct og_memories *memories, struct og_memory *memory);

#endif
