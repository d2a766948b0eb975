/*
 * ossl-gpu metrics executes a program of its own, so that the other commands neither need nor load
 * an HTTP library.
 */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/check/scratch.h"
#include "tools/commands.h"
#include "tools/status/text.h"

int og_metrics_command(int count, char **arguments)
{
    char self[PATH_MAX];

    (void)count;
    if (realpath("/proc/self/exe", self) == NULL)
        return og_complain("cannot find its own folder without /proc", EXIT_FAILURE);
    arguments[0] = og_format("%s/ossl-gpu-metrics", og_folder_of(self));
    execv(arguments[0], arguments);
    const int error = errno;
    return og_complain(og_format("cannot run %s: %s%s", arguments[0], strerror(error),
                                 error == ENOENT ? "; building it takes libmicrohttpd-dev" : ""),
                       EXIT_FAILURE);
}
