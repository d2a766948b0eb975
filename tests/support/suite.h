/* What every C test program shares. */
#ifndef OG_TESTS_SUITE_H
#define OG_TESTS_SUITE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <CUnit/CUnit.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The exit status that CTest reports as a skip. */
enum {
    OG_TEST_SKIPPED = 77
};

struct og_test {
    const char *name;
    void (*run)(void);
};

/* clang-format off */
#define OG_TEST(function) {#function, function}
/* clang-format on */
#define OG_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Returns the exit status. OSSL_GPU_TEST_ONLY keeps the tests whose names contain its value. */
int og_test_main(const char *suite, const struct og_test *tests, size_t count);

/* Notes that the running test leaves something out, for the list at the end of CTest's output. */
void og_test_skip(const char *reason);
/* The same for a whole program, from main. Returns the exit status. */
int og_test_skip_program(const char *reason);
/* Whether this is root. If not, the running test is noted as skipped. */
bool og_test_root_or_skip(void);

/* Whether the slow cases are wanted: OSSL_GPU_TEST_FULL is set. */
bool og_test_is_full(void);

/* A repeatable stream of test data, advanced through `seed`. */
uint64_t og_test_random(uint64_t *seed);
void og_test_random_bytes(uint64_t *seed, uint8_t *bytes, size_t length);

#ifdef __cplusplus
}
#endif

#endif
