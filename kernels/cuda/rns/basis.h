// The two residue bases of a size class, and the public constants that follow from them.
#ifndef OG_CUDA_RNS_BASIS_H
#define OG_CUDA_RNS_BASIS_H

#include <vector>

#include "kernels/cuda/rns/layout.cuh"

namespace og::cuda {

// Arithmetic on public values: its time depends on them.
class PrimeField {
  public:
    explicit PrimeField(u32 modulus) : modulus_(modulus) {}

    u32 modulus() const { return modulus_; }
    u32 times(u64 x, u64 y) const
    {
        return static_cast<u32>(x % modulus_ * (y % modulus_) % modulus_);
    }
    u32 negative(u32 x) const { return (modulus_ - x) % modulus_; }
    u32 power(u64 x, u64 exponent) const;
    u32 inverse(u64 x) const { return power(x, modulus_ - 2); }
    // R^exponent for R = 2^32.
    u32 radix(u64 exponent = 1) const { return power(u64{1} << 32, exponent); }

  private:
    u32 modulus_;
};

inline u32 rounded_quotient(u64 dividend, u32 divisor)
{
    return static_cast<u32>((dividend + divisor / 2) / divisor);
}

using Base = std::vector<PrimeField>;

// The product of a base's moduli, in `field`.
u32 base_product(const Base &base, PrimeField field);
// That product over each modulus in turn.
std::vector<u32> base_cofactors(const Base &base, PrimeField field);

struct RnsBasis {
    explicit RnsBasis(SizeClass size_class);

    SizeClass size;
    Base a, b;
    std::vector<u32> a_cofactors, b_cofactors; // MA / a mod a, and MB / b mod b
    std::vector<u32> radix_words;              // MA
    std::vector<u32> b_words;                  // MB
    std::vector<u32> radix_cubed_words;        // MA^3
    std::vector<u32> cofactor_words;           // as in Tables
};

} // namespace og::cuda

#endif
