#include "kernels/opencl/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <CL/cl_ext.h>

#include "kernels/opencl/program.h"

enum {
    MAX_PLATFORMS = 16,
    MAX_DEVICES = 64,
    GPU_LANES = 32,
};

const char og_cl_source[] = {
#include "opencl_source.inc"
    0};

static const char *const kernel_names[OG_CL_KERNELS] = {
    [OG_CL_PRIVATE_HALVES] = "private_halves",
    [OG_CL_PRIVATE_FINISH] = "private_finish",
    [OG_CL_PUBLIC_POWER] = "public_power",
    [OG_CL_RSA_CHECK] = "rsa_check",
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

/* Shuffles across a whole work-group need it to be one warp. Other drivers refuse the query. */
static bool speaks_ptx(const struct og_cl_device *device)
{
    cl_uint warp = 0;
    return device->cl.GetDeviceInfo(device->id, CL_DEVICE_WARP_SIZE_NV, sizeof(warp), &warp,
                                    NULL) == CL_SUCCESS &&
           warp == device->lanes;
}

static bool choose_kernels(struct og_cl_device *device, char *why_not)
{
    const char *form = secure_getenv("OSSL_GPU_OPENCL_KERNELS");

    if (form == NULL || *form == '\0' || strcmp(form, "auto") == 0) {
        device->defines = speaks_ptx(device) ? "-DNVIDIA_PTX" : "";
    } else if (strcmp(form, "gpu") == 0) {
        device->lanes = GPU_LANES;
        device->defines = "";
    } else if (strcmp(form, "cpu32") == 0) {
        device->lanes = 1;
        device->defines = "-DNARROW_LIMBS";
    } else {
        snprintf(why_not, OG_BACKEND_TEXT_BYTES,
                 "OSSL_GPU_OPENCL_KERNELS is not auto, gpu or cpu32");
        return false;
    }
    return true;
}

/* PoCL has a cache of its own, and asking it for a binary makes a first start five times longer. */
static bool compile(struct og_cl_device *device, char *why_not)
{
    cl_int status = CL_SUCCESS;

    device->context = device->cl.CreateContext(NULL, 1, &device->id, NULL, NULL, &status);
    if (!og_cl_succeeded(status, "creating a context", why_not) ||
        !og_cl_program_build(device, og_cl_source, !device->is_cpu, why_not))
        return false;
    for (size_t i = 0; i < OG_CL_KERNELS && status == CL_SUCCESS; i++)
        device->kernels[i] = device->cl.CreateKernel(device->program, kernel_names[i], &status);
    return og_cl_succeeded(status, "creating a kernel", why_not);
}

bool og_cl_device_open(struct og_cl_device *device, unsigned index, bool accept_cpu,
                       char why_not[OG_BACKEND_TEXT_BYTES])
{
    return og_cl_library_load(&device->cl, why_not) && choose(device, index, accept_cpu, why_not) &&
           describe(device, why_not) && choose_kernels(device, why_not) && compile(device, why_not);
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
