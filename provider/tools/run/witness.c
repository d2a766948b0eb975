#include "tools/run/witness.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void og_witness_start(struct og_witness *witness)
{
    char *const command[] = {(char *)"cat", NULL};
    posix_spawn_file_actions_t actions;
    int ends[2];

    witness->pid = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO);
    if (posix_spawn(&witness->pid, "/bin/cat", &actions, NULL, command, command + 1) != 0) {
        witness->pid = 0;
        close(ends[1]);
    }
    posix_spawn_file_actions_destroy(&actions);
    close(ends[0]);
    witness->input = ends[1];
}

void og_witness_stop(struct og_witness *witness)
{
    if (witness->pid == 0)
        return;
    /* Once it has been reaped, its id may be another's. */
    if (waitpid(witness->pid, NULL, WNOHANG) == 0 && kill(witness->pid, SIGKILL) == 0)
        waitpid(witness->pid, NULL, 0);
    close(witness->input);
    witness->pid = 0;
}

/* Takes no scratch memory, since signals may come without end. */
static uint64_t pending_for(pid_t pid)
{
    static const char label[] = "ShdPnd:";
    char text[128];
    uint64_t pending = 0;

    snprintf(text, sizeof(text), "/proc/%d/status", (int)pid);
    FILE *status = fopen(text, "re");
    if (status == NULL)
        return 0;
    while (fgets(text, sizeof(text), status) != NULL)
        if (strncmp(text, label, strlen(label)) == 0)
            pending = strtoull(text + strlen(label), NULL, 16);
    fclose(status);
    return pending;
}

/* The kernel signals a group's younger members first, so the witness has its copy by now. */
bool og_witness_saw(struct og_witness *witness, int signal)
{
    const uint64_t asked = UINT64_C(1) << (signal - 1);
    const uint64_t pending = pending_for(witness->pid);
    const uint64_t seen = witness->seen | pending;

    /* Only a new one has none pending. */
    if (pending != 0) {
        struct og_witness old = *witness;
        og_witness_start(witness);
        og_witness_stop(&old);
    }
    witness->seen = seen & ~asked & pending_for(getpid());
    return (seen & asked) != 0;
}
