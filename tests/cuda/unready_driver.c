/* Built as libcuda.so.1: a driver that is installed, and whose every call fails. */
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

enum {
    NOT_INITIALIZED = 3,
    NEWEST_VERSION = 99000,
};

static int fail(void)
{
    return NOT_INITIALIZED;
}

EXPORTED int cuDriverGetVersion(int *version)
{
    *version = NEWEST_VERSION;
    return 0;
}

/* The runtime finds everything else through this. */
EXPORTED int cuGetProcAddress_v2(const char *name, void **function, int version,
                                 unsigned long flags, int *status)
{
    (void)version;
    (void)flags;
    *function = (void *)fail;
    if (strcmp(name, "cuDriverGetVersion") == 0)
        *function = (void *)cuDriverGetVersion;
    if (strcmp(name, "cuGetProcAddress") == 0)
        *function = (void *)cuGetProcAddress_v2;
    if (status != NULL)
        *status = 0;
    return 0;
}
