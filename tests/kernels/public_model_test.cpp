// Runs the CUDA public-operation kernel's own source on the host, against BIGNUM.
#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "tests/tampering/cuda_sites.cuh"

#include "kernels/cuda/public_rsa/operation.cuh"
#include "tests/cuda/simt.h"
#include "tests/kernels/oracle.h"
#include "tests/support/suite.h"

namespace {

using namespace og::cuda;

constexpr u8 kUntouched = 0xee;

struct Key {
    og_oracle oracle;
    std::vector<Words4> image;
    u32 serial = 0;
};

// Operation i uses key i mod keys.size(), and that key's operand first_operand + i / keys.size().
struct Case {
    std::vector<RSA *> keys;
    unsigned count;
    size_t first_operand;
    // If set, this gets the first key's image, and that key's operations must fail their check.
    std::function<void(std::vector<Words4> &)> harm = nullptr;
};

Key load(RSA *rsa, size_t words)
{
    Key key = {og_oracle_new(rsa), std::vector<Words4>(public_image_bytes(words) / sizeof(Words4))};
    og_test_numbers test;
    og_rsa_words read;

    og_test_key_numbers(rsa, &test);
    const og_key_numbers public_part = {test.numbers.e, test.numbers.n, {}, {}, {}, {}, {}};
    og_require(og_rsa_words_read(&read, &public_part) == OG_KEY_LOADED);
    fill_public_image(words, read, key.image.data());
    key.serial = read.serial;
    return key;
}

template <unsigned kLanes, unsigned kWords>
void check(const Case &test)
{
    using Kernel = PublicKernel<kLanes, kWords>;
    constexpr size_t stride = sizeof(u32) * kLanes * kWords;

    std::vector<Key> keys;
    keys.reserve(test.keys.size());
    for (RSA *rsa : test.keys)
        keys.push_back(load(rsa, kLanes * kWords));
    if (test.harm)
        test.harm(keys[0].image);

    std::vector<const void *> images(test.count);
    std::vector<u32> serials(test.count);
    std::vector<u8> input(test.count * stride);
    std::vector<u8> output((test.count + kWarp) * stride, kUntouched);
    std::vector<u8> verdicts(test.count + kWarp, kUntouched);
    u64 seed = stride;
    for (size_t i = 0; i < test.count; i++) {
        const Key &key = keys[i % keys.size()];
        images[i] = key.image.data();
        serials[i] = key.serial;
        og_oracle_operand(&key.oracle, OG_BATCH_RSA_PUBLIC, test.first_operand + i / keys.size(),
                          &seed, &input[i * stride], stride);
    }

    const bool wiped = og::simt::launch(Kernel::blocks(test.count), kPublicBlockThreads,
                                        Kernel::kSharedBytes, [&] {
                                            Kernel::run(images.data(), serials.data(), input.data(),
                                                        output.data(), verdicts.data(), test.count);
                                        });
    // A warp with no operand never touches its part of shared memory.
    CU_ASSERT(wiped || test.count * kLanes % kPublicBlockThreads != 0);

    BN_CTX *context = BN_CTX_new();
    for (size_t i = 0; i < test.count; i++) {
        if (test.harm && i % keys.size() == 0) {
            CU_ASSERT_EQUAL(verdicts[i], OG_VERDICT_CHECK_FAILED);
            CU_ASSERT_EQUAL(std::count(&output[i * stride], &output[(i + 1) * stride], 0), stride);
            continue;
        }
        CU_ASSERT_EQUAL(verdicts[i], OG_VERDICT_GOOD);
        CU_ASSERT(og_oracle_accepts(&keys[i % keys.size()].oracle, OG_BATCH_RSA_PUBLIC,
                                    &input[i * stride], &output[i * stride], stride, context));
    }
    const auto untouched = [](u8 byte) { return byte == kUntouched; };
    CU_ASSERT(std::all_of(output.begin() + test.count * stride, output.end(), untouched));
    CU_ASSERT(std::all_of(verdicts.begin() + test.count, verdicts.end(), untouched));
    BN_CTX_free(context);
    for (Key &key : keys)
        og_oracle_free(&key.oracle);
}

RSA *key(int prime_bits, og_prime_shape shape, u64 e)
{
    return og_test_key(prime_bits, prime_bits, shape, e, 0);
}

RSA *lowest_key(int modulus_bits, u64 e)
{
    return og_test_key((modulus_bits + 1) / 2, modulus_bits / 2 + 1, OG_PRIME_LOWEST, e, 0);
}

// `lowest_bits` is the length of the class's smallest modulus.
template <unsigned kLanes, unsigned kWords>
void check_shape(int lowest_bits)
{
    constexpr int bits = 16 * kLanes * kWords;
    // Emulated shuffles are slow, and the exponent's path through the code is the same in each
    // class.
    const bool thorough = (kLanes <= 4 && bits <= 512) || og_test_is_full();
    const u64 e = thorough ? 65537 : 3;
    const u64 mask = thorough ? UINT64_MAX : 0xff;

    check<kLanes, kWords>({{key(bits, OG_PRIME_HIGHEST, e)},
                           std::max(kPublicBlockThreads / kLanes, 1U * OG_EDGE_OPERANDS),
                           0});
    check<kLanes, kWords>({{lowest_key(lowest_bits, e)}, OG_EDGE_OPERANDS + 1, 0});
    check<kLanes, kWords>({{key(bits, OG_PRIME_RANDOM, 65537)}, 1, OG_EDGE_OPERANDS});
    check<kLanes, kWords>(
        {{key(bits, OG_PRIME_RANDOM, 3), key(bits, OG_PRIME_HIGHEST, 0xc6a4a7935bd1e995 & mask),
          lowest_key(lowest_bits, 65537), key(bits, OG_PRIME_RANDOM, mask),
          key(bits, OG_PRIME_RANDOM, 17)},
         kWarp / kLanes + 4,
         OG_EDGE_OPERANDS});
}

template <size_t... kClass>
void check_classes(std::index_sequence<kClass...> /*classes*/)
{
    (check_shape<kPublicShapes[kClass].lanes, kPublicShapes[kClass].lane_words>(
         kClass == 0 ? 1024 : 32 * kPublicShapes[kClass == 0 ? 0 : kClass - 1].words() + 1),
     ...);
}

void every_class_matches_bignum()
{
    check_classes(std::make_index_sequence<std::size(kPublicShapes)>());
}

void other_shapes_match_bignum()
{
    check_shape<2, 20>(1024);
    check_shape<1, 36>(1024);
    check_shape<16, 4>(1024);
}

// Beside operations under a sound key, in the same warp.
void check_harm(u64 e, const std::function<void(std::vector<Words4> &)> &harm)
{
    check<4, 8>(
        {{key(512, OG_PRIME_RANDOM, e), key(512, OG_PRIME_HIGHEST, 3)}, 5, OG_EDGE_OPERANDS, harm});
}

// A product is damaged in the same way in the check, as by a unit that always errs.
void damaged_words_fail_the_check()
{
    for (const og_fault_site site : {OG_SITE_RSA_PRODUCT, OG_SITE_RSA_OUTPUT})
        for (const unsigned bit : {0, 31})
            check_harm(og_tampering_tag(site, bit), [](auto & /*image*/) {});
}

void damaged_key_images_fail_the_check()
{
    uint64_t seed = 1;

    check_harm(17, [](auto &image) { std::fill(image.begin(), image.end(), Words4{}); });
    // The head has e in words 0 and 1, and the factor in word 2.
    check_harm(17, [](auto &image) { image[0].word[0] ^= 2; });
    check_harm(17, [](auto &image) { image[0].word[2] ^= 1U << 20; });
    for (size_t quad = 1; quad < public_image_bytes(32) / sizeof(Words4); quad++)
        check_harm(3, [&](auto &image) {
            const u64 random = og_test_random(&seed);
            image[quad].word[random % 4] ^= 1U << random / 4 % 32;
        });
}

// That image is sound, and its modulus is the larger, so only the serial number tells.
void an_address_that_leads_to_another_key_fails_the_check()
{
    Key other = load(key(512, OG_PRIME_HIGHEST, 17), 32);

    check_harm(17, [&](auto &image) { image = other.image; });
    og_oracle_free(&other.oracle);
}

// Words of all ones and of zeros make carries cross whole lanes, which random numbers never do.
void carries_cross_lanes()
{
    constexpr unsigned kLanes = 4, kWords = 2, kBytes = sizeof(u32) * kLanes * kWords;
    using Number = Slice<kWords>;
    BN_CTX *context = BN_CTX_new();
    BIGNUM *a = BN_new(), *b = BN_new(), *n = BN_new(), *product = BN_new();
    u64 seed = 1;

    for (int round = 0; round < 1000; round++) {
        Number as[kWarp], bs[kWarp], moduli[kWarp], products[kWarp];
        for (unsigned lane = 0; lane < kWarp; lane += kLanes) {
            for (Number *numbers : {as, bs, moduli})
                og_test_awkward_words(&seed, reinterpret_cast<u32 *>(numbers + lane), kBytes / 4);
            moduli[lane].word[0] |= 3;
            BN_lebin2bn(reinterpret_cast<u8 *>(moduli + lane), kBytes, n);
            BN_lebin2bn(reinterpret_cast<u8 *>(bs + lane), kBytes, b);
            BN_mod(b, b, n, context);
            BN_bn2lebinpad(b, reinterpret_cast<u8 *>(bs + lane), kBytes);
        }
        og::simt::launch(1, kWarp, 0, [&] {
            const unsigned lane = thread_index();
            const u32 factor = og_montgomery_factor(moduli[lane - lane % kLanes].word[0]);
            products[lane] =
                LimbRing<kLanes, kWords>(moduli[lane], factor).multiply(as[lane], bs[lane]);
        });
        for (unsigned lane = 0; lane < kWarp; lane += kLanes) {
            for (auto [numbers, value] :
                 {std::pair{as + 0, a}, {bs + 0, b}, {moduli + 0, n}, {products + 0, product}})
                BN_lebin2bn(reinterpret_cast<u8 *>(numbers + lane), kBytes, value);
            CU_ASSERT(BN_cmp(product, n) < 0);
            BN_mod_mul(a, a, b, n, context);
            BN_mod_lshift(product, product, 8 * kBytes, n, context);
            CU_ASSERT_EQUAL(BN_cmp(product, a), 0);
        }
    }
    for (BIGNUM *value : {a, b, n, product})
        BN_free(value);
    BN_CTX_free(context);
}

} // namespace

unsigned og::cuda::multiprocessor_index()
{
    return 0;
}

int main()
{
    static const og_test tests[] = {
        OG_TEST(every_class_matches_bignum),
        OG_TEST(other_shapes_match_bignum),
        OG_TEST(damaged_words_fail_the_check),
        OG_TEST(damaged_key_images_fail_the_check),
        OG_TEST(an_address_that_leads_to_another_key_fails_the_check),
        OG_TEST(carries_cross_lanes),
    };
    return og_test_main("public_model", tests, OG_COUNT(tests));
}
