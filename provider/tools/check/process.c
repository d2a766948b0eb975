#include "tools/check/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "tools/check/scratch.h"

enum {
    /* In /proc/PID/stat, as proc(5) numbers them. */
    STAT_NAME = 2,
    STAT_PARENT = 4,
    STAT_TERMINAL = 7,
    STAT_FLAGS = 9,
    STAT_START_TIME = 22,
    STAT_STACK = 28,
    FORKED_WITHOUT_EXEC = 0x40,

    MOST_VARIABLES = 4096,
    MOST_VARIABLE_BYTES = 8192,
};

const char *og_read_process_file(pid_t pid, const char *name, size_t *length)
{
    return og_read_file(og_format("/proc/%d/%s", (int)pid, name), length);
}

const char *og_process_link(pid_t pid, const char *name)
{
    char *target = og_scratch(PATH_MAX);

    return readlink(og_format("/proc/%d/%s", (int)pid, name), target, PATH_MAX - 1) > 0 ? target
                                                                                        : "/";
}

bool og_processes_share(pid_t a, pid_t b, const char *name)
{
    return og_same_file(og_format("/proc/%d/%s", (int)a, name),
                        og_format("/proc/%d/%s", (int)b, name));
}

/* 0 if `stat` is NULL. */
static unsigned long long stat_number(const char *stat, int field)
{
    const char *at = stat != NULL ? strrchr(stat, ')') : NULL;

    for (int i = STAT_NAME; i < field && at != NULL; i++)
        at = strchr(at + 1, ' ');
    return at != NULL ? strtoull(at, NULL, 10) : 0;
}

/* The kernel escapes a line break in the name, so no line can be forged. */
static const char *status_line(const char *status, const char *label)
{
    const char *line = strstr(status, og_format("\n%s:\t", label));

    line = line != NULL ? strchr(line, '\t') + 1 : "";
    return og_format("%.*s", (int)strcspn(line, "\n"), line);
}

static unsigned effective_id(const char *ids)
{
    return strtoul(ids + strcspn(ids, "\t"), NULL, 10);
}

struct og_running_process *og_inspect_process(pid_t pid)
{
    const char *name = og_read_process_file(pid, "comm", NULL);
    const char *stat = og_read_process_file(pid, "stat", NULL);
    const char *status = og_read_process_file(pid, "status", NULL);
    struct timespec since_boot = {0};

    if (name == NULL || stat == NULL || status == NULL)
        return NULL;
    clock_gettime(CLOCK_BOOTTIME, &since_boot);
    struct og_running_process *process = og_scratch(sizeof(*process));
    *process = (struct og_running_process){
        .pid = pid,
        .parent = (pid_t)stat_number(stat, STAT_PARENT),
        .name = og_format("%.*s", (int)strlen(name) - 1, name),
        .user = effective_id(status_line(status, "Uid")),
        .group = effective_id(status_line(status, "Gid")),
        .groups = status_line(status, "Groups"),
        .capabilities = strtoull(status_line(status, "CapEff"), NULL, 16),
        .has_seccomp_filter = strtol(status_line(status, "Seccomp"), NULL, 10) != 0,
        .has_terminal = stat_number(stat, STAT_TERMINAL) != 0,
        .started = time(NULL) - since_boot.tv_sec +
                   (time_t)stat_number(stat, STAT_START_TIME) / sysconf(_SC_CLK_TCK),
    };
    return process;
}

/* Also if the parent has since executed its program anew, as HAProxy's master does. */
static bool is_worker_of(pid_t child, pid_t parent)
{
    const char *stat = og_read_process_file(child, "stat", NULL);

    return (pid_t)stat_number(stat, STAT_PARENT) == parent &&
           (stat_number(stat, STAT_FLAGS) & FORKED_WITHOUT_EXEC) != 0 &&
           og_processes_share(child, parent, "exe");
}

static unsigned long long stack_address(pid_t pid)
{
    return stat_number(og_read_process_file(pid, "stat", NULL), STAT_STACK);
}

const struct og_running_process *og_process_family(struct og_running_process *process)
{
    struct og_running_process *first = process;
    DIR *all = opendir("/proc");

    for (const struct dirent *entry; all != NULL && (entry = readdir(all)) != NULL;) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct og_running_process *child =
            pid > 0 && is_worker_of(pid, process->pid) ? og_inspect_process(pid) : NULL;
        if (child != NULL) {
            child->next = first;
            first = child;
        }
    }
    if (all != NULL)
        closedir(all);
    return first;
}

/* A fork keeps the stack's address, and executing anew does not. */
const struct og_running_process *og_process_origin(const struct og_running_process *process)
{
    for (const struct og_running_process *parent;
         is_worker_of(process->pid, process->parent) &&
         stack_address(process->pid) == stack_address(process->parent) &&
         (parent = og_inspect_process(process->parent)) != NULL;)
        process = parent;
    return process;
}

/* False if its memory cannot be read. */
static bool add_present_variables(pid_t pid, uintptr_t address, char **variables, size_t *count)
{
    int memory = open(og_format("/proc/%d/mem", (int)pid), O_RDONLY | O_CLOEXEC);
    char text[MOST_VARIABLE_BYTES];
    uintptr_t list = 0, entry = 0;
    bool readable = pread(memory, &list, sizeof(list), (off_t)address) == sizeof(list);

    for (; list != 0 && *count < MOST_VARIABLES &&
           pread(memory, &entry, sizeof(entry), (off_t)list) == sizeof(entry) && entry != 0;
         list += sizeof(entry)) {
        ssize_t length = pread(memory, text, sizeof(text), (off_t)entry);
        variables[(*count)++] = og_format("%.*s", length > 0 ? (int)length : 0, text);
    }
    if (memory >= 0)
        close(memory);
    return readable;
}

/* False if the program has written its title over them, as nginx and many other servers do. */
static bool add_first_variables(pid_t pid, char **variables, size_t *count)
{
    size_t length = 0;
    char *all = (char *)og_read_process_file(pid, "environ", &length);

    for (const char *each = all; each != NULL && each < all + length; each += strlen(each) + 1)
        if (strchr(each, '=') == NULL)
            return false;
    for (char *each = all; each != NULL && each < all + length && *count < MOST_VARIABLES;
         each += strlen(each) + 1)
        variables[(*count)++] = each;
    return all != NULL;
}

/* OpenSSL read them at some time in between, so both count. getenv takes the first that matches. */
char **og_process_environment(pid_t pid, uintptr_t address)
{
    char **variables = og_scratch((MOST_VARIABLES + 1) * sizeof(*variables));
    size_t count = 0;
    bool has_present = address != 0 && add_present_variables(pid, address, variables, &count);
    bool has_first = add_first_variables(pid, variables, &count);

    return has_present || has_first ? variables : NULL;
}

bool og_process_has_option(pid_t pid, const char *option, const char *value)
{
    size_t length = 0;
    const char *all = og_read_process_file(pid, "cmdline", &length);
    const char *previous = NULL;

    for (const char *each = all; each != NULL && each < all + length; each += strlen(each) + 1) {
        if (og_equal(previous, option) && og_equal(each, value))
            return true;
        previous = each;
    }
    return false;
}

/* As og_trusts_own_user. Root owns the files in /proc of a process that is not dumpable. */
bool og_process_trusts_own_user(const struct og_running_process *process)
{
    size_t length = 0;
    const ElfW(auxv_t) *vector = (const void *)og_read_process_file(process->pid, "auxv", &length);
    struct stat status;
    bool has_changed = vector == NULL;

    for (size_t i = 0; vector != NULL && i < length / sizeof(*vector); i++)
        has_changed |= (vector[i].a_type == AT_EUID && vector[i].a_un.a_val != process->user) ||
                       (vector[i].a_type == AT_SECURE && vector[i].a_un.a_val != 0);
    return !has_changed && stat(og_format("/proc/%d/status", (int)process->pid), &status) == 0 &&
           status.st_uid == process->user;
}

/* A command that was typed may sit in the group of the service that let its user in. */
const char *og_process_unit(const struct og_running_process *process)
{
    const struct og_running_process *origin = og_process_origin(process);
    const struct og_running_process *parent = og_inspect_process(origin->parent);
    const char *groups = og_read_process_file(process->pid, "cgroup", NULL);
    const char *slice = groups != NULL ? strstr(groups, ":/system.slice/") : NULL;
    const char *end = slice != NULL ? strstr(slice, ".service") : NULL;

    if (end == NULL || origin->has_terminal || parent == NULL ||
        (parent->pid != 1 && parent->parent != 1))
        return NULL;
    const char *name = (const char *)memrchr(slice, '/', end - slice) + 1;
    return og_format("%.*s.service", (int)(end - name), name);
}
