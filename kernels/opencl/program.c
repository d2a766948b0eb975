#include "kernels/opencl/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/sha.h>

#include "kernels/opencl/cache.h"

/* Hashes all that a binary depends on. Each text keeps its terminator, which separates them. */
static bool derive_key(const struct og_cl_device *device, const char *source, const char *options,
                       uint8_t key[OG_CL_CACHE_KEY_BYTES])
{
    static const cl_device_info facts[] = {CL_DEVICE_VENDOR, CL_DEVICE_NAME, CL_DEVICE_VERSION,
                                           CL_DRIVER_VERSION};
    SHA256_CTX hash;

    SHA256_Init(&hash);
    for (size_t i = 0; i < sizeof(facts) / sizeof(facts[0]); i++) {
        char text[1024];
        size_t bytes = 0;
        if (device->cl.GetDeviceInfo(device->id, facts[i], sizeof(text), text, &bytes) !=
            CL_SUCCESS)
            return false;
        SHA256_Update(&hash, text, bytes);
    }
    SHA256_Update(&hash, options, strlen(options) + 1);
    SHA256_Update(&hash, source, strlen(source));
    return SHA256_Final(key, &hash);
}

static bool load(struct og_cl_device *device, const uint8_t *key, const char *options)
{
    const struct og_cl_library *cl = &device->cl;
    size_t bytes = 0;
    uint8_t *binary = og_cl_cache_read(key, &bytes);
    if (binary == NULL)
        return false;

    const uint8_t *binaries[] = {binary};
    cl_program program =
        cl->CreateProgramWithBinary(device->context, 1, &device->id, &bytes, binaries, NULL, NULL);
    if (program != NULL &&
        cl->BuildProgram(program, 1, &device->id, options, NULL, NULL) == CL_SUCCESS)
        device->program = program;
    else if (program != NULL)
        cl->ReleaseProgram(program);
    free(binary);
    return device->program != NULL;
}

static void save(const struct og_cl_device *device, const uint8_t *key)
{
    size_t bytes = 0;
    cl_int status = device->cl.GetProgramInfo(device->program, CL_PROGRAM_BINARY_SIZES,
                                              sizeof(bytes), &bytes, NULL);
    uint8_t *binary = status == CL_SUCCESS && bytes > 0 ? malloc(bytes) : NULL;

    if (binary != NULL && device->cl.GetProgramInfo(device->program, CL_PROGRAM_BINARIES,
                                                    sizeof(binary), &binary, NULL) == CL_SUCCESS)
        og_cl_cache_write(key, binary, bytes);
    free(binary);
}

/* Quotes the compiler's first error, where its log has one. */
static void explain_build_failure(const struct og_cl_device *device, char *why_not)
{
    size_t bytes = 0;
    device->cl.GetProgramBuildInfo(device->program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL,
                                   &bytes);
    char *log = calloc(bytes + 1, 1);
    if (log == NULL)
        return;

    device->cl.GetProgramBuildInfo(device->program, device->id, CL_PROGRAM_BUILD_LOG, bytes, log,
                                   NULL);
    const char *error = strstr(log, "error");
    if (error != NULL)
        snprintf(why_not, OG_BACKEND_TEXT_BYTES, "the kernels do not compile: %.*s",
                 (int)strcspn(error, "\n"), error);
    free(log);
}

static bool compile(struct og_cl_device *device, const char *source, const char *options,
                    char *why_not)
{
    const struct og_cl_library *cl = &device->cl;
    cl_int status = CL_SUCCESS;

    device->program = cl->CreateProgramWithSource(device->context, 1, &source, NULL, &status);
    if (!og_cl_succeeded(status, "loading the kernels", why_not))
        return false;

    status = cl->BuildProgram(device->program, 1, &device->id, options, NULL, NULL);
    if (og_cl_succeeded(status, "compiling the kernels", why_not))
        return true;
    explain_build_failure(device, why_not);
    return false;
}

bool og_cl_program_build(struct og_cl_device *device, const char *source, bool use_cache,
                         char why_not[OG_BACKEND_TEXT_BYTES])
{
    uint8_t key[OG_CL_CACHE_KEY_BYTES];
    char options[64];

    snprintf(options, sizeof(options), "-cl-std=CL1.2 -w -DLANES=%zu %s", device->lanes,
             device->defines);
    bool has_key = use_cache && derive_key(device, source, options, key);
    device->was_cached = has_key && load(device, key, options);
    if (device->was_cached)
        return true;
    if (!compile(device, source, options, why_not))
        return false;
    if (has_key)
        save(device, key);
    return true;
}
