#include "service/restart.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* The running file even after an upgrade has replaced it, so both ends agree on the handover. */
#define THIS_PROGRAM "/proc/self/exe"
#define HANDOVER_VARIABLE "OSSL_GPU_HANDOVER_FD"

enum {
    NUMBER_BYTES = sizeof("4294967295"),
};

struct handover {
    struct og_listeners listeners;
    struct og_history history;
};

bool og_opens_in_new_process(const struct og_service_options *options)
{
    char device[NUMBER_BYTES];
    char *const arguments[] = {"ossl-gpud", "--probe", "--backend", (char *)options->backend,
                               "--device",  device,    NULL};
    posix_spawn_file_actions_t actions;
    pid_t probe = 0;
    int status = -1;

    snprintf(device, sizeof(device), "%u", options->device);
    posix_spawn_file_actions_init(&actions);
    if (posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) == 0 &&
        posix_spawn(&probe, THIS_PROGRAM, &actions, NULL, arguments, environ) == 0)
        waitpid(probe, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    return status == 0;
}

void og_restart(const struct og_service_options *options, char **arguments)
{
    const struct handover handover = {*options->listeners, *options->history};
    char number[NUMBER_BYTES];

    /*
     * The driver ends a hung kernel, and frees its memory, when its descriptors close. It opened
     * them after the listeners.
     */
    closefrom(og_listeners_pass_on_exec(options->listeners, true) + 1);
    int file = memfd_create("ossl-gpud", 0);
    snprintf(number, sizeof(number), "%u", (unsigned)file);
    if (file >= 0 && write(file, &handover, sizeof(handover)) == sizeof(handover) &&
        setenv(HANDOVER_VARIABLE, number, 1) == 0)
        execv(THIS_PROGRAM, arguments);
}

bool og_resume_after_restart(const struct og_service_options *options)
{
    const char *number = secure_getenv(HANDOVER_VARIABLE);
    int file = number != NULL ? (int)strtol(number, NULL, 10) : -1;
    struct handover handover;

    unsetenv(HANDOVER_VARIABLE);
    if (pread(file, &handover, sizeof(handover), 0) != sizeof(handover))
        return false;
    close(file);
    *options->listeners = handover.listeners;
    *options->history = handover.history;
    og_listeners_pass_on_exec(options->listeners, false);
    /* Or ps would show "exe". */
    prctl(PR_SET_NAME, "ossl-gpud");
    return true;
}
