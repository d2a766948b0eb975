#include "tests/support/suite.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <CUnit/Basic.h>

/* Opened before main, because some tests change their user, root or environment. */
static FILE *skips;

__attribute__((constructor)) static void open_skips(void)
{
    const char *path = getenv("OSSL_GPU_TEST_SKIPS");

    if (path != NULL)
        skips = fopen(path, "ae");
}

static void note_skip(const char *test, const char *reason)
{
    printf("skipped: %s ... ", reason);
    if (skips == NULL)
        return;
    fprintf(skips, "%s, %s: %s\n", program_invocation_short_name, test, reason);
    if (fflush(skips) != 0)
        err(EXIT_FAILURE, "cannot note a skipped test");
}

void og_test_skip(const char *reason)
{
    note_skip(CU_get_current_test()->pName, reason);
}

int og_test_skip_program(const char *reason)
{
    note_skip("every test", reason);
    putchar('\n');
    return OG_TEST_SKIPPED;
}

bool og_test_root_or_skip(void)
{
    if (geteuid() != 0)
        og_test_skip("needs root");
    return geteuid() == 0;
}

int og_test_main(const char *suite, const struct og_test *tests, size_t count)
{
    const char *only = getenv("OSSL_GPU_TEST_ONLY");

    if (CU_initialize_registry() != CUE_SUCCESS)
        return EXIT_FAILURE;
    CU_pSuite registered = CU_add_suite(suite, NULL, NULL);
    for (size_t i = 0; i < count; i++)
        if (only == NULL || strstr(tests[i].name, only) != NULL)
            CU_add_test(registered, tests[i].name, tests[i].run);

    CU_basic_set_mode(CU_BRM_VERBOSE);
    CU_basic_run_tests();
    bool passed = CU_get_number_of_asserts() > 0 && CU_get_number_of_failure_records() == 0;
    CU_cleanup_registry();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

bool og_test_is_full(void)
{
    return getenv("OSSL_GPU_TEST_FULL") != NULL;
}

/* SplitMix64. */
uint64_t og_test_random(uint64_t *seed)
{
    *seed += 0x9e3779b97f4a7c15;
    uint64_t mixed = (*seed ^ (*seed >> 30)) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
    return mixed ^ (mixed >> 31);
}

void og_test_random_bytes(uint64_t *seed, uint8_t *bytes, size_t length)
{
    for (size_t done = 0; done < length; done += sizeof(uint64_t)) {
        uint64_t word = og_test_random(seed);
        memcpy(bytes + done, &word, length - done < sizeof(word) ? length - done : sizeof(word));
    }
}
