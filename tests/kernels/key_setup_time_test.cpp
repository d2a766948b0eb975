// Key set-up under Valgrind's memcheck, with the secret numbers marked undefined, so that a branch
// or an address that depends on them is an error. The objects under test are the ones that ship.
#include <algorithm>
#include <cstdio>
#include <memory>
#include <vector>

#include <valgrind/memcheck.h>

#include "kernels/cuda/rns/key.h"
#include "kernels/cuda/rns/keyed_layout.cuh"
#include "tests/support/keys.h"
#include "tests/support/suite.h"

namespace {

using namespace og::cuda;

// The primes' rounded length, and four verdicts on the whole key.
constexpr unsigned kPublicOutcomes = 5;
constexpr unsigned kNumbers = 6; // n, and then the secret ones

unsigned revealed;

bool is_secret(const u32 &word)
{
    u32 undefined_bits = 0;
    return VALGRIND_GET_VBITS(&word, &undefined_bits, sizeof(word)) == 1 && undefined_bits != 0;
}

// Flips a bit of number `damaged`, unless that is 0.
og_key_outcome read_secretly(og_rsa_words &words, int p_bits, int q_bits, unsigned damaged = 0)
{
    const std::unique_ptr<RSA, decltype(&RSA_free)> rsa(
        og_test_key(p_bits, q_bits, OG_PRIME_RANDOM, 65537, 0), RSA_free);
    og_test_numbers numbers;

    og_test_key_numbers(rsa.get(), &numbers);
    numbers.bytes[damaged][0] ^= damaged != 0 ? 2 : 0;
    for (unsigned i = 1; i < kNumbers; i++)
        VALGRIND_MAKE_MEM_UNDEFINED(numbers.bytes[i], sizeof(numbers.bytes[i]));
    revealed = 0;
    return og_rsa_words_read(&words, &numbers.numbers);
}

void set_up_secretly(int p_bits, int q_bits)
{
    og_rsa_words words;

    CU_ASSERT_EQUAL_FATAL(read_secretly(words, p_bits, q_bits), OG_KEY_LOADED);
    const RnsBasis basis(kSizeClasses[private_class(words)]);
    const KeyLayout layout(basis.size);
    std::vector<u32> image(layout.words);
    bool usable = private_key_fill(basis, words, image.data());

    VALGRIND_MAKE_MEM_DEFINED(&usable, sizeof(usable));
    CU_ASSERT(usable);
    CU_ASSERT_EQUAL(revealed, kPublicOutcomes);
    CU_ASSERT(std::none_of(image.data(), &image[layout.halves], is_secret));
    // Memcheck has followed the secrets to the end, so it would have seen a leak on the way.
    for (const unsigned offset : {layout.quotient_factor, layout.prime, layout.one, layout.cube,
                                  layout.coefficient, layout.exponent, layout.schedule})
        CU_ASSERT(is_secret(image[layout.halves + offset]) &&
                  is_secret(image[layout.halves + layout.half_words + offset]));

    const SeedLayout seed_layout(basis.size);
    std::vector<u32> seeds(size_t{2} * seed_layout.half_words);
    keyed_seeds_fill(basis, words, seeds.data());
    for (const unsigned offset : {seed_layout.prime, seed_layout.diagonal, seed_layout.multiples})
        CU_ASSERT(is_secret(seeds[offset]) && is_secret(seeds[seed_layout.half_words + offset]));
}

void a_sound_key_reveals_only_its_size()
{
    const auto before = VALGRIND_COUNT_ERRORS;

    set_up_secretly(512, 512);
    set_up_secretly(1024, 1024);
    set_up_secretly(512, 1536);
    CU_ASSERT_EQUAL(VALGRIND_COUNT_ERRORS, before);
}

void a_damaged_key_reveals_only_its_refusal()
{
    const auto before = VALGRIND_COUNT_ERRORS;
    og_rsa_words words;

    for (unsigned damaged = 1; damaged < kNumbers; damaged++) {
        CU_ASSERT_EQUAL(read_secretly(words, 512, 512, damaged), OG_KEY_INCONSISTENT);
        CU_ASSERT(revealed <= kPublicOutcomes);
    }
    CU_ASSERT_EQUAL(VALGRIND_COUNT_ERRORS, before);
}

} // namespace

// The linker puts this in place of og_ct_reveal.
extern "C" u32 reveal_to_memcheck(u32 value) __asm__("__wrap_og_ct_reveal");

u32 reveal_to_memcheck(u32 value)
{
    VALGRIND_MAKE_MEM_DEFINED(&value, sizeof(value));
    revealed++;
    return value;
}

int main()
{
    static const og_test tests[] = {
        OG_TEST(a_sound_key_reveals_only_its_size),
        OG_TEST(a_damaged_key_reveals_only_its_refusal),
    };

    if (!RUNNING_ON_VALGRIND)
        return og_test_skip_program("not running under Valgrind");
    return og_test_main("key_setup_time", tests, OG_COUNT(tests));
}
