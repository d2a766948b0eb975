#include "tools/check/isolation.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/check/scratch.h"

enum {
    PATIENCE_S = 5,
    SHARED_BYTES = 64 << 20,
};

bool og_wait_for_child(pid_t child, int *status)
{
    while (child > 0 && waitpid(child, status, WUNTRACED) == child) {
        if (!WIFSTOPPED(*status))
            return true;
        if (WSTOPSIG(*status) == SIGSTOP)
            kill(child, SIGKILL);
    }
    return false;
}

const char *og_isolate(void (*work)(void *state), void *state, size_t bytes)
{
    void *shared = og_shared_memory(SHARED_BYTES);
    void *result = og_shared_memory(bytes);
    int status = 0;

    fflush(NULL);
    const pid_t child = fork();
    if (child == 0) {
        og_limit_time(PATIENCE_S);
        og_take_scratch_from(shared, SHARED_BYTES);
        work(memcpy(result, state, bytes));
        _exit(EXIT_SUCCESS);
    }
    if (!og_wait_for_child(child, &status) || mprotect(shared, SHARED_BYTES, PROT_READ) != 0)
        return og_format("%s", strerror(errno));
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        return "reading it does not end, as if it included a pipe or a device";
    if (status != 0)
        return "reading it broke off";
    memcpy(state, result, bytes);
    return NULL;
}

void og_limit_time(unsigned seconds)
{
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGALRM, SIG_DFL);
    alarm(seconds);
}
