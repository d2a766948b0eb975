/* The XOR in each width that this CPU has, and the counter's arithmetic. */
#include <string.h>

#include <openssl/bn.h>

#include "base/counter.h"
#include "client/aes/xor.h"
#include "tests/support/suite.h"

enum {
    LONGEST = 1024,
    ROOM = LONGEST + 128,
    CASES = 4000,
};

/* With `wiped`, 8 bytes of the keystream are zero. */
static bool case_holds(enum og_xor_width width, uint64_t *seed, bool wiped)
{
    _Alignas(64) uint8_t keystream[ROOM], data[2 * ROOM], before[2 * ROOM];
    size_t length = (og_test_random(seed) % (LONGEST / 16) + 1) * 16;
    size_t step = og_test_random(seed) % 2 ? 16 : 1;
    size_t key_at = og_test_random(seed) % 4 * 16, input_at = og_test_random(seed) % 4 * step;
    size_t output_at = og_test_random(seed) % 2 ? input_at : ROOM + og_test_random(seed) % 4 * step;
    size_t zeros_at = wiped ? og_test_random(seed) % (length / 8) * 8 : length;

    og_test_random_bytes(seed, keystream, sizeof(keystream));
    og_test_random_bytes(seed, data, sizeof(data));
    memset(keystream + key_at + zeros_at, 0, 8);
    memcpy(before, data, sizeof(data));
    size_t done = og_xor_in(width, data + output_at, data + input_at, keystream + key_at, length,
                            og_test_random(seed) % 2);
    for (size_t i = 0; i < done; i++)
        before[output_at + i] = before[input_at + i] ^ keystream[key_at + i];
    return done == zeros_at / 16 * 16 && memcmp(data, before, sizeof(data)) == 0;
}

static void check_widths(bool wiped)
{
    uint64_t seed = 1;

    for (enum og_xor_width width = OG_XOR_PLAIN; width <= og_xor_widest(); width++) {
        size_t held = 0;
        for (size_t i = 0; i < CASES; i++)
            held += case_holds(width, &seed, wiped);
        CU_ASSERT_EQUAL(held, CASES);
    }
}

static void every_width_writes_its_range_and_no_more(void)
{
    check_widths(false);
}

static void every_width_stops_before_wiped_keystream(void)
{
    check_widths(true);
}

static void the_counter_is_one_wrapping_number(void)
{
    BIGNUM *number = BN_new();
    uint64_t seed = 2;

    for (size_t i = 0; i < CASES; i++) {
        uint8_t counter[OG_BLOCK_BYTES + 1] = {1}, expected[OG_BLOCK_BYTES + 1];
        uint64_t blocks = og_test_random(&seed) >> (og_test_random(&seed) % 56 + 8);
        bool back = i % 2;

        og_test_random_bytes(&seed, counter + 1, OG_BLOCK_BYTES);
        memset(counter + 1 + i % 5 * 3, back ? 0 : 0xff, 15 - i % 5 * 3);
        BN_bin2bn(counter, sizeof(counter), number);
        (back ? BN_sub_word : BN_add_word)(number, blocks);
        BN_bn2binpad(number, expected, sizeof(expected));
        og_counter_after(counter + 1, counter + 1, (back ? -16 : 16) * (int64_t)blocks);
        CU_ASSERT_FATAL(memcmp(counter + 1, expected + 1, OG_BLOCK_BYTES) == 0);
    }
    BN_free(number);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(every_width_writes_its_range_and_no_more),
        OG_TEST(every_width_stops_before_wiped_keystream),
        OG_TEST(the_counter_is_one_wrapping_number),
    };

    return og_test_main("xor", tests, OG_COUNT(tests));
}
