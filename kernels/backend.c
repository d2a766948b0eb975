#include "kernels/backend.h"

#include <stdio.h>
#include <string.h>

#include "kernels/common/backends.h"

static _Thread_local bool cuda_start_failed;

bool og_backend_needs_new_process(void)
{
    return cuda_start_failed;
}

struct og_backend *og_backend_open(const char *name, unsigned device,
                                   char note[2 * OG_BACKEND_TEXT_BYTES])
{
    const size_t note_bytes = 2 * (size_t)OG_BACKEND_TEXT_BYTES;
    bool automatic = strcmp(name, "auto") == 0;
    struct og_backend *backend = NULL;
    int used = 0;
    (void)device; /* a build may have no backend at all */

    cuda_start_failed = false;
    snprintf(note, note_bytes, "unknown backend; use auto, cuda or opencl");
    if (automatic || strcmp(name, "cuda") == 0) {
        char why_not[OG_BACKEND_TEXT_BYTES] = "built without the CUDA Toolkit" OG_WHY_NO_CUDA;
#ifdef OG_HAVE_CUDA
        backend = og_cuda_open(device, &cuda_start_failed, why_not);
#endif
        if (backend == NULL)
            used = snprintf(note, note_bytes, "CUDA: %.240s", why_not);
    }
    if (backend == NULL && (automatic || strcmp(name, "opencl") == 0)) {
        char why_not[OG_BACKEND_TEXT_BYTES] = "built without the OpenCL headers";
#ifdef OG_HAVE_OPENCL
        backend = og_opencl_open(device, !automatic, why_not);
#endif
        if (backend == NULL)
            snprintf(note + used, note_bytes - used, "%sOpenCL: %.240s", used ? "; " : "", why_not);
    }
    if (backend != NULL)
        note[used] = '\0';
    return backend;
}
