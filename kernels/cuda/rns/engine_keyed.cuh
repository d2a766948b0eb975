// One exponentiation with one matrix product and one barrier for each modular product, which is
// the shortest wait. It goes right to left. Of the four lanes of a slot, the first two hold the
// chain that squares and the others the chain that multiplies; column 4 * chain + i of the B
// operand is byte i of that chain's digits. The matrix is secret, as are the numbers and the
// exponent, and no address or branch depends on them. It runs on sm_80 and later.
#ifndef OG_CUDA_RNS_ENGINE_KEYED_CUH
#define OG_CUDA_RNS_ENGINE_KEYED_CUH

#include "kernels/cuda/ptx/tensor_ops.cuh"
#include "kernels/cuda/rns/channel.cuh"
#include "kernels/cuda/rns/keyed_layout.cuh"

namespace og::cuda {

template <class Plan>
class KeyedEngine {
    static constexpr unsigned kChannels = Plan::kShape.channels;
    static constexpr unsigned kRowsForA = Plan::kShape.rows_for_a();
    static constexpr unsigned kRowsForB = Plan::kShape.rows_for_b();
    static constexpr unsigned kFirstInputOfB = Plan::kShape.first_input_of_b();
    static constexpr unsigned kGroupsInA = Plan::kShape.groups().a;
    static constexpr unsigned kWords = kSizeClasses[Plan::kClass].prime_words;

  public:
    static constexpr unsigned kWarps = Plan::kShape.warps;

    // Numbers are in the split engine's form, with a spare word for the slots that are no channel.
    struct alignas(128) Shared {
        u32 exchange[2][Plan::kShape.exchange_rows()][kWarp];
        u32 v[2 * kChannels + 1], u[2 * kChannels + 1], one[2 * kChannels + 1];
        u32 exponent[kWords]; // d - 1
    };

    struct Task {
        Shared *shared;
        const KeyedSlot *slots;
        const Fragment *matrix;
    };

    // u = u * v^(d - 1). The whole block calls this, between barriers.
    template <unsigned kFirst = 0>
    static OG_DEVICE void raise(const Task &task)
    {
        if constexpr (kFirst < kWarps) {
            constexpr Groups kRole = Plan::kShape.roles[kFirst];
            constexpr unsigned kEnd = end_of_role(kFirst);
            constexpr Groups kBefore = Plan::kShape.before(kFirst);
            const unsigned nth = thread_index() / kWarp - kFirst;
            if (nth < kEnd - kFirst)
                WarpWork<kRole.a, kRole.b>(task,
                                           {kBefore.a + nth * kRole.a, kBefore.b + nth * kRole.b})
                    .raise(task);
            else
                raise<kEnd>(task);
        }
    }

  private:
    // Neighbouring warps of one role share their code.
    static OG_HOST_DEVICE constexpr unsigned end_of_role(unsigned first)
    {
        constexpr KeyedShape kShape = Plan::kShape;
        unsigned end = first;
        while (end < kWarps && kShape.roles[end].a == kShape.roles[first].a &&
               kShape.roles[end].b == kShape.roles[first].b)
            end++;
        return end;
    }

    // One warp, with kA groups in base A and kB in base B.
    template <unsigned kA, unsigned kB>
    class WarpWork {
        static constexpr unsigned kGroups = kA + kB;
        // Two groups share a residue's work between them: odd lanes finish the first group and
        // even lanes the second.
        static constexpr unsigned kPairs = kGroups / 2;
        static constexpr unsigned kResidues = kGroups - kPairs;

      public:
        OG_DEVICE WarpWork(const Task &task, Groups before)
            : lane_(thread_index() % kWarp), odd_(mask_of_bit(lane_ % 2)),
              multiplies_(mask_of_bit(lane_ / 2 % 2)),
              slots_in_a_(task.slots + before.a * kGroupSlots + lane_ / 4),
              slots_in_b_(task.slots + (kGroupsInA + before.b) * kGroupSlots + lane_ / 4)
        {
            const Fragment *of_a = task.matrix + before.a * kRowsForA;
            const Fragment *of_b = task.matrix + (kGroupsInA * kRowsForA + before.b * kRowsForB);
            OG_UNROLL
            for (unsigned group = 0; group < kGroups; group++) {
                const Fragment *fragments =
                    is_in_a(group) ? of_a + group * kRowsForA : of_b + (group - kA) * kRowsForB;
                OG_UNROLL
                for (unsigned i = 0; i < 2 * rows_of(group); i++)
                    matrix_[group][i / 2][i % 2] = fragments[i / 2].operands[i % 2][lane_];
            }
            OG_UNROLL
            for (unsigned group = 0; group < kGroups; group++)
                fold_factor_[group] = opaque((slot_in(group).modulus + 1) >> 16);
            rounding_ = kA > 0 && slot_in(0).modulus == 0 ? 1U << 15 : 0;
            OG_UNROLL
            for (unsigned group = kA; group < kGroups; group++) {
                constexpr unsigned kRowWords = kRowInputs / 4;
                const unsigned word = (kRowsForB - 1) * kRowWords + lane_ % 4;
                const unsigned own = word + 2 * (before.b + group - kA);
                const unsigned read = word >= kFirstInputOfB / 4 ? own : word;
                last_word_[group] = read / kRowWords * kWarp + lane_ / 4 * 4 + read % kRowWords;
            }
            OG_UNROLL
            for (unsigned i = 0; i < kResidues; i++)
                set_up(i, *task.shared);
        }

        OG_DEVICE void raise(const Task &task)
        {
            Shared &shared = *task.shared;
            // The loop turns while the digits are on their way from shared memory.
            pass_digits(shared.exchange[0][0]);
            OG_NO_UNROLL
            for (unsigned bit = 0; bit < 32 * kWords; bit += 2) {
                const u32 bits = shared.exponent[bit / 32] >> bit % 32;
                OG_UNROLL
                for (unsigned i = 0; i < 2; i++) {
                    finish_product(mask_of_bit(bits >> i & 1));
                    pass_digits(shared.exchange[1 - i][0]);
                }
            }
            finish_product(0);

            OG_UNROLL
            for (unsigned i = 0; i < kResidues; i++) {
                const HeldResidue &held = held_[i];
                const u32 residue =
                    trim(reduce_product(held.x + held.m, slot(i).leave, held.m), held.m);
                if (multiplies_ != 0 && (is_pair(i) || odd_ != 0) &&
                    slot(i).residue < 2 * kChannels)
                    shared.u[slot(i).residue] = residue;
            }
        }

      private:
        // The next product is x * y. y is x * factor + owed, with the slot's sign: x itself in the
        // chain that squares, and in the other an earlier square, or else `one`.
        struct HeldResidue {
            u32 x, y, factor, owed, one;
            u32 m, wrap_low, wrap_high, byte;
            u64 bias; // a multiple of m that makes any product positive
        };

        // These compare as signed, because nvcc warns of an unsigned comparison with zero.
        static OG_DEVICE bool is_in_a(size_t group) { return static_cast<int>(group) < int{kA}; }
        static OG_DEVICE bool is_pair(unsigned i) { return static_cast<int>(i) < int{kPairs}; }
        static OG_DEVICE unsigned rows_of(unsigned group)
        {
            return is_in_a(group) ? kRowsForA : kRowsForB;
        }

        OG_DEVICE const KeyedSlot &slot_in(size_t group) const
        {
            return is_in_a(group) ? slots_in_a_[group * kGroupSlots]
                                  : slots_in_b_[(group - kA) * kGroupSlots];
        }
        OG_DEVICE const KeyedSlot &slot(unsigned i) const
        {
            return slot_in(is_pair(i) ? 2 * i + 1 - lane_ % 2 : kPairs + i);
        }

        OG_DEVICE void set_up(unsigned i, const Shared &shared)
        {
            const KeyedSlot &constants = slot(i);
            const u32 m = constants.modulus;
            const auto enter = [&](const u32 *number) {
                return reduce_product(number[constants.residue], constants.enter, m) - m;
            };
            const unsigned input = constants.input;
            const unsigned column = is_pair(i) ? lane_ % 4 / 2 * 4 : lane_ % 4 * 2;
            HeldResidue &held = held_[i];

            held.x = select(multiplies_, enter(shared.u), enter(shared.v));
            held.factor = constants.sign & ~multiplies_;
            held.owed = held.one = constants.sign * enter(shared.one) & multiplies_;
            held.y = held.x * held.factor + held.owed;
            held.m = m;
            held.bias = product(m, 1U << 31);
            held.wrap_low = constants.wrap & 0xffff;
            held.wrap_high = constants.wrap >> 16;
            held.byte = (input / kRowInputs * 8 + column) * kRowInputs + input % kRowInputs;
        }

        // Products take the two exchanges in turn, so each is rewritten only after the other's
        // barrier.
        OG_DEVICE void pass_digits(u32 *exchange)
        {
            OG_UNROLL
            for (unsigned i = 0; i < kResidues; i++) {
                const HeldResidue &held = held_[i];
                const u32 digit = reduce(signed_multiply_add(held.x, held.y, held.bias), held.m);
                u8 *bytes = reinterpret_cast<u8 *>(exchange) + held.byte;
                OG_UNROLL
                for (unsigned byte = 0; byte < (is_pair(i) ? 4 : 2); byte++)
                    bytes[byte * kRowInputs] =
                        static_cast<u8>(digit >> (8 * byte + (is_pair(i) ? 0 : odd_ & 16)));
            }
            sync_first<kWarps * kWarp>();

            OG_UNROLL
            for (unsigned group = 0; group < kGroups; group++)
                last_[group] =
                    exchange[is_in_a(group) ? (kRowsForA - 1) * kWarp + lane_ : last_word_[group]];
            load_rows<(kA > 0 ? kRowsForA : kRowsForB) - 1>(inputs_, exchange);
        }

        // The multiplying chain runs one product behind, which hides the delay of fetching the
        // square. It takes that as its next factor where `wanted` is set.
        OG_DEVICE void finish_product(u32 wanted)
        {
            u32 parts[kGroups];
            OG_UNROLL
            for (unsigned group = 0; group < kGroups; group++)
                parts[group] = sum_columns(group);

            OG_UNROLL
            for (HeldResidue &held : held_)
                held.owed = select(wanted & multiplies_, shuffle(held.y, lane_ & ~2U), held.one);
            join(parts);
        }

        // Each lane gets the share of two bytes of the digits, over 2^32. The last row goes first,
        // because it arrives first.
        OG_DEVICE u32 sum_columns(unsigned group) const
        {
            constexpr unsigned kSteps = (kRowsForA + 1) / 2;
            const unsigned rows = rows_of(group);
            u32 sums[2][4] = {};
            OG_UNROLL
            for (unsigned step = 0; step < kSteps; step++) {
                const unsigned row = 2 * (kSteps - 1 - step);
                OG_UNROLL
                for (unsigned h = 0; h < 2; h++) {
                    if (row + 1 < rows)
                        warp_mma(
                            sums[h], joined(matrix_[group][row][h], matrix_[group][row + 1][h]),
                            {{inputs_[row], row + 2 == rows ? last_[group] : inputs_[row + 1]}});
                    else if (row < rows)
                        warp_mma_short(sums[h], joined(matrix_[group][row][h], {}), last_[group]);
                }
            }

            const u32 *low = sums[0];
            const u32 *high = sums[1];
            const u32 c = fold_factor_[group];
            const u32 rounding = group == 0 ? rounding_ : 0;
            return fold_by(fold_by(low[0] + ((low[1] + low[2]) << 8),
                                   low[3] + high[0] + rounding + ((high[1] + high[2]) << 8), c),
                           high[3], c);
        }

        static OG_DEVICE u32 fold_by(u32 low, u32 high, u32 c)
        {
            return (low & 0xffff) * c + (high + (low >> 16));
        }

        // An odd lane's part is worth 2^16 times an even one's. Alpha needs only the odd one's.
        // Taking m off keeps a residue within 32 signed bits.
        OG_DEVICE void join(const u32 (&parts)[kGroups])
        {
            u32 alpha = 0;
            if constexpr (kA > 0)
                alpha = shuffle(parts[0], kWarp - 3 + (lane_ & 2));
            OG_UNROLL
            for (unsigned i = 0; i < kResidues; i++) {
                HeldResidue &held = held_[i];
                const unsigned group = is_pair(i) ? 2 * i : kPairs + i;
                const u32 c = (held.m + 2) >> 16;
                const u32 low = is_in_a(group) ? alpha * held.wrap_low : 0;
                const u32 high = (is_in_a(group) ? alpha * held.wrap_high : 0) - held.m;
                if (is_pair(i)) {
                    // The second group's part comes last, and even lanes then only have to add it.
                    const u32 first = shuffle(parts[group], lane_ ^ 1);
                    const u32 second = shuffle(parts[group + 1], lane_ ^ 1);
                    const u32 rest = fold_by(select(odd_, first, parts[group + 1]) + low,
                                             high + (parts[group] & odd_), c);
                    held.x = second * is_even_ + rest;
                    held.y = second * opaque(held.factor & ~odd_) +
                             opaque(rest * held.factor + held.owed);
                } else {
                    held.x = fold_by(shuffle(parts[group], lane_ & ~1U) + low,
                                     shuffle(parts[group], lane_ | 1) + high, c);
                    held.y = held.x * held.factor + held.owed;
                }
            }
        }

        const unsigned lane_;
        const u32 odd_, multiplies_;
        const KeyedSlot *slots_in_a_, *slots_in_b_;
        Words2 matrix_[kGroups][kRowsForA][2];
        const u32 is_even_ = opaque(1 - lane_ % 2);
        u32 fold_factor_[kGroups];
        u32 rounding_; // half of alpha's unit, in its slot
        unsigned last_word_[kGroups];
        HeldResidue held_[kResidues];
        u32 inputs_[kRowsForA] = {}, last_[kGroups] = {};
    };
};

} // namespace og::cuda

#endif
