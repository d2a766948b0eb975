/* CPU quotas, read from made-up /proc and /sys trees. */
#include <fcntl.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cores.h"
#include "tests/support/suite.h"

struct file {
    const char *path, *text;
};

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void write_file(const char *root, struct file file)
{
    char path[256];

    snprintf(path, sizeof(path), "%s/%s", root, file.path);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *stream = fopen(path, "w");
    CU_ASSERT_FATAL(stream != NULL);
    fputs(file.text, stream);
    fclose(stream);
}

static void the_tightest_quota_on_the_way_up_counts(void)
{
    static const struct {
        double cores;
        struct file files[4];
    } cases[] = {
        {0, {{0}}},
        {0, {{"proc/self/cgroup", "0::/a\n"}, {"sys/fs/cgroup/a/cpu.max", "max 100000\n"}}},
        {0.5, {{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "50000 100000\n"}}},
        {1.5,
         {{"proc/self/cgroup", "0::/pod/a:b\n"},
          {"sys/fs/cgroup/pod/a:b/cpu.max", "400000 100000\n"},
          {"sys/fs/cgroup/pod/cpu.max", "75000 50000\n"},
          {"sys/fs/cgroup/cpu.max", "200000 100000\n"}}},
        /* Version 1 in Docker, which shows the host's name for a group that is mounted as the top.
         */
        {2,
         {{"proc/self/cgroup", "5:cpuset:/x\n4:cpu,cpuacct:/docker/1f\n0::/\n"},
          {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n"},
          {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}},
        {0,
         {{"proc/self/cgroup", "4:cpu:/\n"},
          {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n"},
          {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}},
        {0, {{"proc/self/cgroup", "\n0\n0:\n0::"}, {"sys/fs/cgroup/cpu.max", "5 0"}}},
    };

    for (size_t i = 0; i < OG_COUNT(cases); i++) {
        char root[] = "/tmp/og-cores-XXXXXX";
        CU_ASSERT_FATAL(mkdtemp(root) != NULL);
        for (size_t j = 0; j < OG_COUNT(cases[i].files) && cases[i].files[j].path != NULL; j++)
            write_file(root, cases[i].files[j]);
        CU_ASSERT_DOUBLE_EQUAL(og_cgroup_quota(root), cases[i].cores, 1e-9);
        nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    }
}

static void affinity_limits_the_count(void)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CU_ASSERT(sched_setaffinity(0, sizeof(one), &one) == 0);
    CU_ASSERT(og_core_count() == 1);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(the_tightest_quota_on_the_way_up_counts),
        OG_TEST(affinity_limits_the_count),
    };

    return og_test_main("service/cores", tests, OG_COUNT(tests));
}
