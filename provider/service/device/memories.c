#include "service/device/memories.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/*
 * The file can neither shrink nor need huge pages. The seals are asked for first: the other calls
 * could block on another kind of file.
 */
void *og_map_sealed(int descriptor, size_t *bytes)
{
    const int needed = F_SEAL_SHRINK | F_SEAL_GROW;
    int seals = fcntl(descriptor, F_GET_SEALS);
    struct statfs system;
    struct stat file;

    if (seals < 0 || (seals & needed) != needed || fstatfs(descriptor, &system) != 0 ||
        system.f_type != TMPFS_MAGIC || fstat(descriptor, &file) != 0 ||
        file.st_size < (off_t)*bytes)
        return NULL;
    if (*bytes == 0)
        *bytes = (size_t)file.st_size;
    void *address = mmap(NULL, *bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (address == MAP_FAILED)
        return NULL;
    madvise(address, *bytes, MADV_DONTFORK);
    return address;
}

static void tell(struct og_memory_table *table, uint32_t id, uint32_t tag,
                 enum og_memory_state state)
{
    atomic_store(&table->words[id], tag << 8 | state);
}

static void leave_table(struct og_memory *memory)
{
    struct og_memory_table *table = memory->table;

    table->entries[memory->id] = NULL;
    table->count--;
    table->bytes -= memory->bytes;
    memory->table = NULL;
}

static void destroy(struct og_memories *memories, struct og_memory *memory)
{
    memories->count.used--;
    memories->bytes -= memory->bytes;
    LIST_REMOVE(memory, in_all);
    free(memory);
}

/* One that is still being attached stays, and counts, until og_memories_collect. */
static void detach_if_unwanted(struct og_memories *memories, struct og_memory *memory)
{
    if (memory->table != NULL || memory->users > 0 || memory->attached == NULL)
        return;
    og_device_unload(memories->device, memory->job);
    destroy(memories, memory);
}

static void drop(struct og_memories *memories, struct og_memory *memory)
{
    if (memory == NULL)
        return;
    leave_table(memory);
    atomic_store(&memory->job->cancelled, true);
    detach_if_unwanted(memories, memory);
}

/* What a user has dropped counts until the device has let go of it. The bytes fit the total. */
static bool is_within_share(const struct og_memories *memories, uid_t user, size_t bytes)
{
    size_t free_bytes = memories->max_bytes - memories->bytes - bytes;
    const struct og_memory *memory;
    size_t count = 0;

    LIST_FOREACH(memory, &memories->all, in_all)
    {
        count += memory->user == user;
        bytes += memory->user == user ? memory->bytes : 0;
    }
    return count < OG_HELD_PER_VACANCY * (memories->count.limit - memories->count.used) &&
           bytes / OG_HELD_PER_VACANCY <= free_bytes;
}

static bool has_room(const struct og_memories *memories, const struct og_memory_table *table,
                     size_t bytes)
{
    return og_budget_allows(&memories->count, table->count) &&
           bytes <= memories->max_bytes - memories->bytes &&
           bytes <= memories->max_bytes / 2 - table->bytes &&
           (!memories->limits_users || is_within_share(memories, table->user, bytes));
}

/* READY once the device thread has the mapping, or else the state that refuses it. */
static enum og_memory_state hand_over(struct og_memories *memories, struct og_memory *memory,
                                      void *address)
{
    if (memory->bytes % (size_t)sysconf(_SC_PAGESIZE) != 0)
        return OG_MEMORY_STATE_REFUSED;
    if (!has_room(memories, memory->table, memory->bytes))
        return OG_MEMORY_STATE_NO_ROOM;
    memory->job = og_device_attach(memories->device, memory, address, memory->bytes);
    return memory->job != NULL ? OG_MEMORY_STATE_READY : OG_MEMORY_STATE_NO_ROOM;
}

static enum og_memory_state admit(struct og_memories *memories, struct og_memory *memory,
                                  int descriptor)
{
    void *address = og_map_sealed(descriptor, &memory->bytes);

    if (address == NULL)
        return OG_MEMORY_STATE_REFUSED;
    madvise(address, memory->bytes, MADV_DONTDUMP);
    enum og_memory_state state = hand_over(memories, memory, address);
    if (state != OG_MEMORY_STATE_READY)
        munmap(address, memory->bytes);
    return state;
}

void og_memories_add(struct og_memories *memories, struct og_memory_table *table,
                     const struct og_backend *backend, const struct og_message *message,
                     int descriptor)
{
    struct og_memory *memory = calloc(1, sizeof(*memory));
    enum og_memory_state state = OG_MEMORY_STATE_NO_ROOM;

    drop(memories, table->entries[message->id]);
    if (backend == NULL) {
        state = OG_MEMORY_STATE_ABSENT;
    } else if (backend->aes == NULL) {
        state = OG_MEMORY_STATE_REFUSED;
    } else if (memory != NULL && descriptor >= 0) {
        *memory = (struct og_memory){
            .table = table, .user = table->user, .id = message->id, .tag = message->tag};
        state = admit(memories, memory, descriptor);
    }
    if (state != OG_MEMORY_STATE_READY) {
        tell(table, message->id, message->tag, state);
        free(memory);
        return;
    }
    table->entries[memory->id] = memory;
    table->count++;
    table->bytes += memory->bytes;
    memories->count.used++;
    memories->bytes += memory->bytes;
    LIST_INSERT_HEAD(&memories->all, memory, in_all);
    tell(table, memory->id, memory->tag, OG_MEMORY_STATE_ATTACHING);
}

void og_memories_drop(struct og_memories *memories, struct og_memory_table *table, uint32_t id,
                      uint32_t tag)
{
    if (id < OG_MEMORY_IDS && table->entries[id] != NULL && table->entries[id]->tag == tag)
        drop(memories, table->entries[id]);
}

void og_memories_clear(struct og_memories *memories, struct og_memory_table *table)
{
    for (size_t id = 0; id < OG_MEMORY_IDS && table->count > 0; id++)
        drop(memories, table->entries[id]);
}

void og_memories_collect(struct og_memories *memories)
{
    struct og_device_job *job;

    while ((job = og_device_take_attached(memories->device)) != NULL) {
        struct og_memory *memory = job->memory;
        memory->attached = job->attached;
        if (memory->table != NULL)
            tell(memory->table, memory->id, memory->tag,
                 job->attached != NULL ? OG_MEMORY_STATE_READY : OG_MEMORY_STATE_REFUSED);
        if (memory->table != NULL && job->attached != NULL)
            continue;
        if (memory->table != NULL)
            leave_table(memory);
        og_device_unload(memories->device, job);
        destroy(memories, memory);
    }
}

void og_memories_forget_all(struct og_memories *memories)
{
    for (struct og_memory *memory = LIST_FIRST(&memories->all), *next; memory != NULL;
         memory = next) {
        next = LIST_NEXT(memory, in_all);
        if (memory->table != NULL) {
            tell(memory->table, memory->id, memory->tag, OG_MEMORY_STATE_ABSENT);
            leave_table(memory);
        }
        destroy(memories, memory);
    }
}

struct og_memory *og_memories_find(const struct og_memory_table *table, uint32_t id, uint32_t tag)
{
    struct og_memory *memory = id < OG_MEMORY_IDS ? table->entries[id] : NULL;

    return memory != NULL && memory->tag == tag && memory->attached != NULL ? memory : NULL;
}

void og_memories_release(struct og_memories *memories, struct og_memory *memory)
{
    if (memory == NULL)
        return;
    memory->users--;
    detach_if_unwanted(memories, memory);
}
