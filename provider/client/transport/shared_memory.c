#include "client/transport/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "client/request/aes_request.h"

static void *size_and_map(int memory, size_t bytes)
{
    struct rlimit limit;

    /* Growing a file past this limit would kill the host with SIGXFSZ. */
    errno = EFBIG;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < bytes ||
        ftruncate(memory, (off_t)bytes) != 0 ||
        fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
        return NULL;

    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (pages == MAP_FAILED)
        return NULL;
    if (madvise(pages, bytes, MADV_DONTFORK) == 0 && madvise(pages, bytes, MADV_DONTDUMP) == 0)
        return pages;
    munmap(pages, bytes);
    return NULL;
}

void *og_share_pages(size_t bytes, int *descriptor)
{
    *descriptor = memfd_create("ossl-gpu", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*descriptor < 0)
        return NULL;

    void *pages = size_and_map(*descriptor, bytes);
    if (pages == NULL)
        close(*descriptor);
    return pages;
}

enum og_sent og_memory_send(struct og_connection *connection, int descriptor, size_t bytes,
                            struct og_sent_memory *memory, uint64_t now_ns)
{
    struct og_message message;

    memory->deadline_ns = now_ns + og_aes_patience_ns(connection, bytes);
    return og_connection_add(connection, OG_ITEM_MEMORY, &message, sizeof(message), descriptor,
                             &memory->item);
}

struct og_readiness og_memory_check(struct og_link *link, const struct og_sent_memory *memory,
                                    uint64_t now_ns)
{
    uint32_t word = link->connection->region->memories[memory->item.id];

    if (!og_connection_holds(link->connection, OG_ITEM_MEMORY, &memory->item))
        return (struct og_readiness){OG_NOT_READY, OG_CPU_NO_SERVICE};
    if (word >> 8 != memory->item.tag) {
        if (now_ns < memory->deadline_ns)
            return (struct og_readiness){OG_READY_SOON, OG_CPU_KEY_LOADING};
        og_link_give_up(link, now_ns);
        return (struct og_readiness){OG_NOT_READY, OG_CPU_DEADLINE};
    }
    switch (word & 0xff) {
    case OG_MEMORY_STATE_READY:
        return (struct og_readiness){.state = OG_READY};
    case OG_MEMORY_STATE_ABSENT:
        return (struct og_readiness){OG_NOT_READY, OG_CPU_NO_SERVICE};
    case OG_MEMORY_STATE_NO_ROOM:
        return (struct og_readiness){OG_NOT_READY, OG_CPU_NO_RESOURCES};
    default:
        return (struct og_readiness){OG_NOT_READY, OG_CPU_NO_DEVICE};
    }
}
