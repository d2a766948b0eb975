/* libOpenCL, loaded at run time so that the service starts on machines without it. */
#ifndef OG_KERNELS_OPENCL_LIBRARY_H
#define OG_KERNELS_OPENCL_LIBRARY_H

#include <stdbool.h>

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "kernels/backend.h"

#define OG_CL_FUNCTIONS(X)                                                                         \
    X(BuildProgram)                                                                                \
    X(CreateBuffer)                                                                                \
    X(CreateCommandQueue)                                                                          \
    X(CreateContext)                                                                               \
    X(CreateKernel)                                                                                \
    X(CreateProgramWithBinary)                                                                     \
    X(CreateProgramWithSource)                                                                     \
    X(EnqueueFillBuffer)                                                                           \
    X(EnqueueMapBuffer)                                                                            \
    X(EnqueueNDRangeKernel)                                                                        \
    X(EnqueueReadBuffer)                                                                           \
    X(EnqueueUnmapMemObject)                                                                       \
    X(EnqueueWriteBuffer)                                                                          \
    X(Finish)                                                                                      \
    X(Flush)                                                                                       \
    X(GetDeviceIDs)                                                                                \
    X(GetDeviceInfo)                                                                               \
    X(GetEventInfo)                                                                                \
    X(GetPlatformIDs)                                                                              \
    X(GetProgramBuildInfo)                                                                         \
    X(GetProgramInfo)                                                                              \
    X(ReleaseCommandQueue)                                                                         \
    X(ReleaseContext)                                                                              \
    X(ReleaseEvent)                                                                                \
    X(ReleaseKernel)                                                                               \
    X(ReleaseMemObject)                                                                            \
    X(ReleaseProgram)                                                                              \
    X(SetKernelArg)

struct og_cl_library {
#define OG_CL_POINTER(name) __typeof__(cl##name) *(name);
    OG_CL_FUNCTIONS(OG_CL_POINTER)
#undef OG_CL_POINTER
};

/* The library stays loaded for good: drivers leave threads behind. */
bool og_cl_library_load(struct og_cl_library *cl, char why_not[OG_BACKEND_TEXT_BYTES]);

/* Whether `status` is success. If not, `why_not` says that `action` failed. */
bool og_cl_succeeded(cl_int status, const char *action, char why_not[OG_BACKEND_TEXT_BYTES]);

#endif
