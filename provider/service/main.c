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
#include <unistd.h>

#include <openssl/crypto.h>

#include "protocol/socket.h"
#include "service/arguments.h"
#include "service/log.h"

enum {
    EXIT_USAGE = 2,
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
    if (sigprocmask(SIG_BLOCK, &signals, NULL) != 0)
        return -1;
    return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static bool choose_socket(struct og_service_options *options, char own[OG_SOCKET_PATH_BYTES])
{
    if (options->socket == NULL)
        options->socket = secure_getenv("OSSL_GPU_SOCKET");
    if (options->socket != NULL && options->socket[0] != '\0')
        return true;
    options->socket = OG_SYSTEM_SOCKET;
    if (geteuid() == 0 || options->group_count > 0)
        return true;
    options->socket = own;
    if (og_user_socket_name(true, own))
        return true;
    og_log(stderr, "cannot use %s: %s", own,
           errno == EPERM ? "its directory must be this user's, with mode 0700" : strerror(errno));
    return false;
}

int main(int count, char **arguments)
{
    struct og_service_options options;
    char own_socket[OG_SOCKET_PATH_BYTES];

    og_service_defaults(&options);
    enum og_arguments_result parsed = og_arguments_read(count, arguments, &options);
    if (parsed != OG_ARGUMENTS_RUN)
        return parsed == OG_ARGUMENTS_ANSWERED ? EXIT_SUCCESS : EXIT_USAGE;
    if (fill_standard_descriptors() && protect_keys() && complete_environment())
        options.stop_descriptor = catch_stop_signals();
    if (options.stop_descriptor < 0) {
        og_log(stderr, "cannot prepare the process: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    raise_descriptor_limit();
    if (!choose_socket(&options, own_socket))
        return EXIT_FAILURE;

    switch (og_service_run(&options)) {
    case OG_END_STOPPED:
        return EXIT_SUCCESS;
    case OG_END_SOCKET_TAKEN:
        /* Started on demand, perhaps by many processes at once: any one service will do. */
        if (options.idle_exit_ns != 0)
            return EXIT_SUCCESS;
        og_log(stderr, "another process already listens on %s", options.socket);
        return EXIT_FAILURE;
    case OG_END_STOPPED_IN_DRIVER:
        _exit(EXIT_SUCCESS);
    case OG_END_DEVICE_STUCK:
        /* The driver ends a hung kernel, and frees its memory, when its descriptors close. */
        og_log(stderr, "restarting");
        closefrom(STDERR_FILENO + 1);
        execv("/proc/self/exe", arguments);
        og_log(stderr, "cannot restart: %s", strerror(errno));
        _exit(EXIT_FAILURE);
    default:
        return EXIT_FAILURE;
    }
}
