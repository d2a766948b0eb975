/* Host memory for keys: locked in RAM as far as RLIMIT_MEMLOCK allows, and usable beyond that. */
#ifndef OG_KERNELS_SECRET_MEMORY_H
#define OG_KERNELS_SECRET_MEMORY_H

#include <stddef.h>

/* Zeroed pages of its own, so that freeing one key unlocks no other. NULL for lack of memory. */
void *og_secret_alloc(size_t bytes);
/* Wipes it first. `bytes` is what was asked for. */
void og_secret_free(void *secret, size_t bytes);

/* Locks the part of the stack that the caller's own calls will use. */
void og_secret_lock_stack(void);

#endif
