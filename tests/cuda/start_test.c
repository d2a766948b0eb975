/* What a failure to open CUDA says about trying again. The tests run in order, in one process. */
#include <dlfcn.h>
#include <string.h>

#include "kernels/backend.h"
#include "tests/support/suite.h"

static char note[2 * OG_BACKEND_TEXT_BYTES];

static void a_missing_driver_needs_no_new_process(void)
{
    void *installed = dlopen("libcuda.so.1", RTLD_LAZY);

    if (installed != NULL) {
        dlclose(installed);
        og_test_skip("an NVIDIA driver is installed");
        return;
    }
    CU_ASSERT_PTR_NULL(og_backend_open("cuda", 0, note));
    CU_ASSERT_PTR_NOT_NULL(strstr(note, "no NVIDIA driver"));
    CU_ASSERT_FALSE(og_backend_needs_new_process());
}

/* A library that is loaded answers to its own name, as if it had just been installed. */
static void a_driver_that_fails_to_start_needs_one(void)
{
    void *driver = dlopen(UNREADY_DRIVER, RTLD_LAZY);

    CU_ASSERT_PTR_NOT_NULL_FATAL(driver);
    if (dlopen("libcuda.so.1", RTLD_LAZY) != driver) {
        og_test_skip("the installed NVIDIA driver cannot be unloaded");
        return;
    }
    CU_ASSERT_PTR_NULL(og_backend_open("cuda", 0, note));
    CU_ASSERT_PTR_NOT_NULL(strstr(note, "looking for devices"));
    CU_ASSERT(og_backend_needs_new_process());

    CU_ASSERT_PTR_NULL(og_backend_open("none", 0, note));
    CU_ASSERT_FALSE(og_backend_needs_new_process());
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(a_missing_driver_needs_no_new_process),
        OG_TEST(a_driver_that_fails_to_start_needs_one),
    };

    return og_test_main("cuda_start", tests, OG_COUNT(tests));
}
