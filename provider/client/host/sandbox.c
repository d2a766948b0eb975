#include "client/host/sandbox.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "protocol/socket.h"

/* A program that links libseccomp may at any time install a filter that kills even for prctl. */
extern int seccomp_load(void *filter) __attribute__((weak, visibility("default")));

static _Atomic bool filtered_at_load, may_have_device;

static bool has_filter(void)
{
    static const char label[] = "Seccomp:\t";
    FILE *status = fopen("/proc/thread-self/status", "re");
    char line[128];
    bool found = false;

    if (status == NULL)
        return false;
    while (fgets(line, sizeof(line), status) != NULL)
        found |= strncmp(line, label, strlen(label)) == 0 && line[strlen(label)] != '0';
    fclose(status);
    return found;
}

static bool sees_gpu_or_service(const struct og_settings *settings)
{
    /* NVIDIA's device files, and its module, may appear only at the first use. */
    static const char *const signs[] = {
        OG_SYSTEM_DIRECTORY, "/dev/nvidiactl",           "/proc/driver/nvidia",
        "/dev/dri",          "/usr/bin/nvidia-modprobe", "/dev/dxg",
    };
    char users_socket[OG_SOCKET_PATH_BYTES];
    struct stat unused;

    for (size_t i = 0; i < sizeof(signs) / sizeof(signs[0]); i++)
        if (stat(signs[i], &unused) == 0)
            return true;
    return settings->socket[0] != '\0' ||
           (og_user_socket_name(false, users_socket) && stat(users_socket, &unused) == 0);
}

bool og_sandbox_inspect(const struct og_settings *settings)
{
    if (has_filter())
        filtered_at_load = true;
    else if (sees_gpu_or_service(settings))
        may_have_device = true;
    return filtered_at_load;
}

bool og_sandbox_saw_no_device(void)
{
    return !filtered_at_load && !may_have_device;
}

bool og_sandbox_forbids(bool offload_was_requested)
{
    if (offload_was_requested)
        return false;
    if (filtered_at_load || !may_have_device || seccomp_load != NULL)
        return true;
    /* Asked every time, because a filter may come between any two operations. */
    int mode = prctl(PR_GET_SECCOMP);
    return mode > 0 || (mode < 0 && errno != EINVAL);
}
