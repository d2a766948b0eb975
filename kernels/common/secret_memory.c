#include "kernels/common/secret_memory.h"

#include <string.h>
#include <sys/mman.h>

enum {
    /* Key set-up, the deepest user of secrets, needs less than half of this. */
    LOCKED_STACK_BYTES = 256 * 1024,
};

void *og_secret_alloc(size_t bytes)
{
    void *secret = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (secret == MAP_FAILED)
        return NULL;
    mlock(secret, bytes);
    return secret;
}

void og_secret_free(void *secret, size_t bytes)
{
    explicit_bzero(secret, bytes);
    munmap(secret, bytes);
}

/* Inlined, the array would stay in the caller's frame, above the calls that it is meant for. */
__attribute__((noinline)) void og_secret_lock_stack(void)
{
    char below[LOCKED_STACK_BYTES];

    /* The main thread's stack exists only as far as it has been touched. */
    explicit_bzero(below, sizeof(below));
    mlock(below, sizeof(below));
}
