#include "kernels/opencl/library.h"

#include <dlfcn.h>
#include <stdio.h>

static void *find(void *handle, const char *name, const char **missing)
{
    void *function = dlsym(handle, name);
    if (function == NULL)
        *missing = name;
    return function;
}

bool og_cl_library_load(struct og_cl_library *cl, char why_not[OG_BACKEND_TEXT_BYTES])
{
    void *handle = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
    if (handle == NULL) {
        snprintf(why_not, OG_BACKEND_TEXT_BYTES, "%s", dlerror());
        return false;
    }

    const char *missing = NULL;
#define FIND(name) cl->name = (__typeof__(cl->name))find(handle, "cl" #name, &missing);
    OG_CL_FUNCTIONS(FIND)
#undef FIND
    if (missing != NULL)
        snprintf(why_not, OG_BACKEND_TEXT_BYTES, "libOpenCL lacks %s; version 1.2 is needed",
                 missing);
    return missing == NULL;
}

bool og_cl_succeeded(cl_int status, const char *action, char why_not[OG_BACKEND_TEXT_BYTES])
{
    if (status == CL_SUCCESS)
        return true;

    bool exhausted = status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY;
    snprintf(why_not, OG_BACKEND_TEXT_BYTES, "%s failed with error %d%s", action, status,
             exhausted ? " (out of memory)" : "");
    return false;
}
