// Two ways to v = u * v^(d - 1) for a secret d. Both run the same products for every d of a size
// class; d only picks operands, by masks and by table rows that share their banks.
#ifndef OG_CUDA_RSA_EXPONENT_CUH
#define OG_CUDA_RSA_EXPONENT_CUH

#include "kernels/cuda/rns_channel.cuh"

namespace og::cuda {

// A place to keep one number. In memory each thread has its own words, on its own bank.
template <class Halves>
class MemoryShelf {
  public:
    OG_DEVICE MemoryShelf(u32 *memory, unsigned index)
        : words_(memory + (index * 2 * Halves::kShare * Halves::kThreads + thread_index()))
    {
    }
    OG_DEVICE Residue operator()(size_t share) const
    {
        return {words_[2 * share * Halves::kThreads], words_[(2 * share + 1) * Halves::kThreads]};
    }
    OG_DEVICE void store(const typename Halves::Number &x) const
    {
        OG_UNROLL
        for (size_t i = 0; i < Halves::kShare; i++) {
            words_[2 * i * Halves::kThreads] = x[i].a;
            words_[(2 * i + 1) * Halves::kThreads] = x[i].b;
        }
    }

  private:
    u32 *words_;
};

template <class Halves>
class RegisterShelf {
  public:
    OG_DEVICE RegisterShelf(u32 * /*memory*/, unsigned /*index*/) {}
    OG_DEVICE Residue operator()(size_t share) const { return number_[share]; }
    OG_DEVICE void store(const typename Halves::Number &x)
    {
        Halves::assign(number_, [&](unsigned i) { return x[i]; });
    }

  private:
    typename Halves::Number number_ = {};
};

// Right to left, for the shortest wait: of two rows, one squares v while the other multiplies into
// u. That is one product's time per bit, and twice the work.
struct PairedChains {
    static constexpr unsigned kRowsPerHalf = 2;
    static constexpr unsigned kTableNumbers = 0;
    static constexpr bool kShelvesInStash = false;

    template <class Halves>
    using Shelf = RegisterShelf<Halves>;

    template <class Halves>
    static OG_DEVICE void raise(const Halves &halves, typename Halves::Number &v,
                                const Shelf<Halves> &u, u32 * /*table*/)
    {
        static_assert(Halves::kShare == 1, "rows 2i and 2i + 1 must be neighbouring lanes");
        const unsigned lane = thread_index() % kWarp;
        const u32 multiplies = mask_of_bit(lane % 2);
        const Residue one = halves.constant(0, Halves::kKey.one);
        const u32 *exponent = halves.key_half(0) + Halves::kKey.exponent;

        // The multiplying row runs one product behind, which hides the shuffle's delay.
        Residue owed = one;
        u32 bits = 0;
        u32 next_bits = exponent[0];
        v[0] = select(multiplies, u(0), v[0]);
        OG_NO_UNROLL
        for (unsigned i = 0; i < 32 * Halves::kWords; i++) {
            if (i % 32 == 0) {
                bits = next_bits;
                next_bits = exponent[i / 32 + 1];
            }
            const Residue factor = select(multiplies, owed, v[0]);
            const Residue square = {shuffle(v[0].a, lane & ~1U), shuffle(v[0].b, lane & ~1U)};
            halves.multiply(v, [&](unsigned /*share*/) { return factor; });
            owed = select(mask_of_bit(bits >> i % 32 & 1), square, one);
        }
        halves.multiply(v, [&](unsigned /*share*/) { return owed; });
        v[0] = {shuffle(v[0].a, lane | 1), shuffle(v[0].b, lane | 1)};
    }
};

// Left to right over a sliding window, for the least work. A square costs the same as any product
// here, so each step reads a table row and then masks choose between it and x itself. The key's
// schedule starts with as many squares of one as make up the worst case.
struct SlidingWindow {
    static constexpr unsigned kRowsPerHalf = 1;
    static constexpr unsigned kTableNumbers = kWindowEntries;
    static constexpr bool kShelvesInStash = true;

    template <class Halves>
    using Shelf = MemoryShelf<Halves>;

    template <class Halves>
    static OG_DEVICE void raise(const Halves &halves, typename Halves::Number &v,
                                const Shelf<Halves> &u, u32 *table)
    {
        using Row = Shelf<Halves>;

        // The last row holds v^2 until the last power replaces it.
        const Row square(table, kWindowEntries - 1);
        Row(table, 0).store(v);
        halves.square(v);
        square.store(v);
        Halves::assign(v, Row(table, 0));
        OG_NO_UNROLL
        for (unsigned entry = 1; entry < kWindowEntries; entry++) {
            halves.multiply(v, square);
            Row(table, entry).store(v);
        }

        Halves::assign(v, [&](unsigned i) { return halves.constant(i, Halves::kKey.one); });
        follow_schedule(halves, v, table);
        halves.multiply(v, u);
    }

  private:
    template <class Halves>
    static OG_DEVICE void follow_schedule(const Halves &halves, typename Halves::Number &x,
                                          u32 *table)
    {
        constexpr unsigned kRows = Halves::kRowsPerThread;
        const auto schedule_word = [&](unsigned row, unsigned index) {
            return halves.key_half(row)[Halves::kKey.schedule + index];
        };
        u32 steps[kRows] = {};
        u32 next_steps[kRows];

        OG_UNROLL
        for (unsigned row = 0; row < kRows; row++)
            next_steps[row] = schedule_word(row, 0);
        OG_NO_UNROLL
        for (unsigned i = 0; i < Halves::kKey.steps; i++) {
            u32 squares[kRows];
            u32 entry[kRows];
            OG_UNROLL
            for (unsigned row = 0; row < kRows; row++) {
                steps[row] >>= kStepBits;
                if (i % kStepsPerWord == 0) {
                    steps[row] = next_steps[row];
                    next_steps[row] = schedule_word(row, i / kStepsPerWord + 1);
                }
                const u32 choice = steps[row] % (1U << kStepBits) - 1;
                squares[row] = mask_of_bit(choice >> 31);
                entry[row] = choice % kWindowEntries;
            }
            halves.multiply(x, [&](unsigned share) {
                const unsigned row = share % kRows;
                return select(squares[row], x[share], Shelf<Halves>(table, entry[row])(share));
            });
        }
    }
};

} // namespace og::cuda

#endif
