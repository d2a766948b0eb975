// The keyed engine's matrix, which belongs to one prime N, and how the warps divide it.
// docs/arithmetic.md explains the method.
//
// The inputs are the digits of base A, rounded up to a word of four, and then those of base B. A
// row of the exchange has 16 of them: word 4c + t holds inputs 4t to 4t + 3 of column c. The
// outputs go in groups of eight slots, first those in A and then those in B. A group in A reads
// every row, and the last slot of a warp's first such group gives alpha. A group in B reads base
// A's digits and its own eight.
#ifndef OG_CUDA_RNS_KEYED_LAYOUT_CUH
#define OG_CUDA_RNS_KEYED_LAYOUT_CUH

#include "kernels/cuda/rns/layout.cuh"

namespace og::cuda {

constexpr unsigned kGroupSlots = 8;
constexpr unsigned kRowInputs = 16;

// Alpha's weights are 2^48 / m, so that their sum over the digits' high halves is in units of
// 2^-32.
constexpr unsigned kKeyedWeightShift = 48;

// How many groups of each base.
struct Groups {
    unsigned a, b;
};

struct KeyedShape {
    static constexpr unsigned kMostWarps = 9;

    unsigned channels;
    unsigned warps;
    Groups roles[kMostWarps];

    OG_HOST_DEVICE constexpr unsigned first_input_of_b() const { return (channels + 3) / 4 * 4; }
    OG_HOST_DEVICE constexpr unsigned rows_for_a() const
    {
        return (first_input_of_b() + channels + kRowInputs - 1) / kRowInputs;
    }
    OG_HOST_DEVICE constexpr unsigned rows_for_b() const
    {
        return first_input_of_b() / kRowInputs + 1;
    }
    // Each warp has a row of its own for the slots that are no channel.
    OG_HOST_DEVICE constexpr unsigned exchange_rows() const { return rows_for_a() + warps; }

    OG_HOST_DEVICE constexpr Groups before(unsigned warp) const
    {
        Groups sum = {0, 0};
        for (unsigned i = 0; i < warps; i++) {
            sum.a += i < warp ? roles[i].a : 0;
            sum.b += i < warp ? roles[i].b : 0;
        }
        return sum;
    }
    OG_HOST_DEVICE constexpr Groups groups() const { return before(warps); }
    // A fragment is one group's entries for one row of inputs.
    OG_HOST_DEVICE constexpr unsigned fragments() const
    {
        return groups().a * rows_for_a() + groups().b * rows_for_b();
    }
};

// Lane 4g + t has slot g's entries for inputs 4t to 4t + 3, one byte of them in each word. Bytes 0
// and 1 are rows g and g + 8 of one A operand, and bytes 2 and 3 of another.
struct Fragment {
    Words2 operands[2][kWarp];
};

// Public constants of one output. A residue x is held as x * s - m, where s^2 = sign * R / (M / m)
// mod m and M = MA * MB, so that a Montgomery product of two is their digit, up to the sign.
struct KeyedSlot {
    u32 modulus; // 0 where the slot is no channel, which makes a fold a shift
    u32 sign;    // 1 or -1
    u32 input;   // where its digit goes
    u32 product; // MB mod m
    u32 wrap;    // -2^16 * s * MB mod m
    u32 residue; // the index among a number's residues, in A and then in B, or else their count
    u32 enter, leave; // R times the factors from the split engine's form to this one, and back
};

// The secret words that one prime's matrix is made from. These are offsets, and those for both
// primes follow the key's KeyLayout.
struct SeedLayout {
    unsigned prime;     // N in A, and then in B
    unsigned diagonal;  // (MB + k * N) / a mod a
    unsigned multiples; // k = -MB / N mod a, and zeros to the end of a row of inputs
    unsigned half_words;

    constexpr explicit SeedLayout(SizeClass size)
        : prime(0), diagonal(2 * size.channels), multiples(diagonal + size.channels),
          half_words(multiples + size.channels + kRowInputs)
    {
    }
};

} // namespace og::cuda

#endif
