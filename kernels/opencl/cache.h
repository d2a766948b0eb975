/*
 * Compiled programs, kept in ossl-gpu under $XDG_CACHE_HOME or else ~/.cache. They get to see
 * private keys, so the directory and the file count only if they are the user's and closed to all
 * others. Every failure is a miss.
 */
#ifndef OG_KERNELS_OPENCL_CACHE_H
#define OG_KERNELS_OPENCL_CACHE_H

#include <stddef.h>
#include <stdint.h>

enum {
    OG_CL_CACHE_KEY_BYTES = 32,
};

/* Returns what was last written under the key, to be freed, or NULL. */
uint8_t *og_cl_cache_read(const uint8_t key[OG_CL_CACHE_KEY_BYTES], size_t *bytes);
void og_cl_cache_write(const uint8_t key[OG_CL_CACHE_KEY_BYTES], const uint8_t *content,
                       size_t bytes);

#endif
