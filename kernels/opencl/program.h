/* A program, compiled for a device or taken from the cache. */
#ifndef OG_KERNELS_OPENCL_PROGRAM_H
#define OG_KERNELS_OPENCL_PROGRAM_H

#include "kernels/opencl/device.h"

/* Sets `program` and `was_cached`, in a device that has its context. */
bool og_cl_program_build(struct og_cl_device *device, const char *source, bool use_cache,
                         char why_not[OG_BACKEND_TEXT_BYTES]);

#endif
