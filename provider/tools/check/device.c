#include "tools/check/device.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "tools/check/findings.h"
#include "tools/check/network.h"
#include "tools/check/scratch.h"

static bool has_opencl_driver(void)
{
    glob_t drivers;
    bool found = glob("/etc/OpenCL/vendors/*.icd", 0, NULL, &drivers) == 0;

    globfree(&drivers);
    return found;
}

/* The library stays loaded, and is never initialised. */
static bool has_cuda_library(void)
{
    return dlopen("libcuda.so.1", RTLD_LAZY) != NULL;
}

/* A device that serves proves its driver, which may be out of sight from this container. */
static void check_driver(const struct og_status_answer *answer, bool is_ready)
{
    static const char *const nodes[] = {"/dev/nvidiactl", "/dev/nvidia-uvm"};
    char *version = og_read_file("/proc/driver/nvidia/version", NULL);

    if (version != NULL)
        version[strcspn(version, "\n")] = '\0';
    if (is_ready) {
        bool is_cuda = og_equal(answer->status.backend, "cuda");
        og_pass("driver", !is_cuda ? "OpenCL" : version != NULL ? version : "CUDA");
        return;
    }
    if (version == NULL && has_opencl_driver()) {
        og_warn("driver", "NVIDIA's kernel driver is not loaded; an OpenCL driver is installed",
                "for an NVIDIA card, install its driver and see that nvidia-smi lists it");
        return;
    }
    bool good =
        version != NULL || og_fail("driver", "there is neither an NVIDIA nor an OpenCL driver",
                                   "install the card's driver, and reboot");
    for (size_t i = 0; good && i < sizeof(nodes) / sizeof(nodes[0]); i++)
        if (access(nodes[i], R_OK | W_OK) != 0)
            good =
                og_fail("driver", og_format("%s: %s", nodes[i], strerror(errno)),
                        "run \"nvidia-modprobe -u -c 0\" as root, or give the container the GPU");
    if (good && !has_cuda_library())
        og_fail("driver", og_format("the driver's library does not load: %s", dlerror()),
                "install the package with libcuda.so.1, in the kernel driver's version");
    else if (good)
        og_pass("driver", version);
}

static const char *device_fix(const char *note)
{
    if (strstr(note, "known-answer") != NULL)
        return "the device computes wrongly: test or replace it, and restart ossl-gpud";
    if (strstr(note, " among ") != NULL || strstr(note, "drivers offer") != NULL)
        return "give ossl-gpud a --device that exists, counting from 0, or install the driver";
    if (strstr(note, "out of memory") != NULL)
        return "free some of the card's memory, or choose another with ossl-gpud --device";
    if (strstr(note, "built without the CUDA") != NULL)
        return "for an NVIDIA card, build with the CUDA Toolkit; for another, install its OpenCL "
               "driver";
    return "install or update the driver; the service tries again by itself within a minute";
}

static void check_device(const struct og_program *program, const struct og_status_answer *answer)
{
    const char *state = answer->status.state;
    const char *note = answer->status.note;
    const char *device = answer->status.device;

    if (og_equal(state, "starting"))
        og_fail("device", "the service is still opening it", "wait, and check again");
    else if (!og_equal(state, "ready"))
        og_fail("device", og_format("the service has none: %s", note), device_fix(note));
    else if (answer->status.device_is_cpu && program->settings.offload != OG_OFFLOAD_ALWAYS)
        og_warn("device", og_format("%s is a CPU, which \"offload = auto\" never uses", device),
                "run the service on a GPU; \"offload = always\" uses this one, for tests");
    else if (note[0] != '\0' && answer->status.upstreams == 0)
        og_warn("device", og_format("%s runs on OpenCL, because of %s", device, note),
                "for an NVIDIA card, CUDA is much faster");
    else
        og_pass("device", device);
    if (answer->status.totals.device_failures + answer->status.totals.check_failures)
        og_warn("device",
                og_format("so far it has failed %" PRIu64 " times, and %" PRIu64
                          " results have been withheld",
                          answer->status.totals.device_failures,
                          answer->status.totals.check_failures),
                "read the service's log, and the kernel's for Xid errors");
}

static const char *service_fix(const struct og_status_answer *answer)
{
    if (answer->outcome == OG_QUERY_UNTRUSTED)
        return "if that user runs the service, name it as service_user in openssl.cnf; if not, "
               "stop the process that holds the socket";
    if (answer->outcome == OG_QUERY_NOT_ADMITTED)
        return "run the check as root, or join the group " OG_SERVICE_GROUP " and log in again";
    if (answer->outcome == OG_QUERY_NO_SERVICE)
        return "run \"systemctl enable --now ossl-gpud\", or correct the socket setting";
    return "run \"systemctl restart ossl-gpud\", and read its log";
}

void og_check_service(const struct og_program *program, const struct og_status_answer *answer,
                      bool was_started)
{
    if (answer->status.upstreams == 0)
        check_driver(answer, og_is_ready(&answer->status));
    if (answer->outcome != OG_QUERY_ANSWERED) {
        og_fail("service", answer->error, service_fix(answer));
        return;
    }
    og_check_network(&answer->status);
    if (answer->status.upstreams == 0 || answer->status.upstreams_ready > 0)
        check_device(program, answer);
    og_pass("service",
            og_format("ossl-gpud %s answers on %s%s", answer->status.version, answer->status.socket,
                      was_started ? "; it started on demand, and exits when idle" : ""));
}
