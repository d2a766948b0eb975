// The CUDA private-operation kernels and their key set-up, run on the host against BIGNUM.
#include <algorithm>
#include <cstring>
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <openssl/bn.h>
#include <openssl/evp.h>

#include "kernels/cuda/private_rsa/shapes.cuh"
#include "kernels/cuda/rns/bounds.h"
#include "kernels/cuda/rns/key.h"
#include "tests/cuda/simt.h"
#include "tests/support/keys.h"
#include "tests/support/suite.h"

namespace {

using namespace og::cuda;

using Number = std::unique_ptr<BIGNUM, decltype(&BN_free)>;
using Bytes = std::vector<u8>;

Number new_number()
{
    return {BN_new(), BN_free};
}

struct Key {
    Key(const RnsBasis &basis, RSA *owned)
        : rsa(owned, RSA_free),
          image(KeyLayout(basis.size).words + 2 * SeedLayout(basis.size).half_words)
    {
        og_test_numbers numbers;
        og_rsa_words words;
        og_test_key_numbers(owned, &numbers);
        CU_ASSERT_EQUAL(og_rsa_words_read(&words, &numbers.numbers), OG_KEY_LOADED);
        CU_ASSERT(words.prime_words <= basis.size.prime_words);
        CU_ASSERT(private_key_fill(basis, words, image.data()));
        keyed_seeds_fill(basis, words, &image[KeyLayout(basis.size).words]);
        e = words.e;
        serial = words.serial;
    }

    std::unique_ptr<RSA, decltype(&RSA_free)> rsa;
    std::vector<u32> image;
    u64 e;
    u32 serial;
};

RSA *usual_key(const RnsBasis &basis, unsigned variant = 0)
{
    const int bits = 32 * static_cast<int>(basis.size.prime_words);
    return og_test_key(bits, bits, OG_PRIME_RANDOM, 65537, variant);
}

Bytes to_bytes(const BIGNUM *number, size_t length)
{
    Bytes bytes(length);
    CU_ASSERT(BN_bn2binpad(number, bytes.data(), static_cast<int>(length)) > 0);
    return bytes;
}

struct Job {
    const Key *key;
    Bytes input, expected;
};

// Kinds 0 to 5 are n - 1, 0, 1, p, q and all ones; the rest are random.
Job make_job(const Key &key, unsigned kind, size_t stride, uint64_t *seed)
{
    const RSA *rsa = key.rsa.get();
    const BIGNUM *n = RSA_get0_n(rsa);
    const std::unique_ptr<BN_CTX, decltype(&BN_CTX_free)> context(BN_CTX_new(), BN_CTX_free);
    const Number x = new_number();
    const Number result = new_number();
    Bytes bytes(stride, 0xff);

    if (kind > 5)
        og_test_random_bytes(seed, bytes.data(), stride);
    BN_bin2bn(bytes.data(), static_cast<int>(stride), x.get());
    BN_mask_bits(x.get(), BN_num_bits(n) - 1);
    if (kind == 0)
        BN_sub(x.get(), n, BN_value_one());
    else if (kind <= 2)
        BN_set_word(x.get(), kind - 1);
    else if (kind <= 4)
        BN_copy(x.get(), kind == 3 ? RSA_get0_p(rsa) : RSA_get0_q(rsa));
    BN_mod_exp(result.get(), x.get(), RSA_get0_d(rsa), n, context.get());
    return {&key, to_bytes(x.get(), stride), to_bytes(result.get(), stride)};
}

const KeyedShape &keyed_shape(const RnsBasis &basis)
{
    return *std::find_if(
        std::begin(kKeyedShapes), std::end(kKeyedShapes),
        [&](const KeyedShape &shape) { return shape.channels == basis.size.channels; });
}

// A job whose expected output is empty must fail its check.
template <class Kernel>
void run_and_compare(const RnsBasis &basis, const EngineTables &tables,
                     const std::vector<Job> &jobs, unsigned block_operations = Kernel::kOperations)
{
    const size_t stride = size_t{8} * basis.size.prime_words;
    const auto count = static_cast<unsigned>(jobs.size());
    const unsigned blocks =
        (count + block_operations - 1) / block_operations * Kernel::kBlocksPerOperation;
    std::vector<const u32 *> keys;
    std::vector<u32> serials;
    std::vector<u32> input(count * stride / 4);
    std::vector<u32> output(input.size(), ~0U);
    std::vector<u32> stash(size_t{blocks} * Kernel::kStashBytes / 4);
    Bytes verdicts(count);
    PrivateBatch batch = {};

    for (size_t i = 0; i < count; i++) {
        keys.push_back(jobs[i].key->image.data());
        serials.push_back(jobs[i].key->serial);
        memcpy(&input[i * stride / 4], jobs[i].input.data(), stride);
        batch.blinding_bits |= jobs[i].key->e - 1;
    }
    batch.tables = {tables.channels.data(), basis.cofactor_words.data(), tables.matrices.data(),
                    nullptr, nullptr};
    std::optional<KeyedTables> keyed;
    if constexpr (Kernel::kBlocksPerOperation == 2) {
        keyed.emplace(basis, keyed_shape(basis));
        batch.tables.keyed_slots = keyed->slots.data();
        batch.tables.keyed_matrix = keyed->matrix.data();
    }
    batch.keys = keys.data();
    batch.key_serials = serials.data();
    batch.input = input.data();
    batch.output = output.data();
    batch.verdicts = verdicts.data();
    batch.stash = stash.data();
    batch.count = count;
    batch.block_operations = block_operations;

    const size_t atomics = og::simt::atomics_made();
    CU_ASSERT(og::simt::launch(blocks, Kernel::kThreads, Kernel::kSharedBytes,
                               [&] { Kernel::run(batch); }));
    // Noting a failure takes time, so only one that the verdicts make public may be noted.
    CU_ASSERT_EQUAL(og::simt::atomics_made() != atomics,
                    std::count(verdicts.begin(), verdicts.end(), OG_VERDICT_CHECK_FAILED) != 0);
    CU_ASSERT(stash == std::vector<u32>(stash.size()));
    for (size_t i = 0; i < count; i++) {
        const bool good = !jobs[i].expected.empty();
        const Bytes expected = good ? jobs[i].expected : Bytes(stride);
        CU_ASSERT_EQUAL(verdicts[i], good ? OG_VERDICT_GOOD : OG_VERDICT_CHECK_FAILED);
        CU_ASSERT(memcmp(&output[i * stride / 4], expected.data(), stride) == 0);
    }
}

template <class Kernel>
void matches_bignum(unsigned count, unsigned block_operations = Kernel::kOperations)
{
    const RnsBasis basis(kSizeClasses[Kernel::kSizeClass]);
    const int bits = 32 * static_cast<int>(basis.size.prime_words);
    const int room = std::min(bits, 8192 - bits);
    uint64_t seed = bits;
    std::vector<Key> keys;
    std::vector<Job> jobs;

    keys.emplace_back(basis, og_test_key(bits, room, OG_PRIME_HIGHEST, 65537, 0));
    if (bits <= 2048 && !std::is_same_v<Kernel, OneKeyBulkKernel>) {
        keys.emplace_back(basis, og_test_key(512, bits, OG_PRIME_RANDOM, 3, 0));
        keys.emplace_back(basis, og_test_key(bits, bits, OG_PRIME_RANDOM, 0xfedcba9876543211, 0));
    }
    for (unsigned i = 0; i < count; i++)
        jobs.push_back(make_job(keys[i % keys.size()], (count - i + 5) % 11,
                                size_t{8} * basis.size.prime_words, &seed));
    run_and_compare<Kernel>(basis, EngineTables(basis, Kernel::kEngine), jobs, block_operations);
}

// Each run models a whole block for over a thousand products, so the larger classes are slow.
#ifdef __SANITIZE_ADDRESS__
constexpr unsigned kQuickClasses = 1; // AddressSanitizer makes each run several times slower
#else
constexpr unsigned kQuickClasses = 2;
#endif

template <unsigned... kClasses>
void portable_engines_match(std::integer_sequence<unsigned, kClasses...> /*classes*/)
{
    const auto test = [](auto size_class) {
        constexpr unsigned kClass = decltype(size_class)::value;
        using Bulk = PortableBulkKernel<kClass>;
        if (kClass < kQuickClasses || og_test_is_full())
            matches_bignum<QuickKernel<kClass>>(kClass == 0 ? 11 : kClass == 1 ? 3 : 1);
        // One class more reaches the quad engine's other form.
        if (kClass <= kQuickClasses || og_test_is_full())
            matches_bignum<Bulk>(kClass == 0 ? 11 : Bulk::kOperations);
    };
    (test(std::integral_constant<unsigned, kClasses>()), ...);
}

template <unsigned... kClasses>
void warpgroup_engine_matches(std::integer_sequence<unsigned, kClasses...> /*classes*/)
{
    const auto test = [](auto size_class) {
        constexpr unsigned kClass = decltype(size_class)::value;
        using Kernel = HopperBulkKernel<kClass>;
        if (kClass < kQuickClasses || og_test_is_full())
            matches_bignum<Kernel>(Kernel::kOperations - 1);
        if (kClass == 0)
            matches_bignum<Kernel>(Kernel::kTeamOperations + 3, Kernel::kTeamOperations);
    };
    (test(std::integral_constant<unsigned, kClasses>()), ...);
}

void keyed_kernels_match_bignum()
{
    matches_bignum<KeyedKernel<1>>(3);
    if (kQuickClasses > 1 || og_test_is_full()) {
        matches_bignum<KeyedKernel<2>>(og_test_is_full() ? 11 : 1);
        matches_bignum<KeyedKernel<3>>(og_test_is_full() ? 11 : 1);
    }
}

void the_one_key_kernel_matches_bignum()
{
    matches_bignum<OneKeyBulkKernel>(OneKeyBulkKernel::kOperations - 1);
}

void portable_kernels_match_bignum()
{
    portable_engines_match(std::make_integer_sequence<unsigned, kPrivateClasses>());
}

void warpgroup_kernels_match_bignum()
{
    warpgroup_engine_matches(std::make_integer_sequence<unsigned, kWarpgroupClasses>());
}

// Only the check, a few dozen products in several hundred, may see the zero.
template <class Kernel>
void zero_is_not_raised()
{
    const RnsBasis basis(kSizeClasses[0]);
    const Key key(basis, usual_key(basis));
    const Job zero = make_job(key, 1, size_t{8} * basis.size.prime_words, nullptr);
    const og::simt::ProductCounts before = og::simt::products_made();

    run_and_compare<Kernel>(basis, EngineTables(basis, Kernel::kEngine), {zero});
    const og::simt::ProductCounts after = og::simt::products_made();
    CU_ASSERT(5 * (after.blank - before.blank) < after.all - before.all);
}

void a_zero_operand_is_blinded()
{
    zero_is_not_raised<QuickKernel<0>>();
    zero_is_not_raised<HopperBulkKernel<0>>();
}

// Erases the input between the kernel's two readings of it.
struct ErasingChains : PairedChains {
    static inline const PrivateBatch *batch;

    template <class Halves, class... Rest>
    static bool raise(const Halves &halves, Rest &&...rest)
    {
        std::fill_n(const_cast<u32 *>(batch->input), 2 * Halves::kWords, 0);
        return PairedChains::raise(halves, rest...);
    }
};

struct ErasingKernel : PrivateKernel<0, SplitEngine<0, 1>, ErasingChains, 1> {
    static void run(const PrivateBatch &batch)
    {
        ErasingChains::batch = &batch;
        PrivateKernel::run(batch);
    }
};

void an_operand_that_turns_to_zero_fails_the_check()
{
    const RnsBasis basis(kSizeClasses[0]);
    const Key key(basis, usual_key(basis));
    Job job = make_job(key, 0, size_t{8} * basis.size.prime_words, nullptr);

    job.expected.clear();
    run_and_compare<ErasingKernel>(basis, EngineTables(basis, EngineKind::split), {job});
}

struct Damage {
    unsigned at;
    unsigned zeroed_words = 0; // with none, one bit flips
    unsigned operand_kind = 6;
};

// Each damage is to a key of its own, and one sound operation follows them.
template <class Kernel>
void damage_is_withheld(const std::vector<Damage> &damages)
{
    const RnsBasis basis(kSizeClasses[Kernel::kSizeClass]);
    const size_t stride = size_t{8} * basis.size.prime_words;
    uint64_t seed = 1;
    std::deque<Key> keys;
    std::vector<Job> jobs;

    for (const Damage &damage : damages) {
        Key &key = keys.emplace_back(basis, usual_key(basis));
        jobs.push_back(make_job(key, damage.operand_kind, stride, &seed));
        jobs.back().expected.clear();
        key.image[damage.at] ^= 1;
        std::fill_n(&key.image[damage.at], damage.zeroed_words, 0);
    }
    jobs.push_back(make_job(keys.emplace_back(basis, usual_key(basis)), 6, stride, &seed));
    run_and_compare<Kernel>(basis, EngineTables(basis, Kernel::kEngine), jobs);
}

// Unblinded, an operand of 1 would come out right under any exponent.
constexpr unsigned kOperandOfOne = 2;

template <class Kernel>
void window_kernel_withholds_damage()
{
    constexpr SizeClass size = kSizeClasses[Kernel::kSizeClass];
    constexpr KeyLayout layout(size);
    const unsigned p = layout.halves;
    const unsigned q = p + layout.half_words;
    const unsigned step = layout.schedule + layout.steps / kStepsPerWord / 2;
    std::vector<Damage> damages = {
        {p + layout.one + 25},
        {q + layout.cube + 1},
        {p + layout.coefficient},
        {q + layout.other_prime + 7},
        {p + step},
        {p + step, 0, kOperandOfOne},
        {q + step, 0, kOperandOfOne},
        {layout.modulus + 2},
        {layout.serial},
        {q + layout.one, 2 * size.channels},
        {q + layout.cube, 2 * size.channels},
    };
    // The one-key kernel's operations share their primes, so these would harm the sound one too.
    if (!std::is_same_v<Kernel, OneKeyBulkKernel>)
        damages.insert(damages.end(), {{p + layout.quotient_factor + 3},
                                       {q + layout.prime},
                                       {p, layout.half_words},
                                       {p, 2 * layout.half_words}});
    damage_is_withheld<Kernel>(damages);
}

void a_damaged_key_releases_nothing()
{
    window_kernel_withholds_damage<PortableBulkKernel<0>>();
    window_kernel_withholds_damage<HopperBulkKernel<0>>();
}

void the_quad_kernel_withholds_damage()
{
    window_kernel_withholds_damage<PortableBulkKernel<1>>();
}

void the_one_key_kernel_withholds_damage()
{
    window_kernel_withholds_damage<OneKeyBulkKernel>();
}

void the_keyed_kernel_withholds_damage()
{
    constexpr KeyLayout key(kSizeClasses[1]);
    constexpr SeedLayout seeds(kSizeClasses[1]);

    damage_is_withheld<KeyedKernel<1>>({{key.words + seeds.half_words + seeds.diagonal + 7},
                                        {key.words, 2 * seeds.half_words},
                                        {key.halves + key.exponent + 5, 0, kOperandOfOne},
                                        {key.serial}});
}

// The other key's image is sound, so only the serial number tells.
void an_address_that_leads_to_another_key_releases_nothing()
{
    const RnsBasis basis(kSizeClasses[0]);
    Key key(basis, usual_key(basis));
    uint64_t seed = 3;
    Job job = make_job(key, 6, size_t{8} * basis.size.prime_words, &seed);

    job.expected.clear();
    key.image = Key(basis, usual_key(basis, 1)).image;
    run_and_compare<QuickKernel<0>>(basis, EngineTables(basis, EngineKind::split), {job});
}

void wiped_matrices_release_nothing()
{
    const RnsBasis basis(kSizeClasses[0]);
    const Key key(basis, usual_key(basis));
    EngineTables tables(basis, EngineKind::split);
    uint64_t seed = 2;
    Job job = make_job(key, 6, size_t{8} * basis.size.prime_words, &seed);

    job.expected.clear();
    std::fill(tables.matrices.begin(), tables.matrices.end(), Words4{});
    run_and_compare<QuickKernel<0>>(basis, tables, {job});
}

void bounds_hold_for_every_class()
{
    for (unsigned i = 0; i < kPrivateClasses; i++) {
        const RnsBasis basis(kSizeClasses[i]);
        for (const EngineKind engine :
             {EngineKind::split, kWarpgroupTunings[i % kWarpgroupClasses].form})
            if (engine == EngineKind::split || i < kWarpgroupClasses)
                CU_ASSERT_PTR_NULL(
                    broken_bound(basis, engine, EngineTables(basis, engine).extensions));
    }
}

void broken_bounds_are_named()
{
    const RnsBasis small({32, 33});
    const EngineTables tables(small, EngineKind::split);
    CU_ASSERT_STRING_EQUAL(broken_bound(small, EngineKind::split, tables.extensions),
                           "a base is too small for the prime");

    const RnsBasis large(kSizeClasses[kPrivateClasses - 1]);
    Extensions heavy = EngineTables(large, EngineKind::split).extensions;
    for (auto &entry : heavy.to_a[5])
        entry.fill(large.a[5].modulus() - 1);
    CU_ASSERT_STRING_EQUAL(broken_bound(large, EngineKind::split, heavy),
                           "an extension's sum is too large to reduce");
}

void keyed_bounds_hold_for_any_key()
{
    for (const KeyedShape &shape : kKeyedShapes) {
        const RnsBasis basis(
            *std::find_if(std::begin(kSizeClasses), std::end(kSizeClasses),
                          [&](SizeClass size) { return size.channels == shape.channels; }));
        CU_ASSERT_PTR_NULL(broken_keyed_bound(basis, shape, KeyedTables(basis, shape)));
        CU_ASSERT_PTR_NULL(broken_bound(basis, EngineKind::split,
                                        EngineTables(basis, EngineKind::split).extensions));
    }
    CU_ASSERT_PTR_NULL(broken_one_key_bound(RnsBasis(kSizeClasses[OneKeyBulkKernel::kSizeClass])));
}

void broken_keyed_bounds_are_named()
{
    const RnsBasis roomy(kSizeClasses[kRoomyClass]);
    const RnsBasis tight(kSizeClasses[3]);
    KeyedShape shape = keyed_shape(roomy);
    KeyedTables heavy(roomy, shape);

    std::fill(heavy.rows[5].begin(), heavy.rows[5].end(), heavy.slots[5].modulus - 1);
    CU_ASSERT_STRING_EQUAL(broken_keyed_bound(roomy, shape, heavy),
                           "the keyed engine's partial sums overflow");
    shape.channels = tight.size.channels;
    CU_ASSERT_STRING_EQUAL(broken_keyed_bound(tight, shape, KeyedTables(tight, shape)),
                           "a base is too small for the keyed engine");
    CU_ASSERT_STRING_EQUAL(broken_one_key_bound(RnsBasis({32, 34})),
                           "a base is too small for the one-key engine");
    CU_ASSERT_STRING_EQUAL(broken_one_key_bound(RnsBasis({32, 44})),
                           "the one-key engine's partial sums overflow");
}

// Random operands all but never make a carry cross a whole lane, so these are mostly all ones.
template <unsigned kCount>
void warp_carries_as_one_thread_does()
{
    uint64_t seed = kCount;
    for (unsigned round = 0; round < 300; round++) {
        u32 random[kCount][4];
        Column columns[kCount];
        og_test_random_bytes(&seed, reinterpret_cast<u8 *>(random), sizeof(random));
        for (unsigned i = 0; i < kCount; i++)
            columns[i] = random[i][3] % 100 < round % 100
                             ? Column{~0U, 0, 0}
                             : Column{random[i][0], random[i][1], random[i][2] / 2};
        columns[0].low |= round % 2 == 0 ? ~0U : 0;

        const auto column = [&](unsigned i) { return columns[i]; };
        std::vector<u32> expected(kCount);
        std::vector<u32> words(kCount);
        const u32 above = Carrier<kCount, 1>::carry(
            column, [&](unsigned i, u32 word) { expected.at(i) = word; }, round % 3);
        unsigned agreeing = 0;
        og::simt::launch(1, kWarp, 0, [&] {
            const u32 next = Carrier<kCount, kWarp>::carry(
                column, [&](unsigned i, u32 word) { words.at(i) = word; }, round % 3);
            agreeing += next == above ? 1 : 0;
        });
        CU_ASSERT(words == expected && agreeing == kWarp);
    }
}

void carries_cross_a_warp()
{
    warp_carries_as_one_thread_does<17>();
    warp_carries_as_one_thread_does<63>();
    warp_carries_as_one_thread_does<65>();
    warp_carries_as_one_thread_does<449>();
}

void blinding_stream_is_chacha20()
{
    uint64_t seed = 20;
    u32 key[8];
    og_test_random_bytes(&seed, reinterpret_cast<u8 *>(key), sizeof(key));
    const u32 counter_and_nonce[4] = {77, 0, 0x89abcdef, 0x01234567};
    u32 ours[kChachaWords];
    u8 theirs[sizeof(ours)] = {};
    int length = 0;

    chacha_block(ours, key, 0x0123456789abcdef, 77);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    CU_ASSERT(EVP_EncryptInit_ex(context, EVP_chacha20(), nullptr, reinterpret_cast<u8 *>(key),
                                 reinterpret_cast<const u8 *>(counter_and_nonce)));
    CU_ASSERT(EVP_EncryptUpdate(context, theirs, &length, theirs, sizeof(theirs)));
    EVP_CIPHER_CTX_free(context);
    CU_ASSERT(memcmp(ours, theirs, sizeof(ours)) == 0);
}

} // namespace

int main()
{
    const og_test tests[] = {
        OG_TEST(bounds_hold_for_every_class),
        OG_TEST(broken_bounds_are_named),
        OG_TEST(keyed_bounds_hold_for_any_key),
        OG_TEST(broken_keyed_bounds_are_named),
        OG_TEST(carries_cross_a_warp),
        OG_TEST(blinding_stream_is_chacha20),
        OG_TEST(keyed_kernels_match_bignum),
        OG_TEST(the_one_key_kernel_matches_bignum),
        OG_TEST(portable_kernels_match_bignum),
        OG_TEST(warpgroup_kernels_match_bignum),
        OG_TEST(a_damaged_key_releases_nothing),
        OG_TEST(the_quad_kernel_withholds_damage),
        OG_TEST(the_one_key_kernel_withholds_damage),
        OG_TEST(the_keyed_kernel_withholds_damage),
        OG_TEST(an_address_that_leads_to_another_key_releases_nothing),
        OG_TEST(wiped_matrices_release_nothing),
        OG_TEST(a_zero_operand_is_blinded),
        OG_TEST(an_operand_that_turns_to_zero_fails_the_check),
    };
    return og_test_main("CUDA private operations on the host", tests, OG_COUNT(tests));
}
