#include "client/host/shared_pages.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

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
