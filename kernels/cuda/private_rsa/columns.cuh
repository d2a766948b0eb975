// Long numbers as columns of summed products, and the carrying that turns those into words. No
// address or branch depends on the numbers.
#ifndef OG_CUDA_PRIVATE_RSA_COLUMNS_CUH
#define OG_CUDA_PRIVATE_RSA_COLUMNS_CUH

#include "kernels/cuda/ptx/device_ops.cuh"

namespace og::cuda {

// A sum of up to 2^31 products of words.
struct Column {
    u32 low, middle, high;

    OG_DEVICE Column plus(u64 value) const
    {
        const u64 sum = (u64{middle} << 32 | low) + value;
        return {static_cast<u32>(sum), static_cast<u32>(sum >> 32), high + (sum < value ? 1 : 0)};
    }
};

// Carries through kCount columns, in one thread or in all of a warp's.
template <unsigned kCount, unsigned kLanes>
class Carrier {
    static_assert(kLanes == 1 || kLanes == kWarp);

  public:
    // Adds `carry` to the number with columns column(i), calls put(i, word) for its low kCount
    // words, and returns the next. A word may replace what its own column was read from.
    template <class Columns, class Words>
    static OG_DEVICE u32 carry(Columns column, Words put, u64 carry = 0)
    {
        if constexpr (kLanes == kWarp) {
            return carry_in_warp(column, put, carry);
        } else {
            OG_UNROLL_BY_16
            for (unsigned i = 0; i < kCount; i++)
                put(i, next_word(column(i), carry));
            return static_cast<u32>(carry);
        }
    }

  private:
    // Neighbouring words in each lane. Two or more take in any carry and pass on at most one bit.
    static constexpr unsigned kOwn = kCount < kWarp ? 2 : kCount / kWarp + 1;

    static OG_DEVICE u32 next_word(Column column, u64 &carry)
    {
        const u64 sum = u64{column.low} + static_cast<u32>(carry);
        carry = (carry >> 32) + (sum >> 32) + (u64{column.high} << 32 | column.middle);
        return static_cast<u32>(sum);
    }

    static OG_DEVICE u64 add(u32 (&words)[kOwn], u64 carry)
    {
        OG_UNROLL
        for (u32 &word : words)
            word = next_word({word, 0, 0}, carry);
        return carry;
    }

    template <class Columns, class Words>
    static OG_DEVICE u32 carry_in_warp(Columns column, Words put, u64 first_carry)
    {
        const unsigned lane = thread_index() % kWarp;
        u32 words[kOwn];
        u64 carry = 0;

        OG_UNROLL
        for (unsigned i = 0; i < kOwn; i++)
            words[i] =
                next_word(lane * kOwn + i < kCount ? column(lane * kOwn + i) : Column{}, carry);
        const u64 from_below = u64{shuffle(static_cast<u32>(carry >> 32), lane - 1)} << 32 |
                               shuffle(static_cast<u32>(carry), lane - 1);
        const u32 overflowed = ballot(add(words, lane == 0 ? first_carry : from_below) != 0);

        // A lane of all ones passes a carry on, just as a set bit does in a sum.
        u32 common = ~0U;
        OG_UNROLL
        for (const u32 word : words)
            common &= word;
        const u32 full = ballot(common == ~0U);
        add(words, (((overflowed << 1) + full) ^ full) >> lane & 1);

        sync_warp();
        OG_UNROLL
        for (unsigned i = 0; i < kOwn; i++)
            if (lane * kOwn + i < kCount)
                put(lane * kOwn + i, words[i]);
        sync_warp();
        return shuffle(words[kCount % kOwn], kCount / kOwn);
    }
};

} // namespace og::cuda

#endif
