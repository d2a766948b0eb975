// Runs the variants' own source on the host, at small sizes.
#include "tests/bench/classics/cipher.cuh"
#include "tests/bench/classics/decryption.cuh"
#include "tests/bench/classics/encryptions.cuh"
#include "tests/cuda/simt.h"
#include "tests/support/suite.h"

namespace {

using namespace og::classics;

struct Model {
    bool drops_last_block = false;

    template <class T>
    std::unique_ptr<T[]> array(size_t count)
    {
        return std::make_unique<T[]>(count);
    }

    template <class T>
    std::unique_ptr<T[]> upload(const std::vector<T> &values)
    {
        auto copy = array<T>(values.size());
        std::copy(values.begin(), values.end(), copy.get());
        return copy;
    }

    template <class T>
    std::vector<T> download(const std::unique_ptr<T[]> &from, size_t count)
    {
        return {from.get(), from.get() + count};
    }

    template <class T>
    void clear(const std::unique_ptr<T[]> &values, size_t count)
    {
        std::fill_n(values.get(), count, T{});
    }

    template <class Kernel>
    double run(const Kernel &kernel, Grid grid)
    {
        og::simt::launch(grid.blocks - drops_last_block, grid.threads, grid.shared_bytes, kernel);
        return 0;
    }

    // The kernels that prepare and compare always run whole.
    template <template <unsigned, unsigned> class Helper, unsigned kWords, unsigned kStep,
              class = decltype(Helper<kWords, kStep>::pairs)>
    double run(const Helper<kWords, kStep> &kernel, Grid grid)
    {
        og::simt::launch(grid.blocks, grid.threads, 0, kernel);
        return 0;
    }
};

size_t count_correct(const Trials &trials)
{
    return std::count_if(trials.begin(), trials.end(), [](const Trial &t) { return t.correct; });
}

Trials cipher(Model &model)
{
    return CipherExperiment(model, 1000 * sizeof(Words4)).variants({{1, 32}, {3, 64}});
}

void every_variant_agrees_with_openssl()
{
    Model model;
    CU_ASSERT_EQUAL(count_correct(encryptions<1024>(model, 256)), 16);
    CU_ASSERT_EQUAL(count_correct(decryption<256>(model)), 8);
    CU_ASSERT_EQUAL(count_correct(cipher(model)), 6);
}

void unfinished_work_is_noticed()
{
    Model model = {true};
    CU_ASSERT_EQUAL(count_correct(encryptions<1024>(model, 256)), 0);
    CU_ASSERT_EQUAL(count_correct(decryption<256>(model)), 0);
    CU_ASSERT_EQUAL(count_correct(cipher(model)), 0);
}

} // namespace

int main()
{
    static const og_test tests[] = {
        OG_TEST(every_variant_agrees_with_openssl),
        OG_TEST(unfinished_work_is_noticed),
    };
    return og_test_main("classics", tests, OG_COUNT(tests));
}
