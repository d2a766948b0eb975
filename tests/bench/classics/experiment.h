// What the experiments share. Their kernels are for measuring only: they hide no secret.
//
// Each experiment runs on a Machine, which is the GPU or the tests' model of one, and has:
//   array<T>(count), upload(values)    an owner of device memory, with get()
//   download(array, count)             a vector
//   clear(array, count)
//   run(kernel, grid)                  the seconds that `kernel()` took in all threads
#ifndef OG_BENCH_CLASSICS_EXPERIMENT_H
#define OG_BENCH_CLASSICS_EXPERIMENT_H

#include <algorithm>
#include <array>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/common/montgomery.h"
#include "kernels/cuda/public_rsa/montgomery.cuh"
#include "tests/support/keys.h"

namespace og::classics {

using namespace og::cuda;

struct Grid {
    unsigned blocks;
    unsigned threads;
    size_t shared_bytes = 0;
};

struct Trial {
    std::string variant;
    Grid grid;
    double seconds;
    bool correct; // every output is OpenSSL's
};

using Trials = std::vector<Trial>;

// The median outvotes a first run, which loads the kernel.
template <class Run>
double median_of_three(Run run)
{
    std::array<double, 3> seconds = {run(), run(), run()};
    std::sort(seconds.begin(), seconds.end());
    return seconds[1];
}

inline void require_openssl(bool succeeded)
{
    if (!succeeded)
        throw std::runtime_error("OpenSSL could not compute the expected results");
}

// A test key, and OpenSSL's arithmetic on numbers that live as long as it does.
class Reference {
  public:
    explicit Reference(int bits) : key_(og_test_key(bits / 2, bits / 2, OG_PRIME_RANDOM, RSA_F4, 0))
    {
        require_openssl(context_ != nullptr);
        BN_CTX_start(context_);
    }
    Reference(const Reference &) = delete;
    Reference &operator=(const Reference &) = delete;
    ~Reference()
    {
        BN_CTX_end(context_);
        BN_CTX_free(context_);
        RSA_free(key_);
    }

    const RSA *key() const { return key_; }

    const BIGNUM *random_message()
    {
        BIGNUM *message = fresh();
        require_openssl(BN_rand_range(message, RSA_get0_n(key_)));
        return message;
    }

    const BIGNUM *encrypt(const BIGNUM *message)
    {
        BIGNUM *power = fresh();
        require_openssl(BN_mod_exp(power, message, RSA_get0_e(key_), RSA_get0_n(key_), context_));
        return power;
    }

    // number * 2^shift mod modulus.
    const BIGNUM *residue(const BIGNUM *number, int shift, const BIGNUM *modulus)
    {
        BIGNUM *result = fresh();
        require_openssl(BN_lshift(result, number, shift) &&
                        BN_nnmod(result, result, modulus, context_));
        return result;
    }

  private:
    BIGNUM *fresh()
    {
        BIGNUM *number = BN_CTX_get(context_);
        require_openssl(number != nullptr);
        return number;
    }

    RSA *key_;
    BN_CTX *context_ = BN_CTX_new();
};

template <unsigned kWords>
Slice<kWords> words_of(const BIGNUM *number)
{
    Slice<kWords> words;
    require_openssl(BN_bn2lebinpad(number, reinterpret_cast<u8 *>(words.word), sizeof(words)) > 0);
    return words;
}

} // namespace og::classics

#endif
