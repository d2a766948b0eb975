/* ossl-gpud: what belongs to the process rather than to the service. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <openssl/crypto.h>

#include "protocol/socket.h"
#include "service/arguments.h"
#include "service/restart.h"
#include "service/status/log.h"

enum {
    EXIT_USAGE = 2,
    /* An OpenCL driver may compile its kernels first. */
    PROBE_PATIENCE_S = 300,
};

/* Otherwise a client's socket could become standard error, and receive the log. */
static bool fill_standard_descriptors(void)
{
    for (int descriptor = 0; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", O_RDWR) != descriptor)
            return false;
    return true;
}

/* Keys stay out of core files and other processes' reach, and openssl.cnf may name `gpu`. */
static bool protect_keys(void)
{
    const struct rlimit no_core = {0, 0};

    return prctl(PR_SET_DUMPABLE, 0UL) == 0 && setrlimit(RLIMIT_CORE, &no_core) == 0 &&
           OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/* PoCL aborts without PATH, and without a home it would run code cached in a shared directory. */
static bool complete_environment(void)
{
    char directory[OG_SOCKET_PATH_BYTES];

    if (setenv("PATH", "/usr/bin:/bin", 0) != 0)
        return false;
    if (getenv("HOME") != NULL || getenv("XDG_CACHE_HOME") != NULL)
        return true;
    /* Where no private directory can be had, name one that cannot exist. */
    return setenv("XDG_CACHE_HOME",
                  og_user_socket_name(true, directory) ? dirname(directory) : "/dev/null", 1) == 0;
}

/* Before any thread starts, so that all of them inherit the mask. */
static int catch_stop_signals(void)
{
    struct sigaction hang_up;
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN) /* nohup */
        sigaddset(&signals, SIGHUP);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* if ignored, a probe's exit status would be lost */
    if (sigprocmask(SIG_BLOCK, &signals, NULL) != 0)
        return -1;
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* Whatever the umask, everyone may reach the socket, and only its owner may replace it. */
static bool make_system_directory(void)
{
    mode_t mask = umask(S_IWGRP | S_IWOTH);
    bool exists = mkdir(OG_SYSTEM_DIRECTORY, ACCESSPERMS) == 0 || errno == EEXIST;

    umask(mask);
    return exists;
}

/* NULL, with the reason logged, if there is none. */
static const char *default_socket(bool for_others, char own[OG_SOCKET_PATH_BYTES])
{
    const char *configured = secure_getenv("OSSL_GPU_SOCKET");

    if (configured != NULL && configured[0] != '\0')
        return configured;
    if (geteuid() == 0 || for_others) {
        if (make_system_directory())
            return OG_SYSTEM_SOCKET;
        og_log(stderr,
               "cannot create " OG_SYSTEM_DIRECTORY ": %s; have root create it for this "
               "user, or give --socket",
               strerror(errno));
        return NULL;
    }
    if (og_user_socket_name(true, own))
        return own;
    og_log(stderr, "cannot use %s: %s", own,
           errno == EPERM ? "its directory must be this user's, with mode 0700" : strerror(errno));
    return NULL;
}

static const char *explain_listening(int error)
{
    switch (error) {
    case EADDRINUSE:
        return "another process already listens there";
    case ENOTSOCK:
        return "a file that is not a socket is in the way";
    case EPROTOTYPE:
        return "each must be a unix socket from ListenSequentialPacket=, with Accept=no";
    case E2BIG:
        return "the most is 8 sockets";
    default:
        return strerror(error);
    }
}

/* False leaves no listener, and the status to exit with. */
static bool start_listening(const struct og_service_options *options, struct og_socket_names names,
                            int *status)
{
    const bool for_others = og_serves_other_users(options);
    char own_socket[OG_SOCKET_PATH_BYTES];

    *status = EXIT_FAILURE;
    if (!og_listeners_inherit(options->listeners)) {
        og_log(stderr, "cannot use the sockets that were passed: %s", explain_listening(errno));
        return false;
    }
    if (names.count == 0 && options->listeners->count == 0 &&
        (names.each[names.count++] = default_socket(for_others, own_socket)) == NULL)
        return false;
    for (size_t i = 0; i < names.count; i++) {
        if (og_listeners_add(options->listeners, names.each[i], for_others))
            continue;
        /* Started on demand, perhaps by many processes at once: any one service will do. */
        if (errno == EADDRINUSE && options->idle_exit_ns != 0)
            *status = EXIT_SUCCESS;
        else
            og_log(stderr, "cannot listen on %s: %s", names.each[i], explain_listening(errno));
        og_listeners_close(options->listeners);
        return false;
    }
    return true;
}

static int probe(struct og_service_options *options)
{
    /* A driver that hangs must hold up neither the service's next try nor its exit. */
    prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL);
    alarm(PROBE_PATIENCE_S);
    options->log = stdout;
    return og_service_run(options) == OG_END_STOPPED ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int serve(struct og_service_options *options, const struct og_socket_names *names,
                 char **arguments)
{
    int status = EXIT_FAILURE;

    /* Before the sockets exist, so that a signal cannot leave their files behind. */
    options->stop_descriptor = catch_stop_signals();
    if (options->stop_descriptor < 0) {
        og_log(stderr, "cannot catch signals: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    raise_descriptor_limit();
    if (!og_resume_after_restart(options) && !start_listening(options, *names, &status))
        return status;

    switch (og_service_run(options)) {
    case OG_END_STOPPED:
        return EXIT_SUCCESS;
    case OG_END_STOPPED_IN_DRIVER:
        _exit(EXIT_SUCCESS);
    case OG_END_RESTART:
        og_restart(options, arguments);
        og_log(stderr, "cannot restart: %s", strerror(errno));
        _exit(EXIT_FAILURE);
    default:
        return EXIT_FAILURE;
    }
}

int main(int count, char **arguments)
{
    struct og_service_options options;
    struct og_socket_names names = {0};
    struct og_listeners listeners = {0};
    struct og_history history = {0};

    og_service_defaults(&options);
    options.listeners = &listeners;
    options.history = &history;
    options.opens_in_new_process = og_opens_in_new_process;
    options.cuda_failed_to_start = og_backend_needs_new_process;
    options.own_pid = getpid();
    const char *starter = secure_getenv(OG_STARTER_VARIABLE);
    options.starter_pid = starter != NULL ? (pid_t)strtol(starter, NULL, 10) : 0;
    enum og_arguments_result parsed = og_arguments_read(count, arguments, &options, &names);
    if (parsed != OG_ARGUMENTS_RUN)
        return parsed == OG_ARGUMENTS_ANSWERED ? EXIT_SUCCESS : EXIT_USAGE;
    if (!fill_standard_descriptors() || !protect_keys() || !complete_environment()) {
        og_log(stderr, "cannot prepare the process: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return options.only_probes ? probe(&options) : serve(&options, &names, arguments);
}
