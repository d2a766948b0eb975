// The AES kernels' own source, run on the host and compared with OpenSSL.
#include <vector>

#include "kernels/cuda/aes_kernels.cuh"
#include "tests/cuda/simt.h"
#include "tests/kernels/aes_rig.h"
#include "tests/support/suite.h"

namespace {

using namespace og::cuda;
using namespace og::cuda::aes;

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

void expect_batch_right(uint64_t *seed, size_t count, size_t longest, unsigned most_blocks)
{
    std::vector<Case> cases;
    std::vector<Piece> streams;
    cases.reserve(count);
    streams.reserve(count);
    for (size_t i = 0; i < count; i++)
        streams.push_back(cases.emplace_back(seed, 1 + og_test_random(seed) % longest).stream);

    std::vector<Piece> pieces(count + most_blocks);
    std::vector<u32> flags(most_blocks);
    BatchKernel kernel = {};
    kernel.flags = flags.data();
    const unsigned blocks = kernel.divide(pieces.data(), streams.data(), count, most_blocks);
    CU_ASSERT_FATAL(blocks <= most_blocks);

    size_t left_in_shared_memory = 0;
    og::simt::launch(blocks, kThreads, BatchKernel::kSharedBytes, [&] {
        kernel.run();
        sync_block();
        if (thread_index() < sizeof(Piece))
            left_in_shared_memory += shared_memory()[kTableBytes + thread_index()];
    });
    CU_ASSERT_EQUAL(left_in_shared_memory, 0);
    for (unsigned i = 0; i < most_blocks; i++)
        CU_ASSERT_EQUAL(flags[i], i < blocks ? 1U : 0U);
    for (const Case &each : cases)
        CU_ASSERT(each.is_right());
}

void batches_match_openssl_and_leave_no_key()
{
    uint64_t seed = 2;

    expect_batch_right(&seed, 1, 200000, BatchKernel::kMostBlocks);
    expect_batch_right(&seed, 256, 100, 3);
    for (unsigned round = 0; round < (og_test_is_full() ? 100U : 8U); round++)
        expect_batch_right(&seed, 1 + og_test_random(&seed) % 20, 30000, 1 + round % 16);
}

void every_lookup_stays_in_its_lanes_bank()
{
    uint64_t seed = 3;

    expect_batch_right(&seed, 4, 30000, 2);
    CU_ASSERT(lookups > 0);
    CU_ASSERT_EQUAL(lookups_in_other_banks, 0);
}

} // namespace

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
        OG_TEST(every_lookup_stays_in_its_lanes_bank),
    };
    return og_test_main("cuda_aes_model", tests, OG_COUNT(tests));
}
