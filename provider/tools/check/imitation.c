#include "tools/check/imitation.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <paths.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tools/check/scratch.h"
#include "tools/status/text.h"

static bool has_same_ids(const struct og_running_process *a, const struct og_running_process *b)
{
    return a->user == b->user && a->group == b->group && og_equal(a->groups, b->groups);
}

bool og_processes_are_alike(const struct og_running_process *a, const struct og_running_process *b)
{
    static const char *const places[] = {"root", "ns/mnt", "ns/net", "ns/user"};
    bool alike = has_same_ids(a, b);

    for (size_t i = 0; alike && i < sizeof(places) / sizeof(places[0]); i++)
        alike = og_processes_share(a->pid, b->pid, places[i]);
    return alike;
}

static int open_in_proc(pid_t pid, const char *name, int flags)
{
    return open(og_format("/proc/%d/%s", (int)pid, name), flags | O_CLOEXEC);
}

/* The capabilities stay, because a user namespace may have to be entered next. */
static bool take_ids(uid_t user, gid_t group, const char *others)
{
    gid_t *groups = og_scratch(strlen(others) * sizeof(*groups));
    size_t count = 0;

    for (char *at = (char *)others; *(at += strspn(at, " ")) != '\0';)
        groups[count++] = strtoul(at, &at, 10);
    return prctl(PR_SET_SECUREBITS, (unsigned long)SECBIT_NO_SETUID_FIXUP) == 0 &&
           setgroups(count, groups) == 0 && setresgid(group, group, group) == 0 &&
           setresuid(user, user, user) == 0 && prctl(PR_SET_SECUREBITS, 0UL) == 0;
}

static bool keep_capabilities(uint64_t kept)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct halves[_LINUX_CAPABILITY_U32S_3] = {0};

    if (syscall(SYS_capget, &header, halves) != 0)
        return false;
    for (size_t i = 0; i < _LINUX_CAPABILITY_U32S_3; i++, kept >>= 32)
        halves[i].inheritable = halves[i].effective = halves[i].permitted &= (uint32_t)kept;
    return syscall(SYS_capset, &header, halves) == 0;
}

bool og_take_identity(const struct og_identity *identity)
{
    if (identity == NULL)
        return true;
    setsid();
    bool done = clearenv() == 0 && setenv("PATH", _PATH_STDPATH, 1) == 0 &&
                take_ids(identity->user, identity->group, identity->groups) &&
                keep_capabilities(identity->capabilities);
    for (unsigned long each = 0; done && each <= CAP_LAST_CAP; each++)
        if ((identity->capabilities >> each & 1) != 0)
            done = prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, each, 0UL, 0UL) == 0;
    return done;
}

static void take_size_limit(pid_t pid)
{
    const char *limits = og_read_process_file(pid, "limits", NULL);
    const char *size_limit = limits != NULL ? strstr(limits, "Max file size") : NULL;
    char *end = NULL;
    const rlim_t size =
        size_limit != NULL ? strtoull(size_limit + strlen("Max file size"), &end, 10) : 0;

    if (end != NULL && end > size_limit + strlen("Max file size"))
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){size, size});
}

/* Each would lead out of the place that has been entered. */
static void close_all(const int *descriptors, size_t count)
{
    const int error = errno;

    for (size_t i = 0; i < count; i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    errno = error;
}

/* Everything is opened first, because /proc may be another one afterwards. */
static const char *imitate(const struct og_running_process *process, bool is_whole)
{
    const pid_t pid = process->pid;
    const struct og_running_process *self = og_inspect_process(getpid());
    const bool shares_network = og_processes_share(pid, getpid(), "ns/net");
    const bool shares_mounts = og_processes_share(pid, getpid(), "ns/mnt");
    const bool shares_users = og_processes_share(pid, getpid(), "ns/user");
    const bool shares_root = shares_mounts && og_processes_share(pid, getpid(), "root");
    const int network = open_in_proc(pid, "ns/net", O_RDONLY);
    const int mounts = open_in_proc(pid, "ns/mnt", O_RDONLY);
    const int users = open_in_proc(pid, "ns/user", O_RDONLY);
    const int root = open_in_proc(pid, "root", O_PATH);
    const int folder = open_in_proc(pid, "cwd", O_PATH);
    const int opened[] = {network, mounts, users, root, folder};
    const char *obstacle = NULL;

    if (is_whole && !shares_network && setns(network, CLONE_NEWNET) != 0)
        obstacle = "network namespace";
    else if (!shares_mounts && setns(mounts, CLONE_NEWNS) != 0)
        obstacle = "mount namespace";
    else if (is_whole && !shares_root && (fchdir(root) != 0 || chroot(".") != 0))
        obstacle = "root folder";
    else if (fchdir(folder) != 0 && chdir("/") != 0)
        obstacle = "working folder";
    else if (self == NULL || (!has_same_ids(self, process) &&
                              !take_ids(process->user, process->group, process->groups)))
        obstacle = "user and groups";
    else if (!shares_users && setns(users, CLONE_NEWUSER) != 0)
        obstacle = "user namespace";
    else if (!keep_capabilities(process->capabilities))
        obstacle = "capabilities";
    close_all(opened, sizeof(opened) / sizeof(opened[0]));
    return obstacle;
}

const char *og_imitate_process(const struct og_running_process *process)
{
    take_size_limit(process->pid);
    return imitate(process, true);
}

const char *og_imitate_reader(const struct og_running_process *process)
{
    return imitate(process, false);
}

struct og_visit og_visit_mounts(pid_t pid)
{
    struct og_visit visit = {-1, -1, -1};

    if (og_processes_share(pid, getpid(), "ns/mnt"))
        return visit;
    int theirs = open_in_proc(pid, "ns/mnt", O_RDONLY);
    visit = (struct og_visit){open_in_proc(getpid(), "ns/mnt", O_RDONLY),
                              open_in_proc(getpid(), "root", O_PATH),
                              open_in_proc(getpid(), "cwd", O_PATH)};
    if (visit.mounts < 0 || visit.root < 0 || setns(theirs, CLONE_NEWNS) != 0) {
        close_all(&visit.mounts, 1);
        visit.mounts = -1;
    }
    close_all(&theirs, 1);
    return visit;
}

void og_end_visit(const struct og_visit *visit)
{
    if (visit->mounts >= 0 && (setns(visit->mounts, CLONE_NEWNS) != 0 || fchdir(visit->root) != 0 ||
                               chroot(".") != 0 || fchdir(visit->folder) != 0))
        exit(og_complain("cannot return from the process's mount namespace", EXIT_FAILURE));
    close_all((const int[]){visit->mounts, visit->root, visit->folder}, 3);
}
