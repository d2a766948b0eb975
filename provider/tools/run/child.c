#include "tools/run/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/check/scratch.h"

enum {
    SIGNAL_STATUS_BASE = 128,
};

/* Returns the child's id, or -1 with errno. */
static pid_t start(char *const *command, const sigset_t *callers_mask)
{
    const sighandler_t callers_handler = signal(SIGCHLD, SIG_DFL);
    const pid_t parent = getpid();
    int failure[2];
    int error = 0;

    if (pipe2(failure, O_CLOEXEC) != 0)
        return -1;
    pid_t child = fork();
    if (child == 0) {
        /* SIGKILL is the one signal that cannot be passed on. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGCHLD, callers_handler);
        sigprocmask(SIG_SETMASK, callers_mask, NULL);
        if (getppid() == parent)
            execvp(command[0], command);
        error = errno;
        _exit(write(failure[1], &error, sizeof(error)) > 0 ? OG_EXIT_NOT_FOUND
                                                           : OG_EXIT_NOT_STARTED);
    }
    error = errno;
    close(failure[1]);
    if (child > 0 && read(failure[0], &error, sizeof(error)) > 0) {
        waitpid(child, NULL, 0);
        child = -1;
    }
    close(failure[0]);
    errno = error;
    return child;
}

/* So that the other end of a pipe notices when the program closes it. */
static void let_go_of_streams(void)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    if (null < 0)
        return;
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    if (null > STDOUT_FILENO)
        close(null);
}

/* A terminal signals its whole foreground group, but tells only a session's leader of a hang-up. */
static bool has_child_missed(const siginfo_t *received)
{
    return received->si_code != SI_KERNEL || received->si_signo == SIGALRM ||
           (received->si_signo == SIGHUP && getsid(0) == getpid());
}

static bool reap(pid_t child, int *status)
{
    bool has_ended = false;
    int each_status = 0;

    for (pid_t each; (each = waitpid(-1, &each_status, WNOHANG)) > 0;)
        if (each == child) {
            *status = each_status;
            has_ended = true;
        }
    return has_ended;
}

/* Orphans have become our children. A service that was started on demand does not count. */
static bool has_children(void)
{
    char *rest = og_read_file(og_format("/proc/self/task/%d/children", (int)getpid()), NULL);

    if (rest == NULL)
        return waitpid(-1, NULL, WNOHANG) >= 0;
    for (const char *pid; (pid = strsep(&rest, " ")) != NULL && pid[0] != '\0';)
        if (!og_equal(og_read_file(og_format("/proc/%s/comm", pid), NULL), "ossl-gpud\n"))
            return true;
    return false;
}

struct og_ending og_supervise(char *const *command)
{
    struct og_ending ending = {0};
    sigset_t passed, callers_mask;
    siginfo_t received;

    /* With these three, this process must stop too, or a shell would not see that the job has. */
    sigfillset(&passed);
    sigdelset(&passed, SIGTSTP);
    sigdelset(&passed, SIGTTIN);
    sigdelset(&passed, SIGTTOU);
    sigprocmask(SIG_BLOCK, &passed, &callers_mask);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    const pid_t child = start(command, &callers_mask);
    if (child < 0)
        return (struct og_ending){.error = errno};
    let_go_of_streams();
    while (!reap(child, &ending.status))
        if (sigwaitinfo(&passed, &received) > 0 && received.si_signo != SIGCHLD &&
            has_child_missed(&received))
            kill(child, received.si_signo);
    ending.has_left_processes = has_children();
    return ending;
}

int og_end_alike(int status)
{
    sigset_t only;

    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    /* A core dump of ours could overwrite the program's. */
    prctl(PR_SET_DUMPABLE, 0);
    signal(WTERMSIG(status), SIG_DFL);
    sigemptyset(&only);
    sigaddset(&only, WTERMSIG(status));
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(WTERMSIG(status));
    /* A container's first process cannot signal itself. */
    return SIGNAL_STATUS_BASE + WTERMSIG(status);
}
