// What the host prepares and the private-operation kernels read. docs/arithmetic.md explains the
// method and derives the bounds; its names are used here: bases A and B of `channels` primes each,
// their products MA and MB, and N for the RSA prime of the half at hand.
#ifndef OG_CUDA_RNS_LAYOUT_CUH
#define OG_CUDA_RNS_LAYOUT_CUH

#include "kernels/cuda/ptx/device_ops.cuh"

namespace og::cuda {

struct SizeClass {
    unsigned prime_words;
    unsigned channels; // in each base
};

constexpr SizeClass kSizeClasses[] = {
    {16, 20}, {32, 36}, {48, 52}, {64, 68}, {96, 104}, {128, 136}, {224, 240}, {64, 69},
};
// No key is sorted into the last entry. It is class 3 with room for the keyed engine's numbers.
constexpr unsigned kPrivateClasses = sizeof(kSizeClasses) / sizeof(kSizeClasses[0]) - 1;
constexpr unsigned kRoomyClass = kPrivateClasses;

// The forms of the public matrices. The last two serve the warpgroup and the quad engine alike.
enum class EngineKind {
    split,
    halves,
    words,
};

// Residues enter the tensor cores whole, or as two halves that share the matrix entries.
OG_HOST_DEVICE constexpr unsigned input_bytes(EngineKind engine)
{
    return engine == EngineKind::words ? 4 : 2;
}

// Every channel modulus is a prime of the form k * 2^16 - 1 in this range.
constexpr u32 kModulusFloor = 1U << 30;
constexpr u32 kModulusCeiling = 23170U << 16; // 2^30.5

// Up to here the partial sums of a base extension can be paired in 32 bits.
constexpr unsigned kNarrowSumChannels = 69;

// A sliding window of this many bits uses a table of the odd powers below 2^kWindowBits.
constexpr unsigned kWindowBits = 3;
constexpr unsigned kWindowEntries = 1U << (kWindowBits - 1);
constexpr unsigned kStepBits = 4; // a step is 0 to square, or 1 + the entry to multiply by
constexpr unsigned kStepsPerWord = 32 / kStepBits;

// The quotient of the recombined result by n is estimated from this many of n's top bits.
constexpr unsigned kQuotientBits = 20;

// A key on the device is an array of words; these are offsets into it. The halves are secret.
struct KeyLayout {
    unsigned steps; // enough for the worst exponent, so that every key takes them all

    unsigned e;          // 2 words
    unsigned top_shift;  // bits(n) - kQuotientBits
    unsigned reciprocal; // 2^(kQuotientBits + 31) / ((n >> top_shift) + 1)
    unsigned serial;     // see og_rsa_words
    unsigned modulus;    // 2 * prime_words, and a zero word
    unsigned halves;

    // Within a half. A number in residues is `channels` words in A, then as many in B.
    unsigned quotient_factor; // -2^32 / (N * MA / a) mod a, in A only; never zero
    unsigned quotient_ratio;  // that times 2^32 / a, rounded down
    unsigned prime;           // N, in B only
    unsigned one;             // MA mod N
    unsigned cube;            // MA^3 mod N
    unsigned coefficient;     // the other prime's inverse mod N
    unsigned other_prime;     // prime_words
    unsigned exponent;        // d - 1 in prime_words, and a zero word
    unsigned schedule;        // the sliding window's steps for d - 1, first step lowest
    unsigned half_words;

    unsigned words;

    constexpr explicit KeyLayout(SizeClass size)
        : steps(32 * size.prime_words + (32 * size.prime_words + kWindowBits - 1) / kWindowBits),
          e(0), top_shift(2), reciprocal(3), serial(4), modulus(5),
          halves(modulus + 2 * size.prime_words + 1), quotient_factor(0),
          quotient_ratio(size.channels), prime(2 * size.channels), one(prime + size.channels),
          cube(one + 2 * size.channels), coefficient(cube + 2 * size.channels),
          other_prime(coefficient + 2 * size.channels), exponent(other_prime + size.prime_words),
          schedule(exponent + size.prime_words + 1),
          half_words(schedule + steps / kStepsPerWord + 2), words(halves + 2 * half_words)
    {
    }
};

// Public constants of channel i of both bases. R is 2^32, which each reduction divides by.
struct Channel {
    u32 a, b;
    u32 word_shift_a, word_shift_b; // R^(prime_words + 1)
    u32 cofactor;                   // MA / a mod a
    u32 cofactor_inverse;           // R / (MA / a) mod a
    u32 b_scale;                    // R times the factor that the engine's residues in B carry
    u32 product_factor;             // split engine: R^2 * (MB / b) / MA mod b
    u32 wrap;                       // split engine: -R * MB mod a
    u32 entry_shift;                // one-key engine: R^2 mod b
};

struct Fragment;
struct KeyedSlot;

struct Tables {
    const Channel *channels;
    // Row i: the low prime_words + 1 words of MA / a_i, then 2^62 / a_i. A last row holds -MA.
    const u32 *cofactor_words;
    const Words4 *matrices; // in the engine's own order
    // For the keyed engine only.
    const KeyedSlot *keyed_slots;
    const Fragment *keyed_matrix;
};

struct PrivateBatch {
    Tables tables;
    unsigned frame_bytes; // of the kernel's stack
    // These five are in host memory.
    const u32 *const *keys;
    const u32 *key_serials;
    const u32 *input;
    u32 *output;
    u8 *verdicts;

    u32 *stash; // device memory for numbers set aside, which is zero between launches
    unsigned count;
    unsigned block_operations; // how many each block takes; fewer than it could finish sooner
    u64 blinding_bits;         // the union of e - 1 over the batch's keys
    u64 nonce;                 // never repeated under one seed
    u32 seed[8];               // secret
};

} // namespace og::cuda

#endif
