#include "client/sandbox.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>

/* A program that links libseccomp may at any time install a filter that kills even for prctl. */
extern int seccomp_load(void *filter) __attribute__((weak, visibility("default")));

static _Atomic bool filtered_at_load;

void og_sandbox_inspect(void)
{
    static const char label[] = "Seccomp:\t";
    FILE *status = fopen("/proc/thread-self/status", "re");
    char line[128];

    if (status == NULL)
        return;
    while (fgets(line, sizeof(line), status) != NULL)
        if (strncmp(line, label, strlen(label)) == 0 && line[strlen(label)] != '0')
            filtered_at_load = true;
    fclose(status);
}

bool og_sandbox_forbids(bool offload_was_requested)
{
    if (offload_was_requested)
        return false;
    if (filtered_at_load || seccomp_load != NULL)
        return true;
    /* Asked every time, because a filter may come between any two operations. */
    int mode = prctl(PR_GET_SECCOMP);
    return mode > 0 || (mode < 0 && errno != EINVAL);
}
