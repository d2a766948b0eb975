// Montgomery multiplication of numbers that a group of neighbouring lanes holds in registers, a
// slice of kWords words each, the lowest in the first lane. All 32 lanes of a warp run every step
// together. No branch or address depends on a number.
#ifndef OG_CUDA_PUBLIC_RSA_MONTGOMERY_CUH
#define OG_CUDA_PUBLIC_RSA_MONTGOMERY_CUH

#include "kernels/cuda/public_rsa/carry.cuh"

namespace og::cuda {

template <unsigned kWords>
struct Slice {
    u32 word[kWords];
};

// A lane's share of a running sum, kept in parts so that each product lands on an aligned pair of
// registers. With B = 2^32, its value is stray + even + odd * B.
//
// A round adds two products below B^(kWords + 1), divides by B, and takes in one word of weight
// B^(kWords - 1). The share so stays below 4 * B^kWords between rounds and 4 * B^(kWords + 1)
// within one, and neither top word can overflow.
template <unsigned kWords>
struct RunningSum {
    u32 stray = 0;
    u32 even[kWords + 1] = {};
    u32 odd[kWords + 1] = {};

    // `odd_chain` may bring a carry of weight B.
    OG_DEVICE void add_products(CarryChain &odd_chain, const Slice<kWords> &slice, u32 multiplier)
    {
        add_alternate_products(odd_chain, odd, slice.word + 1, multiplier);
        CarryChain even_chain;
        add_alternate_products(even_chain, even, slice.word, multiplier);
    }

    // Drops even[0], with no stray word left. `from_above` is the word that the next lane drops.
    OG_DEVICE void shift_down(u32 from_above)
    {
        stray = even[1];
        OG_UNROLL
        for (unsigned i = 0; i <= kWords; i++) {
            const u32 next_odd = i + 2 <= kWords ? even[i + 2] : 0;
            even[i] = odd[i];
            odd[i] = next_odd;
        }
        CarryChain chain;
        odd[kWords - 2] = chain.add(odd[kWords - 2], from_above);
        odd[kWords - 1] = chain.add(0, 0);
    }

    // Between rounds. Returns what exceeds the slice, which is below 4.
    OG_DEVICE u32 merge(Slice<kWords> &sum) const
    {
        CarryChain chain;
        sum.word[0] = chain.add(even[0], stray);
        OG_UNROLL
        for (unsigned i = 1; i < kWords; i++)
            sum.word[i] = chain.add(even[i], odd[i - 1]);
        return chain.add(even[kWords], odd[kWords - 1]);
    }

  private:
    static OG_DEVICE void add_alternate_products(CarryChain &chain, u32 (&part)[kWords + 1],
                                                 const u32 *words, u32 multiplier)
    {
        OG_UNROLL
        for (unsigned i = 0; i < kWords; i += 2)
            chain.add_product(part[i], part[i + 1], words[i], multiplier);
        part[kWords] = chain.add(part[kWords], 0);
    }
};

// The radix R is 2^(32 * kLanes * kWords).
template <unsigned kLanes, unsigned kWords>
class LimbRing {
    static_assert(kWarp % kLanes == 0 && kWords % 2 == 0);

  public:
    using Number = Slice<kWords>;

    // `factor` is -1 / modulus mod 2^32.
    OG_DEVICE LimbRing(const Number &modulus, u32 factor)
        : modulus_(modulus), factor_(factor), rank_(thread_index() % kLanes),
          first_lane_(thread_index() % kWarp - rank_)
    {
    }

    // a * b / R, fully reduced. At least one of them is below the modulus.
    OG_DEVICE Number multiply(const Number &a, const Number &b) const
    {
        RunningSum<kWords> sum;
        OG_NO_UNROLL
        for (unsigned owner = 0; owner < kLanes; owner++) {
            OG_UNROLL
            for (unsigned i = 0; i < kWords; i++)
                run_round(sum, a, from_rank(b.word[i], owner));
        }

        Number product;
        const u32 excess = sum.merge(product);
        Number from_below = {};
        from_below.word[0] = from_rank(excess, rank_ + kLanes - 1) & mask_of_bit(rank_ != 0);
        const u32 carry = add(product, from_below);
        return reduce_once(product, carry | from_rank(excess, kLanes - 1));
    }

  private:
    OG_DEVICE u32 from_rank(u32 value, unsigned rank) const
    {
        return kLanes == 1 ? value : shuffle(value, first_lane_ + rank % kLanes);
    }

    // sum = (sum + a * multiplier + some multiple of the modulus) / 2^32.
    OG_DEVICE void run_round(RunningSum<kWords> &sum, const Number &a, u32 multiplier) const
    {
        CarryChain product_chain;
        sum.even[0] = product_chain.add(sum.even[0], sum.stray);
        sum.add_products(product_chain, a, multiplier);

        const u32 multiple = from_rank(sum.even[0] * factor_, 0);
        CarryChain reduction_chain;
        sum.add_products(reduction_chain, modulus_, multiple);
        // The last lane receives the first lane's word, which the multiple has made zero.
        sum.shift_down(from_rank(sum.even[0], rank_ + 1));
    }

    OG_DEVICE u64 group_votes(bool vote) const
    {
        return ballot(vote) >> first_lane_ & (~0U >> (kWarp - kLanes));
    }

    // sum += addend across the group, and returns the carry out of it. A lane either makes a carry
    // or, being all ones, passes one on, so adding the two sets of votes settles every lane's.
    OG_DEVICE u32 add(Number &sum, const Number &addend) const
    {
        CarryChain chain;
        u32 common_bits = ~0U;
        OG_UNROLL
        for (unsigned i = 0; i < kWords; i++) {
            sum.word[i] = chain.add(sum.word[i], addend.word[i]);
            common_bits &= sum.word[i];
        }
        const u64 makers = group_votes(chain.add(0, 0) != 0);
        const u64 passers = group_votes(common_bits == ~0U);
        const u64 carries = ((makers << 1) + passers) ^ passers;

        const u32 carry_in = static_cast<u32>(carries >> rank_) & 1;
        CarryChain ripple;
        OG_UNROLL
        for (unsigned i = 0; i < kWords; i++)
            sum.word[i] = ripple.add(sum.word[i], i == 0 ? carry_in : 0);
        return static_cast<u32>(carries >> kLanes);
    }

    // overflow * R + value is below twice the modulus.
    OG_DEVICE Number reduce_once(const Number &value, u32 overflow) const
    {
        // R - modulus. The modulus is odd, so the final increment carries nowhere.
        Number difference;
        OG_UNROLL
        for (unsigned i = 0; i < kWords; i++)
            difference.word[i] = ~modulus_.word[i];
        difference.word[0] |= rank_ == 0 ? 1 : 0;

        const u32 too_large = mask_of_bit(add(difference, value) | overflow);
        OG_UNROLL
        for (unsigned i = 0; i < kWords; i++)
            difference.word[i] = select(too_large, difference.word[i], value.word[i]);
        return difference;
    }

    Number modulus_;
    u32 factor_;
    unsigned rank_; // within the group
    unsigned first_lane_;
};

} // namespace og::cuda

#endif
