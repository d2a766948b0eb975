/* One OpenCL device, with the kernels compiled for it. */
#ifndef OG_KERNELS_OPENCL_DEVICE_H
#define OG_KERNELS_OPENCL_DEVICE_H

#include "kernels/opencl/library.h"

enum og_cl_kernel {
    OG_CL_PRIVATE_HALVES,
    OG_CL_PRIVATE_FINISH,
    OG_CL_PUBLIC_POWER,
    OG_CL_RSA_CHECK,
    OG_CL_RSA_KERNELS,
    OG_CL_AES_CTR = OG_CL_RSA_KERNELS,
    OG_CL_KERNELS,
};

struct og_cl_device {
    struct og_cl_library cl;
    cl_device_id id;
    char name[OG_BACKEND_TEXT_BYTES];
    bool is_cpu;
    size_t compute_units;
    size_t lanes;        /* work-items in a group */
    const char *defines; /* for the compiler, besides LANES */
    bool was_cached;
    cl_context context;
    cl_program program;
    cl_kernel kernels[OG_CL_KERNELS];
};

extern const char og_cl_source[];

/* `device` starts as zeros, and is closed whether or not this succeeds. GPUs are counted first. */
bool og_cl_device_open(struct og_cl_device *device, unsigned index, bool accept_cpu,
                       char why_not[OG_BACKEND_TEXT_BYTES]);
void og_cl_device_close(struct og_cl_device *device);

#endif
