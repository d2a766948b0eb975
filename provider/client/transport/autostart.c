#include "client/transport/autostart.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/transport/trust.h"
#include "protocol/socket.h"

#define SERVICE_NAME "ossl-gpud"
#define IDLE_EXIT_SECONDS "60"

enum {
    STARTER_STACK_BYTES = 128 * 1024,
    MOST_VARIABLES = 5,
};

/* On the heap, because the caller may be on an async job's small stack. */
struct launch {
    alignas(16) char stack[STARTER_STACK_BYTES];
    char program[PATH_MAX];
    char socket[PATH_MAX];
    char home[PATH_MAX];
    char starter[sizeof(OG_STARTER_VARIABLE "=4294967295")];
    char *arguments[8];
    char *environment[MOST_VARIABLES + 1];
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    pid_t service;
};

static struct stat root_at_load;

/* Loading a library takes this system call anyway, so no sandbox can object to it here. */
__attribute__((constructor)) static void remember_root(void)
{
    int hosts_errno = errno;

    stat("/", &root_at_load);
    errno = hosts_errno;
}

/* What a chroot holds, even under /proc, may be the work of the user whom the host has confined. */
static bool has_same_root(void)
{
    struct stat root;

    return stat("/", &root) == 0 && root.st_dev == root_at_load.st_dev &&
           root.st_ino == root_at_load.st_ino;
}

/*
 * The directory of the file that holds this code. The loader's name for that file may be relative
 * to a directory that the host has left; the kernel's is absolute.
 */
static bool find_beside_module(char program[PATH_MAX])
{
    FILE *maps = fopen("/proc/self/maps", "re");
    uintptr_t here = (uintptr_t)find_beside_module;
    char *line = NULL;
    size_t capacity = 0;
    bool found = false;

    if (maps == NULL)
        return false;
    while (!found && getline(&line, &capacity, maps) > 0) {
        char *rest;
        uintptr_t start = strtoull(line, &rest, 16);
        uintptr_t end = strtoull(rest + 1, NULL, 16);
        const char *path = strchr(line, '/');
        if (here >= start && here < end && path != NULL)
            found = snprintf(program, PATH_MAX, "%.*s/" SERVICE_NAME,
                             (int)(strrchr(path, '/') - path), path) < PATH_MAX;
    }
    free(line);
    fclose(maps);
    return found;
}

static bool find_program(char program[PATH_MAX])
{
    static const char *const installed[] = {OG_BIN_DIR, OG_SBIN_DIR};

    if (find_beside_module(program) && access(program, X_OK) == 0)
        return true;
    for (size_t i = 0; i < sizeof(installed) / sizeof(installed[0]); i++) {
        snprintf(program, PATH_MAX, "%s/" SERVICE_NAME, installed[i]);
        if (access(program, X_OK) == 0)
            return true;
    }
    return false;
}

/* The service runs in the root directory, so a relative path is made absolute. */
static bool name_socket(const char *setting, char name[PATH_MAX])
{
    size_t used = 0;

    if (setting[0] == '\0')
        return og_user_socket_name(true, name);
    if (setting[0] != '/' && setting[0] != '@') {
        if (getcwd(name, PATH_MAX - OG_SOCKET_NAME_BYTES - 1) == NULL)
            return false;
        used = strlen(name);
        name[used++] = '/';
    }
    memcpy(name + used, setting, strlen(setting) + 1);
    return true;
}

/* Drivers keep compiled kernels under HOME, which is taken from the account, not from the host. */
static void choose_environment(struct launch *launch)
{
    static const char *const kept[] = {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"};
    static const char home[] = "HOME=";
    size_t count = 0;

    launch->environment[count++] = "PATH=/usr/local/bin:/usr/bin:/bin";
    snprintf(launch->starter, sizeof(launch->starter), OG_STARTER_VARIABLE "=%u",
             (unsigned)getpid());
    launch->environment[count++] = launch->starter;
    memcpy(launch->home, home, sizeof(home));
    if (og_home_directory(launch->home + strlen(home), sizeof(launch->home) - strlen(home)))
        launch->environment[count++] = launch->home;
    for (size_t i = 0; i < sizeof(kept) / sizeof(kept[0]); i++) {
        char *value = getenv(kept[i]);
        if (value != NULL)
            launch->environment[count++] = value - strlen(kept[i]) - 1;
    }
}

static bool detach_from_host(struct launch *launch)
{
    const short flags = POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF;
    posix_spawn_file_actions_t *actions = &launch->actions;
    sigset_t none, all;

    sigemptyset(&none);
    sigfillset(&all);
    return posix_spawnattr_setflags(&launch->attributes, flags) == 0 &&
           posix_spawnattr_setsigmask(&launch->attributes, &none) == 0 &&
           posix_spawnattr_setsigdefault(&launch->attributes, &all) == 0 &&
           posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDWR, 0) == 0 &&
           posix_spawn_file_actions_adddup2(actions, STDIN_FILENO, STDOUT_FILENO) == 0 &&
           posix_spawn_file_actions_adddup2(actions, STDIN_FILENO, STDERR_FILENO) == 0 &&
           posix_spawn_file_actions_addclosefrom_np(actions, STDERR_FILENO + 1) == 0 &&
           posix_spawn_file_actions_addchdir_np(actions, "/") == 0;
}

/* The service works for all of the user's programs, so one program's own limits are not its. */
static void raise_soft_limits(void)
{
    static const int resources[] = {RLIMIT_AS,    RLIMIT_CPU,     RLIMIT_DATA,
                                    RLIMIT_FSIZE, RLIMIT_MEMLOCK, RLIMIT_NPROC};
    struct rlimit limit;

    for (size_t i = 0; i < sizeof(resources) / sizeof(resources[0]); i++)
        if (getrlimit(resources[i], &limit) == 0)
            setrlimit(resources[i], &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

/* Runs in a short-lived process that shares our memory, while the calling thread is suspended. */
static int run_starter(void *argument)
{
    struct launch *launch = argument;
    cpu_set_t cores;

    /* A worker pinned to one core must not pin the service there with it. */
    memset(&cores, 0xff, sizeof(cores));
    sched_setaffinity(0, sizeof(cores), &cores);
    raise_soft_limits();
    if (posix_spawn(&launch->service, launch->program, &launch->actions, &launch->attributes,
                    launch->arguments, launch->environment) != 0)
        launch->service = -1;
    return 0;
}

/*
 * Unlike fork, this copies no memory and runs none of the host's handlers. The starter has no exit
 * signal, so it raises no SIGCHLD and the host's wait calls do not see it.
 */
static void start_through_starter(struct launch *launch)
{
    sigset_t all, hosts;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &hosts);
    pid_t starter =
        clone(run_starter, launch->stack + sizeof(launch->stack), CLONE_VM | CLONE_VFORK, launch);
    if (starter > 0)
        waitpid(starter, NULL, __WALL);
    pthread_sigmask(SIG_SETMASK, &hosts, NULL);
}

pid_t og_autostart(const struct og_settings *settings)
{
    struct launch *launch = has_same_root() ? calloc(1, sizeof(*launch)) : NULL;

    if (launch == NULL)
        return -1;
    char *const arguments[] = {
        launch->program,           "--socket",    launch->socket,    "--backend",
        (char *)settings->backend, "--idle-exit", IDLE_EXIT_SECONDS, NULL,
    };
    _Static_assert(sizeof(arguments) == sizeof(launch->arguments), "room for each argument");
    memcpy(launch->arguments, arguments, sizeof(arguments));
    launch->service = -1;

    /* On Linux these two only clear their structures. */
    posix_spawn_file_actions_init(&launch->actions);
    posix_spawnattr_init(&launch->attributes);
    if (find_program(launch->program) && name_socket(settings->socket, launch->socket) &&
        detach_from_host(launch)) {
        choose_environment(launch);
        start_through_starter(launch);
    }
    posix_spawnattr_destroy(&launch->attributes);
    posix_spawn_file_actions_destroy(&launch->actions);

    pid_t service = launch->service;
    free(launch);
    return service;
}

bool og_process_has_ended(pid_t process)
{
    /* kill would take a zombie for alive, and in a container nothing may reap it. */
    struct pollfd watch = {(int)syscall(SYS_pidfd_open, process, 0), POLLIN, 0};

    if (watch.fd < 0)
        return errno == ESRCH || kill(process, 0) != 0;
    bool ended = poll(&watch, 1, 0) > 0;
    close(watch.fd);
    return ended;
}
