/* The test build of the OpenCL kernels. The linker sends the call of og_cl_program_build here. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/opencl/program.h"

bool og_build_tampered(struct og_cl_device *device, const char *source, bool use_cache,
                       char why_not[OG_BACKEND_TEXT_BYTES]) __asm__("__wrap_og_cl_program_build");
bool og_build_plainly(struct og_cl_device *device, const char *source, bool use_cache,
                      char why_not[OG_BACKEND_TEXT_BYTES]) __asm__("__real_og_cl_program_build");

static const char tags[] = {
#include "tags.inc"
    0};
static const char sites[] =
    "#define OG_FAULT_SITE(site, tag, word) ((word) ^= OG_DAMAGE(site, tag, get_group_id(0)))\n";

bool og_build_tampered(struct og_cl_device *device, const char *source, bool use_cache,
                       char why_not[OG_BACKEND_TEXT_BYTES])
{
    char *armed = NULL;

    if (asprintf(&armed, "%s%s%s", tags, sites, source) < 0)
        abort();
    bool built = og_build_plainly(device, armed, use_cache, why_not);
    free(armed);
    return built;
}
