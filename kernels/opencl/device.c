#include "kernels/opencl/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_PLATFORMS = 16,
    MAX_DEVICES = 64,
    GPU_LANES = 32,
};

static const char source[] = {
#include "opencl_source.inc"
};

static const char *const kernel_names[OG_CL_KERNELS] = {
    [OG_CL_PRIVATE_HALVES] = "private_halves",
    [OG_CL_PRIVATE_FINISH] = "private_finish",
    [OG_CL_PUBLIC_POWER] = "public_power",
    [OG_CL_AES_CTR] = "aes_ctr",
};

static cl_uint at_most(cl_uint value, cl_uint limit)
{
    return value < limit ? value : limit;
}

/* Appends the devices of one type, from every platform, and returns the new count. */
static cl_uint list_devices(const struct og_cl_library *cl, cl_device_type type,
                            cl_device_id devices[MAX_DEVICES], cl_uint count)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint platform_count = 0;

    if (cl->GetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count) != CL_SUCCESS)
        return count;
    for (cl_uint i = 0; i < at_most(platform_count, MAX_PLATFORMS) && count < MAX_DEVICES; i++) {
        cl_uint found = 0;
        if (cl->GetDeviceIDs(platforms[i], type, MAX_DEVICES - count, devices + count, &found) ==
            CL_SUCCESS)
            count = at_most(count + found, MAX_DEVICES);
    }
    return count;
}

static bool choose(struct og_cl_device *device, unsigned index, bool accept_cpu, char *why_not)
{
    cl_device_id devices[MAX_DEVICES];
    cl_uint gpus = list_devices(&device->cl, CL_DEVICE_TYPE_GPU, devices, 0);
    cl_uint not_cpus = list_devices(&device->cl, CL_DEVICE_TYPE_ACCELERATOR, devices, gpus);
    cl_uint count = list_devices(&device->cl, CL_DEVICE_TYPE_CPU, devices, not_cpus);

    if (index >= count) {
        snprintf(why_not, OG_BACKEND_TEXT_BYTES, "no device %u; the installed drivers offer %u",
                 index, count);
        return false;
    }
    device->id = devices[index];
    device->is_cpu = index >= not_cpus;
    if (device->is_cpu && !accept_cpu) {
        snprintf(why_not, OG_BACKEND_TEXT_BYTES,
                 "device %u is a CPU, which only the backend \"opencl\" accepts", index);
        return false;
    }
    return true;
}

static bool query(const struct og_cl_device *device, cl_device_info what, void *value, size_t bytes,
                  char *why_not)
{
    return og_cl_succeeded(device->cl.GetDeviceInfo(device->id, what, bytes, value, NULL),
                           "querying the device", why_not);
}

static bool describe(struct og_cl_device *device, char *why_not)
{
    cl_uint units = 0;
    cl_bool little_endian = CL_FALSE;
    size_t group_limit = 0;

    if (!query(device, CL_DEVICE_NAME, device->name, sizeof(device->name), why_not) ||
        !query(device, CL_DEVICE_MAX_COMPUTE_UNITS, &units, sizeof(units), why_not) ||
        !query(device, CL_DEVICE_ENDIAN_LITTLE, &little_endian, sizeof(little_endian), why_not) ||
        !query(device, CL_DEVICE_MAX_WORK_GROUP_SIZE, &group_limit, sizeof(group_limit), why_not))
        return false;
    if (!little_endian) {
        snprintf(why_not, OG_BACKEND_TEXT_BYTES, "%.200s is big-endian", device->name);
        return false;
    }
    device->compute_units = units;
    device->lanes = device->is_cpu || group_limit < GPU_LANES ? 1 : GPU_LANES;
    return true;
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

static bool compile(struct og_cl_device *device, char *why_not)
{
    const struct og_cl_library *cl = &device->cl;
    const char *text = source;
    const size_t length = sizeof(source);
    char options[64];
    cl_int status = CL_SUCCESS;

    device->context = cl->CreateContext(NULL, 1, &device->id, NULL, NULL, &status);
    if (!og_cl_succeeded(status, "creating a context", why_not))
        return false;
    device->program = cl->CreateProgramWithSource(device->context, 1, &text, &length, &status);
    if (!og_cl_succeeded(status, "loading the kernels", why_not))
        return false;

    snprintf(options, sizeof(options), "-cl-std=CL1.2 -w -DLANES=%zu", device->lanes);
    status = cl->BuildProgram(device->program, 1, &device->id, options, NULL, NULL);
    if (!og_cl_succeeded(status, "compiling the kernels", why_not)) {
        explain_build_failure(device, why_not);
        return false;
    }
    for (size_t i = 0; i < OG_CL_KERNELS && status == CL_SUCCESS; i++)
        device->kernels[i] = cl->CreateKernel(device->program, kernel_names[i], &status);
    return og_cl_succeeded(status, "creating a kernel", why_not);
}

bool og_cl_device_open(struct og_cl_device *device, unsigned index, bool accept_cpu,
                       char why_not[OG_BACKEND_TEXT_BYTES])
{
    return og_cl_library_load(&device->cl, why_not) && choose(device, index, accept_cpu, why_not) &&
           describe(device, why_not) && compile(device, why_not);
}

void og_cl_device_close(struct og_cl_device *device)
{
    for (size_t i = 0; i < OG_CL_KERNELS; i++)
        if (device->kernels[i] != NULL)
            device->cl.ReleaseKernel(device->kernels[i]);
    if (device->program != NULL)
        device->cl.ReleaseProgram(device->program);
    if (device->context != NULL)
        device->cl.ReleaseContext(device->context);
}
