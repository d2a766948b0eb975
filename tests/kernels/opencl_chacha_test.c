/* Any stream gives right RSA results, so the source of the blinding factors is tested by itself. */
#include <string.h>

#include <openssl/evp.h>

#include "tests/support/suite.h"

/* What the kernel's source uses beyond C. */
typedef unsigned uint;
#define __global /* NOLINT(bugprone-reserved-identifier) */

static uint rotate(uint value, uint bits)
{
    return value << bits | value >> (32 - bits);
}

#include "kernels/opencl/chacha.cl"

static void blocks_match_openssl(void)
{
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    uint64_t seed = 1;

    for (int round = 0; round < 100; round++) {
        uint key[8];
        uint block[CHACHA_WORDS];
        uint position[4] = {(uint)og_test_random(&seed), (uint)og_test_random(&seed), 0, 0};
        uint8_t expected[sizeof(block)] = {0};
        int length = 0;

        og_test_random_bytes(&seed, (uint8_t *)key, sizeof(key));
        chacha_block(block, key, position[0], position[1]);
        CU_ASSERT(
            EVP_EncryptInit_ex(cipher, EVP_chacha20(), NULL, (uint8_t *)key, (uint8_t *)position) &&
            EVP_EncryptUpdate(cipher, expected, &length, expected, sizeof(expected)));
        CU_ASSERT_EQUAL(memcmp(block, expected, sizeof(block)), 0);
    }
    EVP_CIPHER_CTX_free(cipher);
}

int main(void)
{
    static const struct og_test tests[] = {OG_TEST(blocks_match_openssl)};
    return og_test_main("opencl_chacha", tests, OG_COUNT(tests));
}
