/* Whatever happens to the cache of compiled programs, the right program runs. */
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/opencl/cache.h"
#include "kernels/opencl/program.h"
#include "kernels/opencl/queue.h"
#include "tests/support/suite.h"

enum {
    OTHER_USER = 65534,
};

static const char seven[] = "__kernel void answer(__global uchar *out) { *out = 7 + EXTRA; }";
static const char nine[] = "__kernel void answer(__global uchar *out) { *out = 9 + EXTRA; }";
static const uint8_t key[OG_CL_CACHE_KEY_BYTES] = {1};
static const uint8_t content[] = "a compiled program";

static struct og_cl_device opened;
static char root[] = "/tmp/ossl-gpu-cache-XXXXXX";
static char entry[PATH_MAX];

/* Makes a new home the working directory. */
static void move_home(void)
{
    char home[PATH_MAX];

    snprintf(home, sizeof(home), "%s/XXXXXX", root);
    CU_ASSERT_FATAL(mkdtemp(home) != NULL && chdir(home) == 0);
    setenv("HOME", home, 1);
    unsetenv("XDG_CACHE_HOME");
}

/* Leaves the first one's path in `entry`. */
static size_t count_entries(void)
{
    glob_t found;

    if (glob(".cache/ossl-gpu/*", 0, NULL, &found) != 0)
        return 0;
    size_t count = found.gl_pathc;
    snprintf(entry, sizeof(entry), "%s", found.gl_pathv[0]);
    globfree(&found);
    return count;
}

static bool hits(void)
{
    size_t bytes = 0;
    uint8_t *found = og_cl_cache_read(key, &bytes);
    bool hit = found != NULL;

    CU_ASSERT(!hit || (bytes == sizeof(content) && memcmp(found, content, bytes) == 0));
    free(found);
    return hit;
}

static void store(void)
{
    og_cl_cache_write(key, content, sizeof(content));
    CU_ASSERT(hits());
    CU_ASSERT_EQUAL_FATAL(count_entries(), 1);
}

static void flip_bit(off_t place)
{
    int file = open(entry, O_RDWR);
    uint8_t byte = 0;

    CU_ASSERT_EQUAL(pread(file, &byte, 1, place), 1);
    byte ^= 1 << place % 8;
    CU_ASSERT_EQUAL(pwrite(file, &byte, 1, place), 1);
    close(file);
}

static void damage_is_a_miss(void)
{
    struct stat status;

    move_home();
    CU_ASSERT_FALSE(hits());
    store();
    CU_ASSERT_FATAL(stat(entry, &status) == 0);
    for (off_t place = 0; place < status.st_size; place++) {
        flip_bit(place);
        CU_ASSERT_FALSE(hits());
        store();
        CU_ASSERT(truncate(entry, place) == 0 && !hits());
        store();
    }
}

static void only_private_files_are_trusted(void)
{
    const char *const paths[] = {entry, ".cache/ossl-gpu"};

    move_home();
    store();
    for (size_t i = 0; i < OG_COUNT(paths); i++) {
        for (mode_t bit = S_IXOTH; bit <= S_IRGRP; bit *= 2)
            CU_ASSERT(chmod(paths[i], S_IRWXU | bit) == 0 && !hits());
        CU_ASSERT(chmod(paths[i], S_IRWXU) == 0 && hits());

        if (chown(paths[i], OTHER_USER, -1) != 0) {
            og_test_skip("giving a file to another owner needs root");
            continue;
        }
        CU_ASSERT_FALSE(hits());
        CU_ASSERT(chown(paths[i], geteuid(), -1) == 0 && hits());
    }
}

static void links_and_pipes_are_misses(void)
{
    move_home();
    store();
    CU_ASSERT(rename(entry, "moved") == 0 && symlink("../../moved", entry) == 0 && !hits());
    CU_ASSERT(unlink(entry) == 0 && mkfifo(entry, S_IRWXU) == 0 && !hits());
    store();
    CU_ASSERT(rename(".cache/ossl-gpu", ".cache/moved") == 0 &&
              symlink("moved", ".cache/ossl-gpu") == 0 && !hits());
}

static void failed_writes_leave_nothing(void)
{
    move_home();
    store();
    CU_ASSERT(unlink(entry) == 0 && mkdir(entry, S_IRWXU) == 0);
    og_cl_cache_write(key, content, sizeof(content));
    CU_ASSERT(count_entries() == 1 && rmdir(entry) == 0);

    CU_ASSERT_EQUAL(chmod(".cache/ossl-gpu", S_IRWXU | S_IRWXG), 0);
    og_cl_cache_write(key, content, sizeof(content));
    CU_ASSERT_EQUAL(count_entries(), 0);
}

/* Runs the program, and returns whether it came from the cache. */
static bool answers(const char *source, const char *defines, uint8_t expected)
{
    struct og_cl_device device = opened;
    struct og_cl_queue queue = {0};
    char why_not[OG_BACKEND_TEXT_BYTES];

    device.program = NULL;
    device.defines = defines;
    CU_ASSERT_FATAL(og_cl_program_build(&device, source, true, why_not));
    device.kernels[0] = device.cl.CreateKernel(device.program, "answer", NULL);
    CU_ASSERT(og_cl_queue_open(&queue, &device, 4, 4) && og_cl_queue_warm_up(&queue, 0, 1) &&
              og_cl_queue_copy_out(&queue, 0, queue.staging, 1) &&
              device.cl.Finish(queue.commands) == CL_SUCCESS && queue.staging[0] == expected);
    og_cl_queue_close(&queue);
    device.cl.ReleaseKernel(device.kernels[0]);
    device.cl.ReleaseProgram(device.program);
    return device.was_cached;
}

static void programs_are_compiled_once(void)
{
    move_home();
    for (int round = 0; round < 2; round++) {
        CU_ASSERT_EQUAL(answers(seven, "-DEXTRA=0", 7), round);
        CU_ASSERT_EQUAL(answers(seven, "-DEXTRA=1", 8), round);
        CU_ASSERT_EQUAL(answers(nine, "-DEXTRA=0", 9), round);
    }
    CU_ASSERT_EQUAL(count_entries(), 3);
}

static void a_bad_cache_costs_a_compile(void)
{
    move_home();
    CU_ASSERT_FALSE(answers(seven, "-DEXTRA=0", 7));
    CU_ASSERT_EQUAL_FATAL(count_entries(), 1);
    flip_bit(100);
    CU_ASSERT_FALSE(answers(seven, "-DEXTRA=0", 7));
    CU_ASSERT_TRUE(answers(seven, "-DEXTRA=0", 7));

    setenv("XDG_CACHE_HOME", "/dev/null", 1);
    CU_ASSERT_FALSE(answers(seven, "-DEXTRA=0", 7));
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(damage_is_a_miss),           OG_TEST(only_private_files_are_trusted),
        OG_TEST(links_and_pipes_are_misses), OG_TEST(failed_writes_leave_nothing),
        OG_TEST(programs_are_compiled_once), OG_TEST(a_bad_cache_costs_a_compile),
    };
    char why_not[OG_BACKEND_TEXT_BYTES];

    if (!og_cl_device_open(&opened, 0, true, why_not))
        return og_test_skip_program(why_not);
    if (mkdtemp(root) == NULL)
        return EXIT_FAILURE;

    int status = og_test_main("opencl_cache", tests, OG_COUNT(tests));
    og_cl_device_close(&opened);
    nftw(root, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    return status;
}
