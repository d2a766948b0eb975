#include "tools/run/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/check/scratch.h"
#include "tools/run/witness.h"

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

struct supervision {
    pid_t child;
    struct og_witness witness;
    int stop_request; /* the signal, until the child has obeyed it */
    bool is_stopped;
};

/* A terminal signals its whole foreground group, but tells only a session's leader of a hang-up. */
static bool is_from_terminal(const siginfo_t *received)
{
    return received->si_code == SI_KERNEL && received->si_signo != SIGALRM &&
           (received->si_signo != SIGHUP || getsid(0) != getpid());
}

static bool is_stop(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* Stopping and continuing discard each other while they wait, in the witness too. */
static bool is_overtaken(int number)
{
    sigset_t pending;

    sigpending(&pending);
    if (number != SIGCONT)
        return is_stop(number) && sigismember(&pending, SIGCONT);
    return sigismember(&pending, SIGTSTP) || sigismember(&pending, SIGTTIN) ||
           sigismember(&pending, SIGTTOU);
}

static void pass_on(struct supervision *state, const siginfo_t *received)
{
    const int number = received->si_signo;
    const bool was_for_group = og_witness_saw(&state->witness, number);

    if (is_overtaken(number))
        return;
    if (!is_from_terminal(received) && !(was_for_group && getpgid(state->child) == getpgrp()))
        kill(state->child, number);
    if (is_stop(number))
        state->stop_request = number;
    else if (number == SIGCONT)
        state->stop_request = 0;
}

/* Otherwise a shell would not see that the job has stopped. */
static void stop_alike(struct supervision *state)
{
    sigset_t only;

    if (!state->is_stopped || state->stop_request == 0 || is_overtaken(state->stop_request))
        return;
    sigemptyset(&only);
    sigaddset(&only, state->stop_request);
    raise(state->stop_request);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
    state->stop_request = 0;
}

static bool reap(struct supervision *state, int *status)
{
    bool has_ended = false;
    int each_status = 0;

    for (pid_t each; (each = waitpid(-1, &each_status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;)
        if (each == state->child) {
            *status = each_status;
            state->is_stopped = WIFSTOPPED(each_status);
            has_ended = WIFEXITED(each_status) || WIFSIGNALED(each_status);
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

    sigfillset(&passed);
    sigprocmask(SIG_BLOCK, &passed, &callers_mask);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    struct supervision state = {.child = start(command, &callers_mask)};
    if (state.child < 0)
        return (struct og_ending){.error = errno};
    let_go_of_streams();
    og_witness_start(&state.witness);
    while (!reap(&state, &ending.status)) {
        stop_alike(&state);
        if (sigwaitinfo(&passed, &received) > 0 && received.si_signo != SIGCHLD)
            pass_on(&state, &received);
    }
    og_witness_stop(&state.witness);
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
