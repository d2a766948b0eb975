// The AES kernels' own source, run on the host and compared with OpenSSL.
#include <algorithm>
#include <array>
#include <vector>

#include "tests/tampering/cuda_sites.cuh"

#include "kernels/cuda/aes/batch_kernel.cuh"
#include "tests/cuda/simt.h"
#include "tests/kernels/aes_rig.h"
#include "tests/support/suite.h"

namespace {

using namespace og::cuda;
using namespace og::cuda::aes;

// Blocks go to these multiprocessors in turn.
std::vector<unsigned> multiprocessors = {0, 1, 2};
size_t lookups = 0;
size_t lookups_in_other_banks = 0;

// One job with its own buffers, between margins that must not change.
class Case {
  public:
    Case(uint64_t *seed, size_t length) : destination_(length + 3 * kMargin), source_(destination_)
    {
        og_test_random_bytes(seed, destination_.data(), destination_.size());
        og_test_random_bytes(seed, source_.data(), source_.size());
        og_aes_job job = {};
        job.length = length;
        og_aes_draw_secrets(seed, &job);

        const bool aligned = og_test_random(seed) % 3 != 0;
        const size_t offset = kMargin + (aligned ? 0 : og_test_random(seed) % kMargin);
        const u8 *const sources[] = {nullptr, &destination_[offset],
                                     &source_[aligned ? 0 : og_test_random(seed) % kMargin]};
        memcpy(stream.key, job.key, sizeof(job.key));
        stream.span = {Counter::from_bytes(job.counter), sources[og_test_random(seed) % 3],
                       &destination_[offset], length};
        expected_ = destination_;
        og_aes_expect(&job, stream.span.source, &expected_[offset]);
    }

    bool is_right() const { return destination_ == expected_; }

    Piece stream = {};

  private:
    static constexpr size_t kMargin = 16;

    std::vector<u8> destination_, source_, expected_;
};

void expect_stream_right(uint64_t *seed, size_t length, u64 resident)
{
    const Case one(seed, length);
    StreamKernel kernel = {one.stream.key, one.stream.span, 0};
    const auto blocks = static_cast<unsigned>(kernel.divide(resident));

    CU_ASSERT(kernel.share <= StreamKernel::kLargestShare);
    og::simt::launch(blocks, kThreads, StreamKernel::kSharedBytes, [&] { kernel.run(); });
    CU_ASSERT(one.is_right());
}

void one_stream_matches_openssl()
{
    uint64_t seed = 1;

    for (const size_t length : {1, 15, 16, 17, 4095, 4096, 4097})
        expect_stream_right(&seed, length, 2);
    for (int round = 0; round < (og_test_is_full() ? 500 : 40); round++)
        expect_stream_right(&seed, 1 + og_test_random(&seed) % 40000, 1 + round % 3);
    expect_stream_right(&seed, StreamKernel::kLargestShare, 1);
    expect_stream_right(&seed, StreamKernel::kLargestShare + 1, 1);
}

// What a slot keeps from one batch to the next.
class Batches {
  public:
    Progress start(const std::vector<Case> &cases, unsigned most_shares)
    {
        std::vector<Piece> streams;
        streams.reserve(cases.size());
        for (const Case &each : cases)
            streams.push_back(each.stream);
        pieces_.resize(cases.size() + most_shares);
        reports_ = {};
        kernel_.divide(pieces_.data(), streams.data(), cases.size(), most_shares);
        CU_ASSERT(kernel_.blocks() <= 2 * most_shares);
        CU_ASSERT(kernel_.progress() == Progress::running);
        return launch();
    }

    Progress launch()
    {
        size_t secrets_left = 0;
        og::simt::launch(kernel_.blocks(), kThreads, BatchKernel::kSharedBytes, [&] {
            u8 *const first = shared_memory() + kTableBytes;
            u8 *const end = shared_memory() + BatchKernel::kSharedBytes;
            if (thread_index() == 0)
                std::fill(first, end, 0);
            sync_block();
            kernel_.run();
            sync_block();
            // All but the word which says that no seat is left.
            if (thread_index() == 0)
                secrets_left += end - first - std::count(first, end, 0) - sizeof(u32);
        });
        CU_ASSERT_EQUAL(secrets_left, 0);
        return kernel_.progress();
    }

  private:
    std::array<u32, BatchKernel::kSeatWords> seats_ = {};
    std::array<ShareReports, BatchKernel::kMostShares> reports_ = {};
    std::vector<Piece> pieces_;
    BatchKernel kernel_{seats_.data(), reports_.data()};
};

std::vector<Case> draw_cases(uint64_t *seed, size_t count, size_t longest)
{
    std::vector<Case> cases;
    cases.reserve(count);
    for (size_t i = 0; i < count; i++)
        cases.emplace_back(seed, 1 + og_test_random(seed) % longest);
    return cases;
}

bool are_right(const std::vector<Case> &cases)
{
    return std::all_of(cases.begin(), cases.end(), std::mem_fn(&Case::is_right));
}

void expect_batch_right(uint64_t *seed, size_t count, size_t longest, unsigned most_shares)
{
    static Batches batches;
    const std::vector<Case> cases = draw_cases(seed, count, longest);

    CU_ASSERT(batches.start(cases, most_shares) == Progress::agreed);
    CU_ASSERT(are_right(cases));
}

void batches_match_openssl_and_leave_no_key()
{
    uint64_t seed = 2;

    expect_batch_right(&seed, 1, 200000, BatchKernel::kMostShares);
    expect_batch_right(&seed, 256, 100, 3);
    for (unsigned round = 0; round < (og_test_is_full() ? 100U : 8U); round++)
        expect_batch_right(&seed, 1 + og_test_random(&seed) % 20, 30000, 1 + round % 16);
}

void no_multiprocessor_checks_its_own_work()
{
    uint64_t seed = 4;
    Batches batches;
    const std::vector<Case> cases = draw_cases(&seed, 3, 9000);

    multiprocessors = {7};
    CU_ASSERT(batches.start(cases, 2) == Progress::unchecked);
    CU_ASSERT(batches.launch() == Progress::unchecked);
    multiprocessors = {7, 7, 7, 0};
    CU_ASSERT(batches.launch() == Progress::agreed);
    CU_ASSERT(batches.launch() == Progress::agreed);
    CU_ASSERT(are_right(cases));
    multiprocessors = {0, 1, 2};
}

void any_damaged_block_fails_the_check()
{
    uint64_t seed = 5;
    Batches batches;

    for (unsigned round = 0; round < (og_test_is_full() ? 400U : 32U); round++) {
        std::vector<Case> cases = draw_cases(&seed, 2, 9000);
        Span &span = cases[round % 2].stream.span;
        const u64 last = (span.length - 1) / kBlockBytes;
        const u64 block = round % 8 < 2 ? last : og_test_random(&seed) % (last + 1);
        const og_fault_site site = round % 4 < 2 ? OG_SITE_AES_OUTPUT : OG_SITE_AES_ROUND;
        span.counter.low = og_tampering_tag(site, round % 32) - block;
        CU_ASSERT(batches.start(cases, 2) == Progress::disagreed);
    }
}

// As from a stuck bit: errors that an XOR or a plain sum of the keystream would cancel.
void like_errors_do_not_cancel_in_a_digest()
{
    uint64_t seed = 6;

    for (unsigned round = 0; round < 6400; round++) {
        const u64 a = og_test_random(&seed), b = og_test_random(&seed), bit = u64{1} << round % 64;
        CU_ASSERT(absorb(absorb(0, a), b) != absorb(absorb(0, a ^ bit), b ^ bit));
    }
}

void every_lookup_stays_in_its_lanes_bank()
{
    uint64_t seed = 3;

    expect_batch_right(&seed, 4, 30000, 2);
    CU_ASSERT(lookups > 0);
    CU_ASSERT_EQUAL(lookups_in_other_banks, 0);
}

} // namespace

unsigned og::cuda::multiprocessor_index()
{
    return multiprocessors[block_index() % multiprocessors.size()];
}

u32 og::cuda::aes::table_word(u32 offset)
{
    u32 word = 0;
    lookups++;
    if (offset >= kTableBytes ||
        offset % (kWarp * sizeof(u32)) != thread_index() % kWarp * sizeof(u32))
        lookups_in_other_banks++;
    else
        memcpy(&word, shared_memory() + offset, sizeof(word));
    return word;
}

int main()
{
    static const og_test tests[] = {
        OG_TEST(one_stream_matches_openssl),
        OG_TEST(batches_match_openssl_and_leave_no_key),
        OG_TEST(no_multiprocessor_checks_its_own_work),
        OG_TEST(any_damaged_block_fails_the_check),
        OG_TEST(like_errors_do_not_cancel_in_a_digest),
        OG_TEST(every_lookup_stays_in_its_lanes_bank),
    };
    return og_test_main("cuda_aes_model", tests, OG_COUNT(tests));
}
