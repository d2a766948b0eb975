/* The benchmarks notice wrong results, and their percentiles are right. */
#include <stdlib.h>
#include <string.h>

#include "tests/bench/backend/pool.h"
#include "tests/support/suite.h"
#include "tools/bench/histogram.h"
#include "tools/bench/keys.h"

static void percentiles_are_at_most_one_percent_high(void)
{
    enum {
        TIMES = 200
    };
    static struct og_histogram even, odd;
    uint64_t seed = 1;

    for (int scale = 0; scale <= 56; scale += 2) {
        uint64_t times[TIMES], time = 0;

        memset(&even, 0, sizeof(even));
        memset(&odd, 0, sizeof(odd));
        for (size_t i = 0; i < TIMES; i++) {
            times[i] = time += og_test_random(&seed) % ((UINT64_C(1) << scale) + 1);
            og_histogram_add(i % 2 == 0 ? &even : &odd, time);
        }
        og_histogram_merge(&even, &odd);
        for (unsigned percent = 1; percent <= 100; percent++) {
            uint64_t exact = times[TIMES * percent / 100 - 1];
            uint64_t found = og_histogram_percentile(&even, percent);
            CU_ASSERT(found >= exact && found - exact <= exact / 100);
        }
    }
}

static void a_pool_counts_each_wrong_result_and_verdict(void)
{
    uint8_t results[] = {1, 2, 3, 4, 5, 6};
    uint8_t output[] = {5, 6, 1, 2, 3, 4, 5, 6};
    uint8_t verdicts[] = {OG_VERDICT_GOOD, OG_VERDICT_GOOD, OG_VERDICT_GOOD, OG_VERDICT_GOOD};
    const struct og_pool pool = {.stride = 2, .entries = 3, .results = results};
    const struct og_batch batch = {.stride = 2, .output = output, .verdicts = verdicts};

    CU_ASSERT_EQUAL(og_pool_count_wrong(&pool, &batch, 5, 4), 0);
    CU_ASSERT_EQUAL(og_pool_count_wrong(&pool, &batch, 6, 4), 4);
    output[7] ^= 1;
    CU_ASSERT_EQUAL(og_pool_count_wrong(&pool, &batch, 5, 4), 1);
    verdicts[0] = OG_VERDICT_CHECK_FAILED;
    CU_ASSERT_EQUAL(og_pool_count_wrong(&pool, &batch, 5, 4), 2);
}

static void check_key(const struct og_bench_keys *set, size_t index)
{
    EVP_PKEY *key = og_bench_key_import(NULL, &set->keys[index]);
    EVP_PKEY_CTX *context = og_bench_context_new(NULL, key, set->operation);
    struct og_bench_sample sample = set->keys[index].samples[1];

    CU_ASSERT_EQUAL(EVP_PKEY_get_bits(key), (int)set->bits);
    for (size_t other = 0; other < set->count; other++)
        CU_ASSERT_EQUAL(og_bench_operate(context, set->operation, &set->keys[other].samples[1]),
                        other == index);
    sample.message[OG_BENCH_MESSAGE_BYTES - 1] ^= 1;
    CU_ASSERT_FALSE(og_bench_operate(context, set->operation, &sample));
    EVP_PKEY_CTX_free(context);
    EVP_PKEY_free(key);
}

static void each_generated_key_accepts_only_its_own_results(void)
{
    for (unsigned operation = OG_BENCH_SIGN; operation <= OG_BENCH_DECRYPT; operation++) {
        struct og_bench_keys set;

        CU_ASSERT_PTR_NULL_FATAL(og_bench_keys_generate(&set, operation, 1024 + operation, 5));
        for (size_t i = 0; i < set.count; i++)
            check_key(&set, i);
        og_bench_keys_free(&set);
    }
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(percentiles_are_at_most_one_percent_high),
        OG_TEST(a_pool_counts_each_wrong_result_and_verdict),
        OG_TEST(each_generated_key_accepts_only_its_own_results),
    };

    return og_test_main("bench_judging", tests, OG_COUNT(tests));
}
