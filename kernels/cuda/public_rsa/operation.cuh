// The RSA public operation: its size classes, key image and kernel body. Keys and the count are
// public; operands and results are not.
//
// Each result y is checked by (x / R)^e * R^e = y, with R^e from the host. That is a second
// exponentiation in which no intermediate value recurs, so a unit that always errs in the same way
// does not pass it, and nor does a damaged key image, as they would a mere repetition.
#ifndef OG_CUDA_PUBLIC_RSA_OPERATION_CUH
#define OG_CUDA_PUBLIC_RSA_OPERATION_CUH

#include <cstring>

#include "kernels/common/fault_sites.h"
#include "kernels/common/montgomery.h"
#include "kernels/common/rsa_key.h"
#include "kernels/cuda/public_rsa/montgomery.cuh"

namespace og::cuda {

// More lanes answer sooner and fill the device with fewer operands; more words per lane spend a
// larger share of the time multiplying. Lanes divide 32, and words are a multiple of 4.
struct PublicShape {
    unsigned lanes;
    unsigned lane_words;

    constexpr unsigned words() const { return lanes * lane_words; }
};

constexpr PublicShape kPublicShapes[] = {{4, 8}, {8, 8}, {8, 12}, {16, 8}, {16, 12}, {32, 8}};
constexpr unsigned kPublicBlockThreads = 128;

// The modulus follows, and then R^2 and R^e modulo it, each as long as the class.
struct alignas(16) PublicKeyHead {
    u64 e;
    u32 factor;
    u32 serial; // see og_rsa_words
};

inline size_t public_image_bytes(size_t words)
{
    return sizeof(PublicKeyHead) + 3 * words * sizeof(u32);
}

inline void fill_public_image(size_t words, const og_rsa_words &key, void *image)
{
    auto *head = static_cast<PublicKeyHead *>(image);
    auto *modulus = reinterpret_cast<u32 *>(head + 1);

    *head = {key.e, og_montgomery_factor(key.n[0]), key.serial};
    std::memcpy(modulus, key.n, words * sizeof(u32));
    og_montgomery_radix_squared(modulus + words, key.n, words, key.modulus_words);
    og_montgomery_radix_power(modulus + 2 * words, modulus + words, key.n, words, key.e);
}

// Warps work alone, each on a run of operands. Those cross the bus in whole lines, and change to
// the lanes' order in shared memory.
template <unsigned kLanes, unsigned kWords>
class PublicKernel {
    static_assert(kWords % 4 == 0);

  public:
    static constexpr size_t kSharedBytes = sizeof(u32) * kPublicBlockThreads * kWords;

    static constexpr unsigned blocks(unsigned count)
    {
        return (count * kLanes + kPublicBlockThreads - 1) / kPublicBlockThreads;
    }

    static OG_DEVICE void run(const void *const *keys, const u32 *key_serials, const u8 *input,
                              u8 *output, u8 *verdicts, unsigned count)
    {
        const unsigned first =
            (block_index() * kPublicBlockThreads + thread_index()) / kWarp * kRun;
        if (first >= count)
            return;
        const unsigned present = count - first < kRun ? count - first : kRun;

        // A group with no operand works on zero, under the key of the run's last operand.
        const unsigned group = lane() / kLanes;
        const unsigned own = first + (group < present ? group : present - 1);
        const void *const volatile *key = &keys[own];
        const u32 serial = key_serials[own];
        const size_t start = size_t{first} * kOperandQuads;
        const Words4 *operands = reinterpret_cast<const Words4 *>(input) + start;
        Words4 *results = reinterpret_cast<Words4 *>(output) + start;

        // The check reads the key's address, the operand and the result from the host's memory.
        bool good = true;
        OG_NO_UNROLL
        for (unsigned pass = 0; pass < 2; pass++) {
            const bool checking = pass == 1;
            const auto *image = static_cast<const PublicKeyHead *>(*key);
            Number y = power(read_number(operands, present), image, checking, good);
            if (checking) {
                good &= image->serial == serial;
                good &= are_equal(y, read_number(results, present));
            } else {
                OG_FAULT_SITE(OG_SITE_RSA_OUTPUT, image->e, y.word[0]);
                write_result(y, results, present);
                sync_warp();
            }
        }
        if (!good && group < present) {
            OG_UNROLL
            for (unsigned i = 0; i < kLaneQuads; i++)
                results[lane() * kLaneQuads + i] = Words4{};
        }

        // The host takes a verdict to mean that its output is there and its key is free.
        const u32 good_lanes = ballot(good);
        sync_warp();
        fence_host();
        if (lane() < present)
            verdicts[first + lane()] = (good_lanes >> lane() * kLanes & 1) != 0
                                           ? OG_VERDICT_GOOD
                                           : OG_VERDICT_CHECK_FAILED;
    }

  private:
    using Ring = LimbRing<kLanes, kWords>;
    using Number = Slice<kWords>;

    static constexpr unsigned kRun = kWarp / kLanes;
    static constexpr unsigned kLaneQuads = kWords / 4;
    static constexpr unsigned kOperandQuads = kLanes * kLaneQuads;

    static OG_DEVICE unsigned lane() { return thread_index() % kWarp; }

    static OG_DEVICE Words4 *warp_staging()
    {
        return reinterpret_cast<Words4 *>(shared_memory()) + (thread_index() - lane()) * kLaneQuads;
    }

    // Operands are big-endian, so a group's first lane finds its slice at the operand's end.
    static OG_DEVICE Words4 &staged_quad(unsigned quad)
    {
        return warp_staging()[(lane() ^ (kLanes - 1)) * kLaneQuads + kLaneQuads - 1 - quad];
    }

    // Leaves shared memory wiped.
    static OG_DEVICE Number read_number(const Words4 *run_start, unsigned present)
    {
        OG_UNROLL
        for (unsigned i = 0; i < kLaneQuads; i++) {
            const unsigned index = i * kWarp + lane();
            Words4 quad = {};
            if (index < present * kOperandQuads)
                quad = load_afresh(run_start + index);
            warp_staging()[index] = quad;
        }
        sync_warp();

        Number x;
        OG_UNROLL
        for (unsigned i = 0; i < kLaneQuads; i++) {
            const Words4 quad = staged_quad(i);
            staged_quad(i) = Words4{};
            OG_UNROLL
            for (unsigned j = 0; j < 4; j++)
                x.word[4 * i + j] = swap_bytes(quad.word[3 - j]);
        }
        sync_warp();
        return x;
    }

    // Leaves shared memory wiped.
    static OG_DEVICE void write_result(const Number &result, Words4 *run_start, unsigned present)
    {
        OG_UNROLL
        for (unsigned i = 0; i < kLaneQuads; i++) {
            Words4 quad;
            OG_UNROLL
            for (unsigned j = 0; j < 4; j++)
                quad.word[3 - j] = swap_bytes(result.word[4 * i + j]);
            staged_quad(i) = quad;
        }
        sync_warp();

        OG_UNROLL
        for (unsigned i = 0; i < kLaneQuads; i++) {
            const unsigned index = i * kWarp + lane();
            const Words4 quad = warp_staging()[index];
            warp_staging()[index] = Words4{};
            if (index < present * kOperandQuads)
                run_start[index] = quad;
        }
    }

    static OG_DEVICE Number key_number(const PublicKeyHead *key, unsigned which)
    {
        const Words4 *quads = reinterpret_cast<const Words4 *>(key + 1) + which * kOperandQuads +
                              lane() % kLanes * kLaneQuads;
        Number number;
        OG_UNROLL
        for (unsigned i = 0; i < kLaneQuads; i++) {
            const Words4 quad = quads[i];
            OG_UNROLL
            for (unsigned j = 0; j < 4; j++)
                number.word[4 * i + j] = quad.word[j];
        }
        return number;
    }

    // The warp multiplies whenever one of its groups wants to, and the others drop the product.
    static OG_DEVICE void multiply_if(bool wanted, const Ring &ring, Number &value,
                                      const Number &factor)
    {
        if (ballot(wanted) == 0)
            return;
        const Number product = ring.multiply(value, factor);
        const u32 mask = mask_of_bit(wanted ? 1 : 0);
        OG_UNROLL
        for (unsigned i = 0; i < kWords; i++)
            value.word[i] = select(mask, product.word[i], value.word[i]);
    }

    // Across the group.
    static OG_DEVICE bool are_equal(const Number &a, const Number &b)
    {
        u32 difference = 0;
        OG_UNROLL
        for (unsigned i = 0; i < kWords; i++)
            difference |= a.word[i] ^ b.word[i];
        const u32 own_lanes = ~0U >> (kWarp - kLanes) << lane() / kLanes * kLanes;
        return (ballot(difference != 0) & own_lanes) == 0;
    }

    // x^e, as (x * R)^(e - 1) * x, or when checking as x^(e - 1) * (x * R^(e - 1)), where each
    // product also divides by R.
    static OG_DEVICE Number power(const Number &x, const PublicKeyHead *key, bool checking,
                                  bool &good)
    {
        const u64 e = key->e;
        const Ring ring(key_number(key, 0), key->factor);
        const Number scaled = ring.multiply(x, key_number(key, checking ? 2 : 1));
        // Products that are always zero, as under a wiped key image, would pass the check.
        good &= are_equal(scaled, Number{}) == are_equal(x, Number{});
        const Number base = checking ? x : scaled;
        const Number last = checking ? scaled : x;

        unsigned top_bit = 1;
        while (ballot(e >> top_bit > 1) != 0)
            top_bit++;

        Number value = base;
        OG_NO_UNROLL
        for (unsigned bit = top_bit; bit-- > 0;) {
            const bool started = e >> bit > 1;
            multiply_if(started, ring, value, value);
            multiply_if(started && bit > 0 && (e >> bit & 1) != 0, ring, value, base);
        }
        OG_FAULT_SITE(OG_SITE_RSA_PRODUCT, e, value.word[0]);
        // e is odd.
        return ring.multiply(value, last);
    }
};

template <unsigned kClass>
using PublicKernelOf = PublicKernel<kPublicShapes[kClass].lanes, kPublicShapes[kClass].lane_words>;

} // namespace og::cuda

#endif
