// Ways to v = u * v^(d - 1) for a secret d. Each runs the same products for every d of a size
// class; d only picks operands, by masks and by table rows that share their banks. `raise` has
// kWorkBytes of shared memory, and returns whether this block is to finish the operation.
#ifndef OG_CUDA_PRIVATE_RSA_EXPONENT_CUH
#define OG_CUDA_PRIVATE_RSA_EXPONENT_CUH

#include "kernels/cuda/rns/channel.cuh"

namespace og::cuda {

// A place to keep one number. In memory each thread has its own words, on its own bank.
template <class Halves>
class MemorySpillSlot {
  public:
    static constexpr unsigned kBytes = Halves::kThreads * sizeof(typename Halves::Number);

    OG_DEVICE MemorySpillSlot(u32 *memory, unsigned index)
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
class RegisterSpillSlot {
  public:
    OG_DEVICE RegisterSpillSlot(u32 * /*memory*/, unsigned /*index*/) {}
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
    static constexpr unsigned kBlocksPerOperation = 1;

    template <class Halves>
    using SpillSlot = RegisterSpillSlot<Halves>;
    template <class Halves>
    static constexpr unsigned kWorkBytes = 0;
    template <class Halves>
    static constexpr unsigned kStashBytes = 0;

    template <class Halves>
    static OG_DEVICE bool raise(const Halves &halves, typename Halves::Number &v,
                                const SpillSlot<Halves> &u, u32 * /*work*/)
    {
        static_assert(Halves::kRowsPerThread == 1, "rows 2i and 2i + 1 are neighbouring lanes");
        const unsigned lane = thread_index() % kWarp;
        const u32 multiplies = mask_of_bit(lane % 2);
        const u32 *exponent = halves.key_half(0) + Halves::kKey.exponent;
        const auto from_lane = [&](unsigned source, unsigned i) {
            return Residue{shuffle(v[i].a, source), shuffle(v[i].b, source)};
        };
        typename Halves::Number one;
        typename Halves::Number owed;
        typename Halves::Number square;

        // The multiplying row runs one product behind, which hides the shuffle's delay.
        Halves::assign(one, [&](unsigned i) { return halves.constant(i, Halves::kKey.one); });
        Halves::assign(owed, [&](unsigned i) { return one[i]; });
        Halves::assign(v, [&](unsigned i) { return select(multiplies, u(i), v[i]); });
        OG_NO_UNROLL
        for (unsigned word = 0; word < Halves::kWords; word++) {
            const u32 bits = exponent[word];
            OG_NO_UNROLL
            for (unsigned bit = 0; bit < 32; bit++) {
                Halves::assign(square, [&](unsigned i) { return from_lane(lane & ~1U, i); });
                halves.multiply(v, [&](unsigned i) { return select(multiplies, owed[i], v[i]); });
                const u32 wanted = mask_of_bit(bits >> bit & 1);
                Halves::assign(owed, [&](unsigned i) { return select(wanted, square[i], one[i]); });
            }
        }
        halves.multiply(v, [&](unsigned i) { return owed[i]; });
        Halves::assign(v, [&](unsigned i) { return from_lane(lane | 1, i); });
        return true;
    }
};

// Left to right over a sliding window, for the least work. A square costs the same as any product
// here, so each step reads a table row and then masks choose between it and x itself. The key's
// schedule starts with as many squares of one as make up the worst case.
struct SlidingWindow {
    static constexpr unsigned kRowsPerHalf = 1;
    static constexpr unsigned kBlocksPerOperation = 1;

    template <class Halves>
    using SpillSlot = MemorySpillSlot<Halves>;
    template <class Halves>
    static constexpr unsigned kWorkBytes = kWindowEntries *SpillSlot<Halves>::kBytes;
    template <class Halves>
    static constexpr unsigned kStashBytes = 2 * SpillSlot<Halves>::kBytes;

    template <class Halves>
    static OG_DEVICE bool raise(const Halves &halves, typename Halves::Number &v,
                                const SpillSlot<Halves> &u, u32 *table)
    {
        raise_by([&](auto y) { halves.multiply(v, y); }, halves, v, u, table);
        return true;
    }

  protected:
    // multiply(y) is v = v * y.
    template <class Multiply, class Halves>
    static OG_DEVICE void raise_by(Multiply multiply, const Halves &halves,
                                   typename Halves::Number &v, const SpillSlot<Halves> &u,
                                   u32 *table)
    {
        using Row = SpillSlot<Halves>;

        // The last row holds v^2 until the last power replaces it.
        const Row square(table, kWindowEntries - 1);
        Row(table, 0).store(v);
        multiply([&](unsigned i) { return v[i]; });
        square.store(v);
        Halves::assign(v, Row(table, 0));
        OG_NO_UNROLL
        for (unsigned entry = 1; entry < kWindowEntries; entry++) {
            multiply(square);
            Row(table, entry).store(v);
        }

        Halves::assign(v, [&](unsigned i) { return halves.constant(i, Halves::kKey.one); });
        follow_schedule(multiply, halves, v, table);
        multiply(u);
    }

  private:
    template <class Multiply, class Halves>
    static OG_DEVICE void follow_schedule(Multiply multiply, const Halves &halves,
                                          const typename Halves::Number &x, u32 *table)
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
            multiply([&](unsigned share) {
                const unsigned row = share % kRows;
                return select(squares[row], x[share], SpillSlot<Halves>(table, entry[row])(share));
            });
        }
    }
};

// The same on a OneKeyEngine, with the key in its matrices meanwhile.
struct OneKeyWindow : SlidingWindow {
    template <class Halves>
    static OG_DEVICE bool raise(Halves &halves, typename Halves::Number &v,
                                const SpillSlot<Halves> &u, u32 *table)
    {
        halves.engine().take_in_prime(halves.batch().tables, halves.key_half(0));
        sync_block();
        raise_by([&](auto y) { halves.engine().multiply_keyed(v, y); }, halves, v, u, table);
        sync_block();
        halves.restart();
        return true;
    }
};

} // namespace og::cuda

#endif
