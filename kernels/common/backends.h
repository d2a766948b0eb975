/* The backends behind og_backend_open. Each returns NULL with the reason in `why_not`. */
#ifndef OG_KERNELS_BACKENDS_H
#define OG_KERNELS_BACKENDS_H

#include "kernels/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Sets `start_failed` as og_backend_needs_new_process describes, and otherwise leaves it alone. */
struct og_backend *og_cuda_open(unsigned device, bool *start_failed,
                                char why_not[OG_BACKEND_TEXT_BYTES]);
struct og_backend *og_opencl_open(unsigned device, bool accept_cpu,
                                  char why_not[OG_BACKEND_TEXT_BYTES]);

#ifdef __cplusplus
}
#endif

#endif
