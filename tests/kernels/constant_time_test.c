/*
 * Runs under Valgrind's memcheck, which reports a branch or an address that depends on undefined
 * memory. With secrets marked undefined, a clean run shows the compiled code has neither.
 */
#include <stdio.h>

#include <valgrind/memcheck.h>

#include "kernels/common/aes.h"
#include "kernels/common/constant_time.h"
#include "kernels/common/montgomery.h"
#include "tests/support/suite.h"

enum {
    WORDS = 33
};

static uint32_t a[WORDS], b[WORDS], result[2 * WORDS], remainder_words[WORDS];

static void draw_secrets(void)
{
    uint64_t seed = 1;

    og_test_random_bytes(&seed, (uint8_t *)a, sizeof(a));
    og_test_random_bytes(&seed, (uint8_t *)b, sizeof(b));
    b[0] |= 1;
    VALGRIND_MAKE_MEM_UNDEFINED(a, sizeof(a));
    VALGRIND_MAKE_MEM_UNDEFINED(b, sizeof(b));
}

static void arithmetic_hides_its_operands(void)
{
    unsigned before = VALGRIND_COUNT_ERRORS;

    draw_secrets();
    result[0] = og_ct_select(og_ct_mask_if_equal(a, b, WORDS), a[0], b[0]);
    result[1] = og_ct_mask_if_word(a, WORDS, b[0]);
    og_ct_subtract(result, a, b, WORDS);
    og_ct_subtract_word(result, a, WORDS, b[0]);
    og_ct_multiply(result, a, WORDS, b, WORDS);
    og_ct_divide(result, remainder_words, a, WORDS, b, WORDS / 2);
    og_montgomery_radix_squared(result, b, WORDS, 1);
    og_aes_expand_key(result, (const uint8_t *)a);
    CU_ASSERT_EQUAL(VALGRIND_COUNT_ERRORS, before);
}

static void a_deliberate_leak_is_reported(void)
{
    static volatile uint32_t table[4];
    unsigned before = VALGRIND_COUNT_ERRORS;

    draw_secrets();
    table[a[0] % OG_COUNT(table)] = 1;
    CU_ASSERT(VALGRIND_COUNT_ERRORS > before);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(arithmetic_hides_its_operands),
        OG_TEST(a_deliberate_leak_is_reported),
    };

    if (!RUNNING_ON_VALGRIND)
        return og_test_skip_program("not running under Valgrind");
    return og_test_main("constant_time", tests, OG_COUNT(tests));
}
