// AES-256-CTR for one block of threads, with tables in shared memory and round keys in registers.
//
// Every lane has a copy of the tables in a bank of its own, and they serve all rounds and the key
// schedule. So no bank, global address or branch depends on the key, the data or the keystream.
// Counters, addresses and lengths are public. Words are columns, with row 0 in the low byte.
#ifndef OG_CUDA_AES_CIPHER_CUH
#define OG_CUDA_AES_CIPHER_CUH

#include "kernels/common/aes_sbox.h"
#include "kernels/common/fault_sites.h"
#include "kernels/cuda/ptx/device_ops.cuh"

namespace og::cuda::aes {

// One thread for each value of a byte: a thread fills one row of the tables, and the last byte of
// its counter never changes.
constexpr unsigned kThreads = 256;
constexpr unsigned kBlockBytes = 16;
constexpr unsigned kSweepBytes = kThreads * kBlockBytes;
// A row holds a word for each lane from the table for state row 0, then from that for row 1.
constexpr unsigned kRowBytes = 2 * kWarp * sizeof(u32);
constexpr unsigned kTableBytes = 256 * kRowBytes;
constexpr unsigned kRounds = 14;

struct Counter {
    u64 high, low;

    static Counter from_bytes(const u8 *bytes)
    {
        Counter counter = {};
        for (unsigned i = 0; i < 8; i++)
            counter = {counter.high << 8 | bytes[i], counter.low << 8 | bytes[8 + i]};
        return counter;
    }

    OG_HOST_DEVICE Counter operator+(u64 blocks) const
    {
        return {high + (low + blocks < low ? 1 : 0), low + blocks};
    }
};

// A stretch of one stream. Without a source, the destination gets bare keystream.
struct Span {
    Counter counter;
    const u8 *source;
    u8 *destination;
    u64 length;

    // The offset is a multiple of kBlockBytes, and below the length.
    OG_HOST_DEVICE Span part(u64 offset, u64 most) const
    {
        return {counter + offset / kBlockBytes, source != nullptr ? source + offset : nullptr,
                destination + offset, length - offset < most ? length - offset : most};
    }
};

#ifdef __CUDACC__
OG_DEVICE u32 table_word(u32 offset)
{
    return *reinterpret_cast<const u32 *>(shared_memory() + offset);
}

// base + kRowBytes * byte 0 or 2 of the word, in one instruction of the multiplier.
template <unsigned kByte>
OG_DEVICE u32 add_rows(u32 base, u32 word)
{
    return kByte == 0 ? __dp2a_lo(kRowBytes, word, base) : __dp2a_hi(kRowBytes, word, base);
}
#else
// The host model checks the bank of every call.
u32 table_word(u32 offset);

template <unsigned kByte>
u32 add_rows(u32 base, u32 word)
{
    return base + kRowBytes * (word >> 8 * kByte & 0xff);
}
#endif

// One-to-one in each argument, so a single wrong value always changes a digest. It is not linear,
// so the like errors of a stuck bit do not cancel.
OG_DEVICE u64 absorb(u64 digest, u64 value)
{
    const u64 mixed = (digest + value) * 0x9e3779b97f4a7c15;
    return mixed ^ mixed >> 32;
}

// A barrier must follow.
OG_DEVICE void fill_tables()
{
    const u32 once = og_aes_substitute(thread_index()) & 0xff;
    const u32 twice = once << 1 ^ (once >> 7) * 0x11b;
    const u32 entry = twice * 0x01000001 ^ once * 0x01010100;
    auto *row = reinterpret_cast<Words4 *>(shared_memory()) + thread_index() * (kRowBytes / 16);

    OG_UNROLL
    for (unsigned i = 0; i < kRowBytes / 16; i++) {
        const unsigned staggered = (i + thread_index()) % (kRowBytes / 16);
        const u32 word = staggered < kRowBytes / 32 ? entry : permute_bytes(entry, 0, 0x2103);
        row[staggered] = {{word, word, word, word}};
    }
}

class Cipher {
  public:
    OG_DEVICE explicit Cipher(const u32 key[8]) : bank_(thread_index() % kWarp * sizeof(u32))
    {
        OG_UNROLL
        for (unsigned i = 0; i < 8; i++)
            keys_[i] = key[i];
        OG_UNROLL
        for (unsigned i = 8; i < 4 * (kRounds + 1); i++) {
            u32 word = keys_[i - 1];
            if (i % 4 == 0)
                word = substitute(word, word, word, word);
            if (i % 8 == 0)
                word = permute_bytes(word, 0, 0x0321) ^ 1U << (i / 8 - 1);
            keys_[i] = keys_[i - 8] ^ word;
        }
        // round() adds the key before it swaps halves, where an instruction has an input to spare.
        OG_UNROLL
        for (unsigned i = 4; i < 4 * kRounds; i++)
            keys_[i] = opaque(swap_halves(keys_[i]));
    }

    // All threads call this, each for every kThreads-th block. The length is below 2^31. Without a
    // destination nothing is written. Returns the digest, with this thread's keystream absorbed.
    OG_DEVICE u64 apply(const Span &span, u64 digest = 0) const
    {
        const u32 length = static_cast<u32>(span.length);
        const uintptr_t addresses = reinterpret_cast<uintptr_t>(span.source) |
                                    reinterpret_cast<uintptr_t>(span.destination);
        const u32 aligned_length = addresses % kBlockBytes == 0 ? length : 0;
        Opening opening = {};

        OG_NO_UNROLL
        for (u32 at = thread_index() * kBlockBytes; at < length; at += kSweepBytes) {
            const bool whole = at + kBlockBytes <= aligned_length;
            Words4 input = {};
            if (whole && span.source != nullptr)
                input = *reinterpret_cast<const Words4 *>(span.source + at);

            const u32 low = static_cast<u32>(span.counter.low) + at / kBlockBytes;
            if (at < kSweepBytes || (low & 0xff00) == 0)
                opening = open(span.counter + at / kBlockBytes);
            Words4 state = resume(opening, low);
            OG_FAULT_SITE(OG_SITE_AES_ROUND, span.counter.low + at / kBlockBytes, state.word[0]);
            Words4 output = input;
            finish(output, state);

            if (!whole && span.source != nullptr)
                add_bytewise(span, at, input, output);
            if (span.destination != nullptr) {
                OG_FAULT_SITE(OG_SITE_AES_OUTPUT, span.counter.low + at / kBlockBytes,
                              output.word[0]);
                if (whole)
                    *reinterpret_cast<Words4 *>(span.destination + at) = output;
                else
                    write_bytewise(span, at, output);
            }
            digest = absorb_difference(digest, input, output);
        }
        return digest;
    }

  private:
    // The first two rounds, less what byte 14 of the counter adds to them. It reaches one column
    // of the first round and one byte in each column of the second: 5 lookups instead of 32.
    struct Opening {
        u32 first;
        Words4 second;
    };

    OG_DEVICE static u32 swap_halves(u32 word) { return permute_bytes(word, 0, 0x1032); }

    // What the byte in row kRow adds to its new column; rows 2 and 3 need their halves swapped.
    // A table row is 256 bytes, so one permutation can make the whole address. Half of them go to
    // the multiplier instead, which has nothing else to do.
    template <unsigned kRow>
    OG_DEVICE u32 look_up(u32 column) const
    {
        if constexpr (kRow % 2 == 0)
            return table_word(add_rows<kRow>(bank_, column));
        else
            return table_word(permute_bytes(column, bank_, 0x5504 | kRow << 4) + kRowBytes / 2);
    }

    // The S-box of row i of the i-th argument. Byte 2 of both tables' entries is the plain value.
    OG_DEVICE u32 substitute(u32 a, u32 b, u32 c, u32 d) const
    {
        return permute_bytes(permute_bytes(look_up<0>(a), look_up<1>(b), 0x62),
                             permute_bytes(look_up<2>(c), look_up<3>(d), 0x62), 0x5410);
    }

    OG_DEVICE Words4 round(const Words4 &state, unsigned number) const
    {
        const u32 *in = state.word;
        Words4 next;
        OG_UNROLL
        for (unsigned i = 0; i < 4; i++)
            next.word[i] = look_up<0>(in[i]) ^ look_up<1>(in[(i + 1) % 4]) ^
                           swap_halves(look_up<2>(in[(i + 2) % 4]) ^ look_up<3>(in[(i + 3) % 4]) ^
                                       keys_[4 * number + i]);
        return next;
    }

    OG_DEVICE u32 toggle_first(u32 column, u32 counter_low) const
    {
        return column ^ swap_halves(look_up<2>(swap_bytes(counter_low) ^ keys_[3]));
    }

    OG_DEVICE Words4 toggle_second(const Words4 &state, u32 column) const
    {
        return {{state.word[0] ^ look_up<1>(column), state.word[1] ^ look_up<0>(column),
                 state.word[2] ^ swap_halves(look_up<3>(column)),
                 state.word[3] ^ swap_halves(look_up<2>(column))}};
    }

    OG_DEVICE Opening open(Counter counter) const
    {
        const u32 low = static_cast<u32>(counter.low);
        const Words4 first = round({{swap_bytes(static_cast<u32>(counter.high >> 32)) ^ keys_[0],
                                     swap_bytes(static_cast<u32>(counter.high)) ^ keys_[1],
                                     swap_bytes(static_cast<u32>(counter.low >> 32)) ^ keys_[2],
                                     swap_bytes(low) ^ keys_[3]}},
                                   1);
        return {toggle_first(first.word[1], low), toggle_second(round(first, 2), first.word[1])};
    }

    OG_DEVICE Words4 resume(const Opening &opening, u32 counter_low) const
    {
        return toggle_second(opening.second, toggle_first(opening.first, counter_low));
    }

    // Runs rounds 3 to 14, and XORs the result into `data`.
    OG_DEVICE void finish(Words4 &data, Words4 state) const
    {
        OG_UNROLL
        for (unsigned number = 3; number < kRounds; number++)
            state = round(state, number);
        const u32 *in = state.word;
        OG_UNROLL
        for (unsigned i = 0; i < 4; i++)
            data.word[i] ^= substitute(in[i], in[(i + 1) % 4], in[(i + 2) % 4], in[(i + 3) % 4]) ^
                            keys_[4 * kRounds + i];
    }

    // Reads the input, and XORs it into the output.
    OG_DEVICE static void add_bytewise(const Span &span, u32 at, Words4 &input, Words4 &output)
    {
        const u32 count = static_cast<u32>(span.length) - at;
        OG_UNROLL
        for (unsigned i = 0; i < kBlockBytes; i++)
            if (i < count)
                input.word[i / 4] |= static_cast<u32>(span.source[at + i]) << 8 * (i % 4);
        OG_UNROLL
        for (unsigned i = 0; i < 4; i++)
            output.word[i] ^= input.word[i];
    }

    OG_DEVICE static void write_bytewise(const Span &span, u32 at, const Words4 &output)
    {
        const u32 count = static_cast<u32>(span.length) - at;
        OG_UNROLL
        for (unsigned i = 0; i < kBlockBytes; i++)
            if (i < count)
                span.destination[at + i] = static_cast<u8>(output.word[i / 4] >> 8 * (i % 4));
    }

    // The keystream is taken back out of the very words that were written. That XOR is spelt as a
    // sum, or the compiler would cancel it against the first one.
    OG_DEVICE static u64 absorb_difference(u64 digest, const Words4 &input, const Words4 &output)
    {
        u32 keystream[4];
        OG_UNROLL
        for (unsigned i = 0; i < 4; i++)
            keystream[i] =
                output.word[i] + input.word[i] - 2 * opaque(output.word[i] & input.word[i]);
        digest = absorb(digest, u64{keystream[1]} << 32 | keystream[0]);
        return absorb(digest, u64{keystream[3]} << 32 | keystream[2]);
    }

    u32 bank_; // in bytes
    u32 keys_[4 * (kRounds + 1)];
};

} // namespace og::cuda::aes

#endif
