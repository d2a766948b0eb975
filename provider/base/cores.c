#include "base/cores.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The number at the start of a group's file, and through `second` the one after it. 0 if none. */
static double read_numbers(const char *group, const char *name, double *second)
{
    char *path = NULL, line[64] = "", *rest = NULL;
    FILE *file = asprintf(&path, "%s/%s", group, name) > 0 ? fopen(path, "re") : NULL;

    free(path);
    if (file != NULL) {
        if (fgets(line, sizeof(line), file) == NULL)
            line[0] = '\0';
        fclose(file);
    }
    double first = strtod(line, &rest);
    *second = strtod(rest, NULL);
    return first;
}

static double quota_of(const char *group, bool is_version_2)
{
    double period = 0, unused = 0;
    double quota = read_numbers(group, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", &period);

    if (quota > 0 && !is_version_2)
        period = read_numbers(group, "cpu.cfs_period_us", &unused);
    return quota > 0 && period > 0 ? quota / period : 0;
}

static double tighter(double a, double b)
{
    return a == 0 || (b != 0 && b < a) ? b : a;
}

/* A container may see the host's name for its group, but have that group mounted as the top. */
static double quota_up_from(const char *root, const char *name, bool is_version_2)
{
    char *group = NULL;
    int length = asprintf(&group, "%s/sys/fs/cgroup%s%s", root, is_version_2 ? "" : "/cpu", name);
    double quota = 0;

    if (length < 0)
        return 0;
    char *below_top = group + length - strlen(name);
    for (char *end = group + length; end != NULL; end = strrchr(below_top, '/')) {
        *end = '\0';
        quota = tighter(quota, quota_of(group, is_version_2));
    }
    free(group);
    return quota;
}

static bool lists_cpu(char *controllers)
{
    for (const char *each; (each = strsep(&controllers, ",")) != NULL;)
        if (strcmp(each, "cpu") == 0)
            return true;
    return false;
}

double og_cgroup_quota(const char *root)
{
    char *path = NULL, *line = NULL;
    FILE *groups = asprintf(&path, "%s/proc/self/cgroup", root) > 0 ? fopen(path, "re") : NULL;
    size_t capacity = 0;
    double quota = 0;

    free(path);
    if (groups == NULL)
        return 0;
    /* Each line is ID:CONTROLLERS:NAME, and version 2 lists no controllers. */
    while (getline(&line, &capacity, groups) > 0) {
        char *name = line;
        name[strcspn(name, "\n")] = '\0';
        strsep(&name, ":");
        char *controllers = strsep(&name, ":");
        bool is_version_2 = name != NULL && controllers[0] == '\0';
        if (name != NULL && (is_version_2 || lists_cpu(controllers)))
            quota = tighter(quota, quota_up_from(root, name, is_version_2));
    }
    free(line);
    fclose(groups);
    return quota;
}

static double remembered_quota(void)
{
    static _Atomic double quota = -1;

    if (quota < 0)
        quota = og_cgroup_quota("");
    return quota;
}

static unsigned cores_by_affinity(void)
{
    cpu_set_t allowed;
    /* The call fails only where there are more cores than the set can name. */
    long count = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);

    return count > 0 ? (unsigned)count : 1;
}

unsigned og_core_count(void)
{
    unsigned cores = cores_by_affinity();
    double quota = remembered_quota();

    if (quota == 0 || quota >= cores)
        return cores;
    return (unsigned)quota + (quota > (unsigned)quota);
}

bool og_cores_are_rationed(void)
{
    return remembered_quota() != 0 && remembered_quota() < cores_by_affinity();
}
