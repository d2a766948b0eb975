#include "kernels/cuda/rns/basis.h"

#include "kernels/common/constant_time.h"

namespace og::cuda {
namespace {

using Words = std::vector<u32>;

bool is_prime(u32 odd)
{
    for (u32 divisor = 3; divisor <= odd / divisor; divisor += 2)
        if (odd % divisor == 0)
            return false;
    return true;
}

// The largest moduli first, as many as the largest class uses.
const Words &all_moduli()
{
    static const Words moduli = [] {
        constexpr u32 kStep = 1U << 16;
        Words found;
        for (u32 candidate = kModulusCeiling - 1;
             found.size() < size_t{2} * kSizeClasses[kPrivateClasses - 1].channels;
             candidate -= kStep)
            if (is_prime(candidate))
                found.push_back(candidate);
        return found;
    }();
    return moduli;
}

Words multiplied(const Words &x, const Words &y)
{
    Words result(x.size() + y.size());
    og_ct_multiply(result.data(), x.data(), x.size(), y.data(), y.size());
    while (result.back() == 0)
        result.pop_back();
    return result;
}

Words divided(Words x, u32 divisor)
{
    u64 remainder = 0;
    for (size_t i = x.size(); i-- > 0;) {
        remainder = remainder << 32 | x[i];
        x[i] = static_cast<u32>(remainder / divisor);
        remainder %= divisor;
    }
    return x;
}

Words list_cofactor_words(const Base &base, Words product, size_t prime_words)
{
    Words table;
    for (const PrimeField &field : base) {
        Words row = divided(product, field.modulus());
        row.resize(prime_words + 1);
        table.insert(table.end(), row.begin(), row.end());
        table.push_back(static_cast<u32>((u64{1} << 62) / field.modulus()));
    }
    Words negative(prime_words + 1);
    product.resize(negative.size());
    og_ct_subtract(negative.data(), negative.data(), product.data(), negative.size());
    table.insert(table.end(), negative.begin(), negative.end());
    return table;
}

} // namespace

u32 PrimeField::power(u64 x, u64 exponent) const
{
    u32 result = 1;
    for (; exponent != 0; exponent /= 2, x = times(x, x))
        if (exponent % 2 != 0)
            result = times(result, x);
    return result;
}

u32 base_product(const Base &base, PrimeField field)
{
    u32 product = 1;
    for (const PrimeField &factor : base)
        product = field.times(product, factor.modulus());
    return product;
}

std::vector<u32> base_cofactors(const Base &base, PrimeField field)
{
    Words cofactors(base.size(), 1);
    for (size_t i = 1; i < base.size(); i++)
        cofactors[i] = field.times(cofactors[i - 1], base[i - 1].modulus());
    u32 later = 1;
    for (size_t i = base.size(); i-- > 0; later = field.times(later, base[i].modulus()))
        cofactors[i] = field.times(cofactors[i], later);
    return cofactors;
}

RnsBasis::RnsBasis(SizeClass size_class) : size(size_class), radix_words{1}, b_words{1}
{
    for (size_t i = 0; i < size.channels; i++) {
        a.emplace_back(all_moduli()[2 * i]);
        b.emplace_back(all_moduli()[2 * i + 1]);
        radix_words = multiplied(radix_words, {a[i].modulus()});
        b_words = multiplied(b_words, {b[i].modulus()});
    }
    for (size_t i = 0; i < size.channels; i++) {
        a_cofactors.push_back(base_cofactors(a, a[i])[i]);
        b_cofactors.push_back(base_cofactors(b, b[i])[i]);
    }
    radix_cubed_words = multiplied(multiplied(radix_words, radix_words), radix_words);
    cofactor_words = list_cofactor_words(a, radix_words, size.prime_words);
}

} // namespace og::cuda
